"""The functions that users call."""

import functools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from sosdsl.codegen.runtime.arguments import (
    InputError,
    as_inputs,
    as_points,
    as_times,
    as_tolerances,
    require_finite,
    require_order,
    require_steps,
)
from sosdsl.codegen.runtime.driver import MOST_STEPS, STALLED, STIFF, integrate
from sosdsl.codegen.runtime.method import Method
from sosdsl.codegen.runtime.points import jacobians_at, rates_at
from sosdsl.codegen.runtime.system import System

_LARGEST_CHUNK = 4096  # starts
_LEAST_FOR_A_THREAD = 200_000  # starts × (operations + outputs)


class BlowUpWarning(RuntimeWarning):
    """A trajectory could not be continued."""


class Stop(NamedTuple):
    start: int  # which trajectory
    time: float
    reason: float

    def __str__(self) -> str:
        if self.reason == STALLED:
            return f"stalled at t = {self.time:.6g}: it would need over {MOST_STEPS:,.0f} more steps"
        return f"blew up, or left the domain of its equations, at t = {self.time:.6g}"


class Model:
    def __init__(
        self,
        system: System,
        engine: Any,
        method: type[Method],
        stiff_method: type[Method] | None,  # None in discrete time
    ) -> None:
        self.system = system
        self.engine = engine
        self._method = method
        self._stiff_method = stiff_method
        self._plan = functools.lru_cache(64)(self._new_plan)

    def f(self, x: Any, u: Any = None) -> np.ndarray:
        """The rates, or in discrete time the next state: (n,) -> (n,), or (k, n) -> (k, n)."""
        return self._at_points("f", rates_at, (), x, u)

    def jacobian(self, x: Any, u: Any = None) -> np.ndarray:
        """[i, j] is the derivative of rate i by state j: (n,) -> (n, n), or (k, n) -> (k, n, n)."""
        return self._at_points("jacobian", jacobians_at, (len(self.system.states),), x, u)

    def simulate(self, x0: Any, t: Any, u: Any = None, rtol: float = 1e-8, atol: Any = None) -> np.ndarray:
        """The states at the times t, from x0 at t[0]: (n,) -> (len(t), n), or (k, n) -> (k, len(t), n).

        Row j of u holds from t[j] to t[j + 1]. By default atol is 1e-10, or less for small states. A
        trajectory that blows up is NaN from then on, with a warning.
        """
        states, stops = self.run(x0, t, u, rtol, atol)
        if stops:
            warn_of(stops, states)
        return states

    def run(self, x0: Any, t: Any, u: Any, rtol: float, atol: Any) -> tuple[np.ndarray, list[Stop]]:
        system = self.system
        starts, times = as_points(x0, "x0", system), as_times(t)
        many = starts.ndim == 2
        inputs = as_inputs(u, system, [times.shape, (len(starts), len(times))] if many else [times.shape])
        if inputs.size:
            require_finite(inputs[..., :-1, :], "u")
        if self._stiff_method is None:
            require_steps(times)
        if isinstance(rtol, float) and (atol is None or isinstance(atol, float)):
            kernel, tolerances = self._plan(self._method, many, rtol, atol)
        else:
            kernel, tolerances = self._new_plan(self._method, many, rtol, atol)

        out = np.empty((*starts.shape[:-1], len(times), len(system.states)))
        stops = (self._in_chunks if many else self._call)(kernel, starts, times, inputs, tolerances, out)
        if stops is None:
            require_finite(starts, "x0")
            require_order(times)
            raise InputError("x0 or t changed during the call")
        if any(stop.reason == STIFF for stop in stops) if stops else False:
            kernel, _ = self._new_plan(self._stiff_method, many, rtol, atol)
            stops = self._redo_stiff(kernel, stops, starts, times, inputs, tolerances, out)
        for state, least, most in system.ranges:
            np.clip(out[..., state], least, most, out=out[..., state])
        return out, stops

    def _new_plan(
        self, method: Any, many: bool, rtol: Any, atol: Any
    ) -> tuple[Callable[..., int], np.ndarray]:
        system = self.system
        tolerances = as_tolerances(rtol, atol, system)
        name, make_method = method.suited_to(tolerances[0])
        kernel = self.engine.kernel(
            name,
            lambda m, *arrays: integrate(m, system, make_method, *arrays),
            method.registers(system) * many,
        )
        return kernel, tolerances

    def _call(self, kernel: Callable[..., int], *arrays: np.ndarray) -> list[Stop] | None:
        starts, times, inputs, tolerances, out = arrays
        stops = np.empty(3 * starts.size // len(self.system.states))
        count = kernel((starts.ravel(), times.ravel(), inputs.ravel(), tolerances, out.ravel(), stops))
        if count <= 0:
            return None if count else []
        return sorted(Stop(int(k), time, why) for k, time, why in stops[: 3 * count].reshape(-1, 3).tolist())

    def _in_chunks(self, kernel: Callable[..., int], *arrays: np.ndarray) -> list[Stop] | None:
        starts, times, inputs, tolerances, out = arrays
        work = len(starts) * (self.system.operations + 100 + len(times))
        threads = max(1, min(self.engine.threads, work // _LEAST_FOR_A_THREAD))
        size = _LARGEST_CHUNK if threads == 1 else min(_LARGEST_CHUNK, max(16, len(starts) // (8 * threads)))

        def run_chunk(first: int) -> list[Stop] | None:
            rows = slice(first, first + size)
            own_inputs = inputs[rows] if inputs.ndim == 3 else inputs
            stops = self._call(kernel, starts[rows], times, own_inputs, tolerances, out[rows])
            return stops and [stop._replace(start=first + stop.start) for stop in stops]

        firsts = range(0, len(starts), size)
        if threads == 1:
            results = list(map(run_chunk, firsts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(run_chunk, firsts))
        return None if None in results else [stop for stops in results for stop in stops or ()]

    def _redo_stiff(self, kernel: Callable[..., int], stops: list[Stop], *arrays: np.ndarray) -> list[Stop]:
        starts, times, inputs, tolerances, out = arrays
        if starts.ndim == 1:
            return self._call(kernel, *arrays) or []
        stiff = [stop.start for stop in stops if stop.reason == STIFF]
        stops = [stop for stop in stops if stop.reason != STIFF]
        size = max(64, 2**21 // out[0].size)  # bounds the memory for the copies
        for first in range(0, len(stiff), size):
            rows = stiff[first : first + size]
            part, own_inputs = out[rows], inputs[rows] if inputs.ndim == 3 else inputs
            again = self._in_chunks(kernel, starts[rows], times, own_inputs, tolerances, part) or []
            out[rows] = part
            stops += [stop._replace(start=rows[stop.start]) for stop in again]
        return sorted(stops)

    def _at_points(self, name: str, algorithm: Any, extra: tuple[int, ...], x: Any, u: Any) -> np.ndarray:
        system = self.system
        points = as_points(x, "x", system)
        inputs = as_inputs(u, system, [points.shape[:-1]])
        out = np.empty(points.shape + extra)
        kernel = self.engine.kernel(name, lambda m, *arrays: algorithm(m, system, *arrays), 1)
        kernel((points.ravel(), inputs.ravel(), out.ravel()))
        return out


def warn_of(stops: list[Stop], states: np.ndarray) -> None:
    if states.ndim == 2:
        message = f"the trajectory {stops[0]}; it is NaN from then on"
    else:
        listed = "; ".join(f"x0[{stop.start}] {stop}" for stop in stops[:3]) + "; …" * (len(stops) > 3)
        message = f"{len(stops)} of {len(states)} trajectories are NaN from where they stopped: {listed}"
    warnings.warn(message, BlowUpWarning, stacklevel=3)
