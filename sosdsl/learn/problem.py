"""What is to be fitted, rates or trajectories, and the scales of both. Nothing heavy is imported."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.scaling import Scaling, choose_scaling
from sosdsl.arrays import Floats
from sosdsl.data.runs import Data
from sosdsl.errors import Error
from sosdsl.language.model import Model
from sosdsl.language.unknown import Unknown
from sosdsl.learn.field import Field
from sosdsl.learn.starts import require_plain_starts
from sosdsl.learn.tracks import Tracks

_WIDEST = 2.0  # how far past the data a loose bound is believed, in sizes of the data
_BLIND_ANGLE = 2.5  # radians of the quickest oscillation that the data show


@dataclass(frozen=True)
class RateProblem:
    model: Model
    points: Floats
    measured: Floats
    notes: tuple[str, ...]

    @cached_property
    def reach(self) -> tuple[Floats, Floats]:
        return _reach(self.points)

    @cached_property
    def scaling(self) -> Scaling:
        return choose_scaling(self.model, *self.reach)

    @cached_property
    def rate_scales(self) -> Floats:
        return _completed(
            np.array([_root_mean_square(rates) for rates in self.measured.T]), self.scaling.scales
        )

    @property
    def breadth(self) -> float:
        return 0.0


@dataclass(frozen=True)
class PathProblem:
    model: Model
    tracks: Tracks
    notes: tuple[str, ...]

    @cached_property
    def unmeasured(self) -> np.ndarray:
        return np.isfinite(self.tracks.states).sum(axis=0) == 0

    @cached_property
    def reach(self) -> tuple[Floats, Floats]:
        """An unmeasured state is taken to fill its bounds, if it has them."""
        low, high = _reach(np.hstack([self.tracks.states, self.tracks.inputs]))
        sizes = np.fmax(abs(low), abs(high))
        for state in np.flatnonzero(self.unmeasured):
            variable = self.model.states[state]
            own = self._unmeasured_size(variable.symbol, sizes)
            least, most = float(variable.low), float(variable.high)
            low[state] = least if np.isfinite(least) else min(-own, most - own)
            high[state] = most if np.isfinite(most) else max(own, least + own)
        return low, high

    def _unmeasured_size(self, symbol: sp.Symbol, sizes: Floats) -> float:
        """From its start; or from a measured rate that it drives by a known term; or like the others."""
        model, start = self.model, self.model.learning.initial.get(symbol)
        if start is not None and start.is_number and start != 0:
            return 2 * abs(float(start))
        if partners := [size for size in self._sizes_of_partners(symbol, sizes) if size > 0]:
            return max(partners)
        usual = float(np.nanmax(sizes[: len(model.states)])) or 1.0
        values = {
            v.symbol: np.nan_to_num([size / 2], nan=usual)
            for v, size in zip(model.variables, sizes, strict=True)
        }
        values |= {param.symbol: np.zeros(1) for param in model.params}
        for state in np.flatnonzero(~self.unmeasured & (not model.discrete)).tolist():
            known = model.equations[state].replace(Unknown, lambda *_: sp.S.Zero)
            slope = abs(evaluate(known.diff(symbol), values, 1)[0])
            noise = min(self.tracks.series[state].roughness, 0.2 * np.nanstd(self.tracks.states[:, state]))
            if 0 < slope < np.inf and (rate := self.tracks.pace(state, noise)[0]) > 0:
                return float(2 * rate / slope)
        return usual

    def _sizes_of_partners(self, symbol: sp.Symbol, sizes: Floats) -> list[float]:
        """Of the states that lose what this one gains."""
        model = self.model
        rates = dict(zip(model.state_symbols, map(sp.Add.make_args, model.equations), strict=True))
        starts = {
            state: abs(float(start)) for state, start in model.learning.initial.items() if start.is_number
        }
        return [
            np.fmax(size, starts.get(other, 0.0))
            for other, size in zip(model.state_symbols, sizes, strict=False)
            if any(-term in rates[other] for term in rates[symbol])
        ]

    @cached_property
    def scaling(self) -> Scaling:
        return choose_scaling(self.model, *self.reach)

    @cached_property
    def spreads(self) -> Floats:
        low, high = self.reach
        spreads = (high - low)[: len(self.unmeasured)] / 4
        spreads[~self.unmeasured] = [series.spread for series in self.tracks.series if len(series.values)]
        scales = self.scaling.scales[: len(spreads)]
        return np.where(spreads > 1e-9 * scales, spreads, scales / 4)

    @cached_property
    def roughness(self) -> Floats:
        found = np.array([series.roughness for series in self.tracks.series])
        return np.clip(found, 1e-4 * self.spreads, np.inf)

    @cached_property
    def floors(self) -> Floats:
        """0 for a state that is never plainly negative, else −∞."""
        noise = np.where(self.unmeasured, 0, np.minimum(self.roughness, 0.2 * self.spreads))
        return np.where(self.reach[0][: len(noise)] >= -6 * noise, 0.0, -np.inf)

    @cached_property
    def paces(self) -> Floats:
        """Each state's typical rate, and the time in which it moves clear of its noise."""
        noise = np.minimum(self.roughness, 0.2 * self.spreads)
        return np.array([self.tracks.pace(state, level) for state, level in enumerate(noise)]).T

    @cached_property
    def rate_scales(self) -> Floats:
        if self.model.discrete:
            return _completed(np.array([*map(_root_mean_square, self.tracks.states.T)]), self.spreads)
        if self.tracks.stiff:
            return self.spreads / self.tracks.quickest
        # A brief transient hardly shows in the usual pace, yet its terms must be within the prior's reach.
        rates = np.fmax(self.paces[0], self.spreads / [series.crossing for series in self.tracks.series] / 4)
        return _completed(rates, self.spreads, 1 / self.tracks.gaps.sum())

    @property
    def breadth(self) -> float:
        """The logarithm of how much smaller than `rate_scales` a term may be, yet rule the motion."""
        return float(np.log(self.tracks.long_gap / self.tracks.quickest)) if self.tracks.stiff else 0.0

    @cached_property
    def blind(self) -> np.ndarray:
        """The links across which a straight line says nothing of the path, as it could hide whole cycles."""
        tracks, seen = self.tracks, np.isfinite(self.tracks.states[:, ~self.unmeasured])
        if self.model.discrete:
            blind = tracks.spans(seen.min(axis=1)) > 1
        else:
            spans, pace = tracks.spans(seen.max(axis=1)), (self.rate_scales / self.spreads).max()
            blind = (spans > 3 * tracks.step) & (spans * pace > _BLIND_ANGLE) & (not tracks.stiff)
            blind &= not tracks.slows_with_the_motion(blind, spans)
        return blind & (3 * np.count_nonzero(tracks.gaps * ~blind) > np.count_nonzero(tracks.gaps))

    def in_pieces(self) -> PathProblem:
        """With each run cut at its blind links."""
        if not self.blind.any():
            return self
        begins = np.append(True, self.blind | (self.tracks.gaps == 0))
        return replace(self, tracks=self.tracks.regrouped(np.arange(len(begins)), begins))

    @cached_property
    def absent(self) -> np.ndarray:
        """(runs, states): measured as 0 throughout, and kept there by its equation."""
        states, firsts = self.tracks.states, self.tracks.firsts
        always_zero = np.add.reduceat(np.nan_to_num(states) != 0, firsts) == 0
        absent = always_zero & (np.add.reduceat(np.isfinite(states), firsts) > 1)
        symbols = self.model.state_symbols
        for run in np.flatnonzero(absent.any(axis=1)):
            zeros = {symbols[state]: sp.S.Zero for state in np.flatnonzero(absent[run])}
            absent[run] &= [equation.xreplace(zeros) == 0 for equation in self.model.equations]
        return absent if not absent.all() else ~absent


