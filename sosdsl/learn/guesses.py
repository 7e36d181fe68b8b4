"""Places to start from, for params that enter nonlinearly and for states that were not measured."""

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.learn.field import Field
from sosdsl.learn.horizon import shortsighted
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem, Problem, RateProblem
from sosdsl.learn.rates import rate_misfit
from sosdsl.learn.smoothing import loose_paths, through_the_decades
from sosdsl.learn.space import term_orders

_ROWS = 300  # of the regression that ranks the guesses
_DRAWS, _SCAN = 40, 32  # for each nonlinear param: random guesses, and values tried along it alone
_KEPT = 3
_GUIDES = 8


def first_misfits(problem: Problem, field: Field, deadline: Deadline) -> list[Misfit]:
    """The misfit at each start, the likeliest first."""
    zero = np.zeros(field.layout.count)
    if isinstance(problem, RateProblem):
        if not len(field.nonlinear):
            return [rate_misfit(problem, field, zero)]
        ranking = _Ranking(problem, field, problem.points, problem.measured, deadline)
        return [rate_misfit(problem, field, guess) for guess in ranking.best(_KEPT)]
    found: list[Misfit] = []
    guides = _guides(problem) if problem.unmeasured.any() else [None]
    for guide in guides:
        misfit = through_the_decades(loose_paths(problem, field, zero, guide))
        ranking = _Ranking(problem, field, *_slopes(misfit), deadline, misfit)
        misfit = shortsighted(misfit) if problem.tracks.stiff else misfit
        for guess in ranking.best(_KEPT if guide is None else 1):
            guess = guess if guide is None else ranking.awakened(guess)
            start = misfit.at(guess)
            # Slopes between close rows are mostly noise, so they mislead about slow terms.
            if not start.solved or (problem.tracks.stiff and guide is None):
                start = misfit.at(np.where(np.isin(np.arange(len(guess)), field.nonlinear), guess, 0.0))
            found += [start] if start.solved else []
    if not found:
        raise Undecided("no paths through the data could be fitted; check the equations and the time column")
    return found


