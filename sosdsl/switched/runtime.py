"""Stepping, simulating and weighing runs of a switched system."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sosdsl.codegen.runtime.arguments import (
    InputError,
    as_floats,
    as_inputs,
    as_points,
    as_times,
    require_finite,
    require_steps,
)
from sosdsl.codegen.runtime.stops import Stop, warn_of

_MOST_SWITCHED_STEPS = 10**8  # of all trajectories together; each may take a random number


@dataclass(frozen=True)
class Switching:
    """What picks the mode: a guard if there is one, or else a Markov chain.

    With v the states and inputs and z = ((v − centre)/spread, 1), a guard picks the mode with the largest
    zᵀ·guard[j]·z. Those scores are the logarithms of the modes' odds.
    """

    start: np.ndarray  # (modes,): the chances where the mode before is not known
    transition: np.ndarray  # (modes, modes): from the row's mode to the column's
    centre: np.ndarray
    spread: np.ndarray
    guard: np.ndarray  # (modes, len(z), len(z)), or with no modes if there is no guard

    def scores(self, v: np.ndarray) -> np.ndarray:
        z = np.column_stack([(v - self.centre) / self.spread, np.ones(len(v))])
        return np.einsum("jki,ki->kj", z @ self.guard, z)


@dataclass(frozen=True)
class SwitchedSystem:
    """The noise of state i in a step from x is Gaussian, of deviation levels[i]·√(1 + growth²‖x‖₂²)."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    matrices: np.ndarray  # (modes, states, columns), acting on (states, inputs) and, if affine, 1
    switching: Switching
    levels: np.ndarray
    growth: float
    engine: Callable[[int], Callable[..., None]]  # gives `roll`, compiled or not, for so much work

    def f(self, x: Any, u: Any = None, mode: Any = None) -> np.ndarray:
        """The next state: (n,) -> (n,), or (k, n) -> (k, n).

        It is that of `mode` if given; else of the guard's mode; else the mean over the chain's modes.
        """
        columns, shape = self._columns(x, u)
        return self._blend(columns, self._chances(columns, mode)).reshape(*shape, len(self.states))

    def jacobian(self, x: Any, u: Any = None, mode: Any = None) -> np.ndarray:
        """The states' columns of the matrix that `f` uses: (n,) -> (n, n), or (k, n) -> (k, n, n)."""
        (columns, shape), n = self._columns(x, u), len(self.states)
        return np.tensordot(self._chances(columns, mode), self.matrices[:, :, :n], 1).reshape(*shape, n, n)

    def mode(self, x: Any, u: Any = None) -> np.ndarray:
        """The guard's mode at x, or the chain's most frequent."""
        columns, shape = self._columns(x, u)
        return self._chances(columns, None).argmax(axis=1).reshape(shape)[()]

    def simulate(self, x0: Any, t: Any, u: Any = None, modes: Any = None, seed: Any = 0) -> np.ndarray:
        """The states at the steps t, from x0 at t[0]: (n,) -> (len(t), n), or (k, n) -> (k, len(t), n).

        Row j of u holds from t[j] to t[j + 1]. `modes` gives one mode, or one for each step; without it the
        guard picks them, or they are drawn from the chain with `seed`. No noise is added.
        """
        states, stops = self.run(x0, t, u, modes, seed)
        if stops:
            warn_of(stops, states)
        return states

    def run(
        self, x0: Any, t: Any, u: Any = None, modes: Any = None, seed: Any = 0
    ) -> tuple[np.ndarray, list[Stop]]:
        """As `simulate`, but returns the trajectories that blew up instead of warning of them."""
        points, times = as_points(x0, "x0", self), as_times(t)
        require_finite(points, "x0")
        require_steps(times)
        starts, switching = points.reshape(-1, len(self.states)), self.switching
        count, steps = len(starts), times[-1] - times[0]
        if count * steps > _MOST_SWITCHED_STEPS:
            raise InputError(f"that is over {_MOST_SWITCHED_STEPS:,} steps; simulate in parts")
        shapes = [times.shape, (count, len(times))] if points.ndim == 2 else [times.shape]
        inputs = as_inputs(u, self, shapes)
        inputs = inputs.reshape(-1, *inputs.shape[-2:]) if self.inputs else np.empty((1, len(times), 0))
        require_finite(inputs[:, :-1], "u")
        given, draws = np.empty((0, 0), np.intp), np.empty((0, 0))
        if modes is not None:
            given = np.array(self._as_modes(modes, "modes", (count, int(steps))), order="C")
        elif not len(switching.guard):
            draws = _generator(seed).random((count, int(steps)))
        out, ends = np.empty((count, len(times), len(self.states))), np.full(count, -1)
        chain = np.cumsum(np.vstack([switching.transition, switching.start]), axis=1)
        arrays = (self.matrices, switching.guard, switching.centre, switching.spread, chain, starts, inputs)
        roll = self.engine(count * int(steps) * (self.matrices[0].size + switching.guard.size + 10))
        with np.errstate(all="ignore"):
            offsets = (times - times[0]).astype(np.intp)
            roll(*(np.array(array, order="C") for array in arrays), offsets, given, draws, out, ends)
        stops = [Stop(int(k), float(times[0] + ends[k])) for k in np.flatnonzero(ends >= 0)]
        return out.reshape(*points.shape[:-1], *out.shape[1:]), stops

    def log_likelihood(self, states: Any, u: Any = None) -> float:
        """Of a run, with a row for each time, given its first row. Classify by the likeliest model."""
        columns, _ = self._columns(states, u)
        require_finite(columns, "the run")
        if len(columns) < 2:
            raise InputError("a run needs at least two rows of states")
        return self.steps_log_likelihood(columns[:-1], columns[1:, : len(self.states)])

    def steps_log_likelihood(self, x: np.ndarray, y: np.ndarray) -> float:
        """Sums over all sequences of modes, by the forward algorithm. A chain restarts after a break."""
        fits, switching = log_densities(self.matrices, self.levels, self.growth, x, y), self.switching
        if len(switching.guard):
            scores = switching.scores(x[:, : len(switching.centre)])
            return float((np.logaddexp.reduce(scores + fits, 1) - np.logaddexp.reduce(scores, 1)).sum())
        best = fits.max(axis=1)
        total, chances = best.sum(), switching.start
        for fit, joined in zip(np.exp(fits - best[:, None]), continues(x, y), strict=True):
            chances = fit * (chances @ switching.transition if joined else switching.start)
            total += math.log(chances.sum())
            chances = chances / chances.sum()
        return float(total)

    def forecast(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each step's next state, from nothing later than its start. A chain is told of the step before."""
        chances = np.array(self._chances(x, None))
        if not len(self.switching.guard):
            fits = log_densities(self.matrices, self.levels, self.growth, x, y) + np.log(self.switching.start)
            past = np.exp(fits - np.logaddexp.reduce(fits, 1)[:, None])
            joined = np.flatnonzero(continues(x, y))
            chances[joined] = past[joined - 1] @ self.switching.transition
        return self._blend(x, chances)

    def _columns(self, x: Any, u: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        points = as_points(x, "x", self)
        inputs = as_inputs(u, self, [points.shape[:-1]])
        n, rows = len(self.states), points.reshape(-1, len(self.states))
        columns = np.ones((len(rows), self.matrices.shape[2]))
        columns[:, :n] = rows
        columns[:, n : n + len(self.inputs)] = inputs.reshape(len(rows), len(self.inputs))
        return columns, points.shape[:-1]

    def _chances(self, columns: np.ndarray, mode: Any) -> np.ndarray:
        switching, one_hot = self.switching, np.eye(len(self.matrices))
        if mode is not None:
            return one_hot[self._as_modes(mode, "mode", (len(columns),))]
        if len(switching.guard):
            return one_hot[switching.scores(columns[:, : len(switching.centre)]).argmax(axis=1)]
        return np.broadcast_to(switching.start, (len(columns), len(one_hot)))

    def _blend(self, columns: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return np.einsum("kj,jki->ki", chances, columns @ self.matrices.transpose(0, 2, 1))

    def _as_modes(self, value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
        modes = as_floats(value, name)
        if not np.isin(modes, np.arange(len(self.matrices))).all():
            raise InputError(f"{name} must be whole numbers from 0 to {len(self.matrices) - 1}")
        if modes.shape not in ((), shape[-1:], shape):
            raise InputError(f"{name} must be one mode, or {shape[-1]} of them; it has shape {modes.shape}")
        return np.broadcast_to(modes.astype(np.intp), shape)


def _generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a whole number of at least 0, or None, not {seed!r}") from error


def log_densities(
    matrices: np.ndarray, levels: np.ndarray, growth: float, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Of each step (a row of x and of y) in each mode, as (steps, modes)."""
    deviations = levels * np.hypot(1, growth * np.linalg.norm(x, axis=1))[:, None]
    scaled = (y - x @ matrices.transpose(0, 2, 1)) / deviations
    widths = np.log(math.sqrt(2 * math.pi) * deviations).sum(axis=1)
    return -0.5 * np.einsum("jki,jki->kj", scaled, scaled) - widths[:, None]


def continues(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each step starts where the one before it ended."""
    return np.append(False, (x[1:, : y.shape[1]] == y[:-1]).all(axis=1))


def roll(
    matrices: np.ndarray,
    guard: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    chain: np.ndarray,  # cumulative chances after each mode, and last at the start
    starts: np.ndarray,
    inputs: np.ndarray,  # (1 or starts, times, inputs)
    offsets: np.ndarray,
    given: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,  # takes the step at which a trajectory blew up
) -> None:
    modes, n, columns = matrices.shape
    x, after, z = np.ones(columns), np.ones(n), np.ones(len(centre) + 1)
    for k in range(len(starts)):
        for i in range(n):
            x[i] = starts[k, i]
        mode, step = modes, 0
        for time in range(len(offsets)):
            while step < offsets[time] and ends[k] < 0:
                if len(given):
                    mode = given[k, step]
                elif len(draws):
                    before, mode = mode, 0
                    for j in range(modes - 1):
                        mode += draws[k, step] >= chain[before, j]
                else:
                    for i in range(len(centre)):
                        z[i] = (x[i] - centre[i]) / spread[i]
                    mode, best = 0, -math.inf
                    for j in range(modes):
                        score = 0.0
                        for a in range(len(z)):
                            for b in range(len(z)):
                                score += guard[j, a, b] * z[a] * z[b]
                        if score > best:
                            mode, best = j, score
                step += 1
                for i in range(n):
                    total = 0.0
                    for column in range(columns):
                        total += matrices[mode, i, column] * x[column]
                    after[i] = total
                    if not math.isfinite(total):
                        ends[k] = step
                for i in range(n):
                    x[i] = after[i]
            for i in range(n):
                out[k, time, i] = x[i] if ends[k] < 0 else math.nan
            for i in range(inputs.shape[2]):
                x[n + i] = inputs[k % len(inputs), time, i]