type Problem = RateProblem | PathProblem


def pose(model: Model, data: Data) -> Problem:
    """A regression if the rates that hold unknowns were measured, or nothing else is possible."""
    runs = tuple(run for run in data.runs if len(run.states))
    if not runs:
        raise Error("the model has unknowns but no data; add a `data` line, or pass data to the fit")
    timed = model.discrete or all(run.times is not None for run in runs)
    rates = [run.rates for run in runs if run.rates is not None]
    if len(rates) == len(runs):
        points = _joined(
            [np.hstack([run.states, run.inputs]) if model.inputs else run.states for run in runs]
        )
        measured, notes = _joined(rates), []
        if not np.isfinite(points).all():
            whole = np.isfinite(points).all(axis=1)
            points, measured = points[whole], measured[whole]
            notes.append(f"{np.count_nonzero(~whole)} rows lack a state, so their rates were not used")
        has_rate = [np.isfinite(column).any() for column in measured.T]
        params = [param.symbol for param in model.params]
        covered = all(
            has or not rate.has(Unknown, *params) for has, rate in zip(has_rate, model.equations, strict=True)
        )
        if any(has_rate) and (covered or not timed):
            return RateProblem(model, points, measured, tuple(notes))
    if not timed and rates:
        raise Error("a fit needs rows with every state and a rate in all its tables, or a time column in all")
    tracks = Tracks.of(runs, model.discrete, model.learning.noise == "relative")
    if not np.isfinite(tracks.states).any() or not tracks.gaps.any():
        raise Error("a fit to trajectories needs a run with measurements at two times or more")
    require_plain_starts(model, runs)
    unused = ("some rates were not measured, so the fit is to trajectories and uses no x' column",)
    return PathProblem(model, tracks, unused if rates else ())