def _slopes(misfit: PathMisfit) -> tuple[Floats, Floats]:
    """Points, and crude rates at them, from differences over the time in which the data move."""
    mesh, path = misfit.mesh, misfit.path
    apart = np.repeat(misfit.tracks.apart, np.diff(mesh.rows))
    lag = (
        1
        if misfit.tracks.discrete or misfit.extents.prod() < misfit.spreads.prod()
        else int(np.clip((misfit.precision / misfit.drift).max(), 1, 1 + len(path) / 20))
    )
    first = np.flatnonzero(mesh.runs[lag:] == mesh.runs[:-lag])
    times, sums = np.append(0, np.cumsum(mesh.lengths)), np.cumsum(path, axis=0)
    first = first[times[first + lag] - times[first] > 0.99 * mesh.lengths[apart].min()]
    if not len(first):
        lag, first = 1, np.flatnonzero(apart)
    if misfit.tracks.discrete:
        states, rates = path[first], path[first + 1]
    else:
        states = (sums[first + lag] - sums[first] + (path[first] - path[first + lag]) / 2) / lag
        if lag == 1:  # running sums lose small values
            states = (path[first] + path[first + 1]) / 2
        rates = (path[first + lag] - path[first]) / (times[first + lag] - times[first])[:, None]
    return np.hstack([states, mesh.inputs[first + lag // 2]]), rates


class _Ranking:
    """Ranks values of the nonlinear params by the best regression of the rates on the other unknowns."""

    def __init__(
        self,
        problem: Problem,
        field: Field,
        points: Floats,
        rates: Floats,
        deadline: Deadline,
        paths: PathMisfit | None = None,
    ) -> None:
        self._paths = paths
        rows = np.linspace(0, len(points) - 1, min(len(points), _ROWS)).astype(np.intp)
        self._field, self._points, self._rates, self._deadline = field, points[rows], rates[rows], deadline
        self._scales, params = problem.rate_scales, problem.model.params
        self._units = np.broadcast_to(self._scales, self._rates.shape)  # of the regression's residuals
        if paths is not None and paths.tracks.relative:
            sizes = abs(self._points[:, : field.states])
            self._units = self._units * np.where(
                paths.floors == 0, np.maximum(sizes / paths.spreads, 1e-100), 1
            )
        self._low, self._high = (
            np.array([float(getattr(p, end)) for p in params]) for end in ("low", "high")
        )
        orders = term_orders(field)
        linear = (orders >= 0) & ((orders <= 2) | (np.arange(len(orders)) < len(params)))
        self._directions = np.eye(len(orders))[:, linear]
        sizes = np.concatenate([abs(self._points).max(axis=0), self._scales, [1.0]])
        sizes = np.append(sizes[sizes > 0], self._scales / problem.scaling.scales[: field.states])
        self._decades = np.log10(sizes).min() - 1.5, np.log10(sizes).max() + 1.5

    def best(self, count: int) -> list[Floats]:
        nonlinear, random = self._field.nonlinear, np.random.default_rng(0)
        draws = [self._values(index, random.random(_DRAWS * len(nonlinear)), random) for index in nonlinear]
        starts = np.array(draws).T if draws else np.zeros((1, 0))
        found = sorted(map(self._fitted, starts), key=lambda pair: pair[0])[:count]
        for place, best in enumerate(found):
            for position, index in enumerate(nonlinear):
                values = self._values(index, (np.arange(_SCAN) + random.random()) / _SCAN, random)
                values = values if place else np.append(values, self._frequencies(index))
                moves = np.tile(best[1][nonlinear], (len(values), 1))
                moves[:, position] = values
                best = min([best, *map(self._fitted, moves)], key=lambda pair: pair[0])
            found[place] = best
        return [unknowns for _, unknowns in sorted(found, key=lambda pair: pair[0])]

    def _frequencies(self, index: int) -> Floats:
        """For w in sin(w·g), values an eighth of a cycle apart over all g, down to 4 rows a cycle."""
        model = self._field.layout.model
        symbol, symbols = model.params[index].symbol, [variable.symbol for variable in model.variables]
        for atom in self._field.terms.atoms:
            for wave in sorted(atom.atoms(sp.sin, sp.cos), key=str):
                factor = wave.args[0].diff(symbol)
                if factor.free_symbols and factor.free_symbols <= set(symbols):
                    columns = dict(zip(symbols, self._points.T, strict=True))
                    reach = np.ptp(evaluate(factor, columns, len(self._points)))
                    values = np.arange(1, 2 * len(self._points)) * np.pi / 4 / (reach + 1e-300)
                    return values[(self._low[index] <= values) & (values <= self._high[index])]
        return np.zeros(0)

    def awakened(self, unknowns: Floats) -> Floats:
        """With no linear param near 0, where it would cut an unmeasured state off from the data."""
        count, awake = len(self._low), unknowns.copy()
        slopes = self._field.design(self._points, unknowns, np.eye(len(unknowns), count))
        effects = (np.sqrt((slopes**2).mean(axis=0)) / self._scales[:, None]).max(axis=0)
        weak = (abs(unknowns[:count]) * effects < 0.3) & (effects > 0)
        weak[self._field.nonlinear] = False
        awake[:count][weak] = np.where(unknowns[:count] < 0, -1, 1)[weak] / effects[weak]
        awake[:count] = awake[:count].clip(self._low, self._high)
        return awake

    def _values(self, index: int, fractions: Floats, random: np.random.Generator) -> Floats:
        """Spread over the decades that the data suggest, or over the param's bounds where it has both."""
        low, high, (first, last) = self._low[index], self._high[index], self._decades
        sizes = 10 ** (first + (last - first) * fractions)
        if np.isfinite(low) and np.isfinite(high):
            even = random.random(len(sizes)) < (0.5 if low >= 0 else 1)
            return low + (high - low) * np.where(even, fractions, 1e-6 ** (1 - fractions))
        if np.isfinite(low) or np.isfinite(high):
            return low + sizes if np.isfinite(low) else high - sizes
        return np.where(random.random(len(sizes)) < 0.85, sizes, -sizes)

    def _fitted(self, values: Floats) -> tuple[float, Floats]:
        self._deadline.check()
        field, seen, count = self._field, np.isfinite(self._rates), len(self._low)
        unknowns = np.zeros(field.layout.count)
        unknowns[field.nonlinear] = values
        with np.errstate(all="ignore"):
            target = ((self._rates - field.rates(self._points, unknowns)) / self._units)[seen]
            design = (field.design(self._points, unknowns, self._directions) / self._units[:, :, None])[seen]
            gram = design.T @ design
            if not np.isfinite(gram).all() or not np.isfinite(target @ target):
                return np.inf, unknowns
            ridge = np.diag(1e-4 * gram.diagonal() + 1e-300)
            unknowns += self._directions @ np.linalg.solve(gram + ridge, design.T @ target)
            unknowns[:count] = unknowns[:count].clip(self._low, self._high)
            missed = design @ (unknowns @ self._directions) - target
            undefined = np.count_nonzero(~np.isfinite(field.atoms(self._points, unknowns)))
            squares = missed @ missed + len(missed) * self._off_start(unknowns)
            return float(np.nan_to_num(squares, nan=np.inf)) + undefined, unknowns

    def _off_start(self, unknowns: Floats) -> float:
        """How far the `initial` lines are from the first rows: the mean square, in spreads."""
        if self._paths is None or not self._field.layout.model.learning.initial:
            return 0.0
        paths, firsts = self._paths, self._paths.tracks.firsts
        off = (
            paths.starts.exact(paths.path[firsts], unknowns, 0 * paths.spreads) - paths.path[firsts]
        ) / paths.spreads
        return float(np.mean(off[paths.starts.real] ** 2 * paths.seen.any(axis=0)))


def _guides(problem: PathProblem) -> list[Floats | None]:
    """Shapes for the unmeasured states: those of the measured ones, their running sums and their slopes."""
    tracks, count = problem.tracks, len(problem.unmeasured)
    low, high = (ends[:count] for ends in problem.reach)
    measured = tracks.filled(low)[:, ~problem.unmeasured]
    sums = np.cumsum(measured * np.append(0, tracks.gaps)[:, None], axis=0)
    sums -= sums[tracks.firsts][tracks.runs]
    rows, reach = np.arange(len(measured)), max(1, len(measured) // (30 * len(tracks.firsts)))
    lasts = np.append(tracks.firsts[1:], len(rows)) - 1
    ahead = measured[np.minimum(rows + reach, lasts[tracks.runs])]
    behind = measured[np.maximum(rows - reach, tracks.firsts[tracks.runs])]
    shapes = np.stack([ahead, -sums, ahead - behind, -behind, sums, behind - ahead])
    shapes = (shapes - shapes.min(axis=1, keepdims=True)) / (np.ptp(shapes, axis=1, keepdims=True) + 1e-300)
    least = 1e-6 if tracks.relative else 0.05
    random, several = np.random.default_rng(0), problem.unmeasured.sum() > 1
    guides: list[Floats | None] = []
    for attempt in range(_GUIDES * (3 if several else 1)):
        kinds = np.full(count, attempt % len(shapes))
        if several and attempt:  # the first unmeasured state still takes each kind of shape in turn
            kinds[np.flatnonzero(problem.unmeasured)[1:]] = random.integers(
                len(shapes), size=problem.unmeasured.sum() - 1
            )
        chosen = shapes[kinds, :, random.integers(measured.shape[1], size=count)].T
        height = 0.7 if attempt % _GUIDES < len(shapes) else 0.1
        guides.append(low + (high - low) * (least + height * chosen))
    return guides