def _joined(tables: list[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.vstack(tables)


def _reach(points: Floats) -> tuple[Floats, Floats]:
    return np.array([*map(np.fmin.reduce, points.T)]), np.array([*map(np.fmax.reduce, points.T)])


def _root_mean_square(values: Floats) -> float:
    squares = values @ values
    if np.isnan(squares):
        values = values[np.isfinite(values)]
        squares = values @ values
    return float(np.sqrt(squares / max(len(values), 1)))


def _completed(rates: Floats, sizes: Floats, usual: float = 1.0) -> Floats:
    """A rate that is unknown or zero is taken to change its state as quickly as the others do."""
    sizes, known = sizes[: len(rates)], rates > 0
    return np.where(known, rates, sizes * (np.median((rates / sizes)[known]) if known.any() else usual))


def natural_sizes(field: Field, problem: Problem, guess: Floats) -> Floats:
    """For each unknown, a value at which it matters. That of a param depends on the nonlinear ones."""
    sizes = field.terms.sizes(problem.rate_scales)
    if len(field.nonlinear):
        count = len(field.layout.params)
        slopes = field.design(reference_points(problem), guess, np.eye(len(sizes), count))
        effects = (np.median(abs(slopes), axis=0) / problem.rate_scales[:, None]).max(axis=0)
        sizes[:count] = np.where(effects > 0, 1 / np.maximum(effects, 1e-300), sizes[:count])
        sizes[field.nonlinear] = np.where(guess != 0, abs(guess), 1.0)[field.nonlinear]
    return sizes


def reference_points(problem: Problem) -> Floats:
    """Where terms are measured: the box of the data, widened towards the domain."""
    (low, high), scaling = problem.reach, problem.scaling
    width = np.where(high > low, high - low, scaling.scales)
    reach = _WIDEST * np.maximum(width, np.maximum(abs(low - scaling.centres), abs(high - scaling.centres)))
    low = np.maximum(low - reach, np.minimum(scaling.low, low))
    high = np.minimum(high + reach, np.maximum(scaling.high, high))
    return np.random.default_rng(0).uniform(low, high, (200, len(low)))
