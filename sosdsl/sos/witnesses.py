"""Conditions at exact points of their sets, from which a conflict may be proven."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np
import sympy as sp

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.monomials import vandermonde
from sosdsl.algebra.numbers import outward, to_flint, to_sympy
from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.ring import ONE, Form
from sosdsl.algebra.sampling import pull_inside, sample_set, working_box
from sosdsl.algebra.scaling import named_points
from sosdsl.algebra.sets import Set
from sosdsl.arrays import Floats
from sosdsl.clauses.conditions import Condition
from sosdsl.deadline import Deadline
from sosdsl.language.model import Point, Region
from sosdsl.solve.program import Affine
from sosdsl.sos.presolve import nominal_poly
from sosdsl.sos.samples import coordinates_at
from sosdsl.sos.subspace import Subspace

_NOTABLE_POINTS = 130
_RANDOM_POINTS = 60
_STRETCHES = (4.0, 100.0, 1e4)  # how far out an unbounded set is probed, in working ranges
_DENSE_SEARCH = 4000
_MOST_JOINED, _SEGMENT_POINTS = 6, 16
_REFINEMENTS = 22
_MOST_ROWS = 40_000


@dataclass(frozen=True)
class Witness:
    """`sign` times the condition, at `point` and along `direction`, is >= 0. `row` is that in floats."""

    condition: Condition
    point: Point
    direction: tuple[int, ...]
    sign: int
    row: Affine

    def exact(self) -> Form | None:
        """A form that the clause makes nonnegative; None if its slopes are irrational, or it is undefined."""
        condition, space = self.condition, self.condition.space
        at = dict(zip(condition.where.variables, self.point, strict=True))
        at |= zip(
            (c.meaning for c in condition.coordinates[space.positions : space.free]),
            map(sp.Integer, self.direction),
            strict=True,
        )
        values = [(c.meaning.xreplace(at) - c.centre) / c.scale for c in condition.coordinates]
        if not condition.where.contains(at) or not all(value.is_real for value in values):
            return None
        terms: dict[int, list[sp.Expr]] = {}
        for monomial, form in condition.poly.items():
            power = self.sign * sp.Mul(*[value**k for value, k in zip(values, monomial, strict=True)])
            for unknown, weight in form.items():
                terms.setdefault(unknown, []).append(to_sympy(weight) * power)
        totals = {unknown: sp.expand(sp.Add(*parts)) for unknown, parts in terms.items()}
        if ONE in totals and totals[ONE].is_nonzero:
            totals[ONE] = outward(totals[ONE], 1)
        if not all(total.is_Rational for total in totals.values()):
            return None
        return {unknown: to_flint(total) for unknown, total in totals.items() if total}


def witnesses(layout: Layout, conditions: Sequence[Condition], deadline: Deadline) -> list[Witness]:
    """Simple points come first. Every condition is tried at the points of all sets, where clauses meet."""
    sets = list(dict.fromkeys(condition.where for condition in conditions))
    own = {where: list(_points_of(where, layout)) for where in sets}
    unit = Subspace(np.ones(layout.count))
    for condition in conditions:
        if condition.is_known:
            own[condition.where] += _worst_points(condition, layout, unit)
    pool = sorted(dict.fromkeys(point for points in own.values() for point in points), key=_complexity)
    floats = np.array([[float(value) for value in point] for point in pool]).reshape(
        len(pool), len(layout.scaling.axes)
    )
    inside = {where: _inside(where, pool, floats, layout) for where in sets}
    found: list[Witness] = []
    for condition in conditions:
        deadline.check()
        places, free = inside[condition.where]
        count = _MOST_ROWS // len(conditions) if condition.space.free else 1
        found += _evaluated(condition, [pool[place] for place in places[:count]], free[:count], unit)
    return sorted(found, key=lambda witness: _complexity(witness.point))


def _complexity(point: Point) -> int:
    return sum(abs(value.p) + value.q if value.is_Rational else 100 for value in point)


def _inside(where: Set, pool: list[Point], points: Floats, layout: Layout) -> tuple[list[int], Floats]:
    """Which points seem to be in the set, and their free variables."""
    scales = dict(zip(layout.scaling.axes, layout.scaling.scales, strict=True))
    columns = dict(zip(where.variables, points.T, strict=True))
    keep = np.ones(len(points), dtype=bool)
    for symbol, value in where.solved.items():
        keep &= abs(evaluate(value, columns, len(points)) - columns[symbol]) <= 1e-13 * scales[symbol]
    for symbol, (low, high) in where.bounds.items():
        keep &= (float(low) <= columns[symbol]) & (columns[symbol] <= float(high))
    places = np.flatnonzero(keep).tolist()
    if where.region != Region():
        places = [
            place for place in places if where.contains(dict(zip(where.variables, pool[place], strict=True)))
        ]
    return places, points[places][:, [where.variables.index(symbol) for symbol in where.box]]


def _points_of(where: Set, layout: Layout) -> list[Point]:
    """Notable points and samples, exact, and in the set or nearly."""
    named = [dict(zip(where.variables, point, strict=False)) for point in named_points(layout.model)]
    notable = []
    for symbol, ends in where.box.items():
        values = [
            sp.S.Zero,
            *ends,
            *(point.get(symbol, sp.S.Zero) for point in named),
            sp.S.One,
            sp.S.NegativeOne,
        ]
        notable.append([v for v in dict.fromkeys(values) if not v.is_infinite and ends[0] <= v <= ends[1]])
    free = [*islice(product(*notable), _NOTABLE_POINTS)]
    free += [tuple(point.get(symbol, sp.S.Zero) for symbol in where.box) for point in named]
    for first, last in combinations(named[:_MOST_JOINED], 2):
        # A clause on a derivative contradicts two values through its integral along the way between them.
        steps = (sp.Rational(k, _SEGMENT_POINTS) for k in range(1, _SEGMENT_POINTS))
        free += [tuple((1 - t) * first.get(x, 0) + t * last.get(x, 0) for x in where.box) for t in steps]
    samples = [sample_set(where, layout.scaling, _RANDOM_POINTS, stretch) for stretch in _stretches(where)]
    rational = _rational(where, np.concatenate(samples), layout)
    if len(where.region.zero) == 1:
        rational = list(_onto_quadric(where, free, rational))
    return [_completed(where, point) for point in free + rational]


def _stretches(where: Set) -> tuple[float, ...]:
    return _STRETCHES if any(end.is_infinite for ends in where.box.values() for end in ends) else (1.0,)


def _rational(where: Set, points: Floats, layout: Layout, steps: int = 1000) -> list[Point]:
    """The points on a grid of round numbers, with at least `steps` steps across the set."""
    low, high = working_box(where, layout.scaling)
    units = [sp.Integer(10) ** int(power) for power in np.floor(np.log10((high - low) / steps))]
    rounded = np.rint(points / np.array([float(unit) for unit in units])).tolist()
    return [tuple(int(count) * unit for count, unit in zip(row, units, strict=True)) for row in rounded]


def _onto_quadric(where: Set, known: list[Point], near: list[Point]) -> Iterator[Point]:
    """A chord from a rational point of a quadric meets it again in a rational point."""

    def level(point: sp.Matrix) -> sp.Expr:
        return where.region.zero[0].xreplace(dict(zip(where.box, point, strict=True)))

    base = next((point for point in map(sp.Matrix, known) if level(point) == 0), None)
    for chord in (sp.Matrix(point) - base for point in near if base is not None):
        ahead, behind = level(base + chord), level(base - chord)
        if (ahead + behind).is_Rational and ahead + behind != 0:
            yield tuple(base + chord * (behind - ahead) / (ahead + behind))


def _completed(where: Set, free: Point) -> Point:
    values = dict(zip(where.box, free, strict=True))
    return tuple(where.solved.get(symbol, symbol).xreplace(values) for symbol in where.variables)


def _worst_points(condition: Condition, layout: Layout, unit: Subspace) -> list[Point]:
    """Where a dense search finds a condition with no unknowns most violated."""
    where = condition.where
    points = np.concatenate([sample_set(where, layout.scaling, _DENSE_SEARCH, s) for s in _stretches(where)])
    low, high = working_box(where, layout.scaling)
    rng = np.random.default_rng(0)
    for step in range(_REFINEMENTS):
        values = _rows(
            condition, points, rng.normal(size=(len(points), condition.space.directions)), unit
        ).offset
        worst = points[np.argsort(values if condition.sign == "nonnegative" else -abs(values))[:5]]
        near = np.repeat(worst, 40, axis=0)
        near += (high - low) * 0.4 ** (step + 3) * rng.normal(size=near.shape)
        points = np.vstack([worst, pull_inside(where, near, high - low)])
    grids = (10**3, 10**6, 10**11)
    return [_completed(where, point) for steps in grids for point in _rational(where, worst, layout, steps)]


def _rows(condition: Condition, points: Floats, directions: Floats, unit: Subspace) -> Affine:
    poly = nominal_poly(condition)
    coefficients = unit.as_affine(list(poly.values()))
    with np.errstate(all="ignore"):
        powers = vandermonde(coordinates_at(condition, points, directions), poly)
        # What cancels to rounding is zero: as a tiny number it would be scaled up into a false conflict.
        matrix, offset = (
            (powers @ part) * (abs(powers @ part) > 1e-14 * (abs(powers) @ abs(part)))
            for part in (coefficients.matrix, coefficients.offset)
        )
    return Affine(coefficients.columns, matrix, offset)


def _directions(count: int) -> list[tuple[int, ...]]:
    axes = np.eye(count, dtype=int)
    pairs = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
    drawn = np.random.default_rng(0).integers(-4, 5, (16, count))
    return list(dict.fromkeys(tuple(row.tolist()) for row in [*axes, *pairs, *drawn]))


def _evaluated(condition: Condition, points: list[Point], free: Floats, unit: Subspace) -> Iterator[Witness]:
    space = condition.space
    may_be_irrational = not condition.is_known and any(not c.meaning.is_Symbol for c in condition.coordinates)
    for direction in _directions(space.directions):
        rows = _rows(condition, free, np.array(direction), unit)
        for point, slopes, constant in zip(points, rows.matrix, rows.offset, strict=True):
            if not np.isfinite([*slopes, constant]).all():
                continue
            used = np.flatnonzero(slopes)
            both = [
                Witness(
                    condition,
                    point,
                    direction,
                    sign,
                    Affine(rows.columns[used], sign * slopes[None, used], sign * constant[None]),
                )
                for sign in ((1, -1) if condition.sign == "zero" else (1,))
            ]
            if not may_be_irrational or both[0].exact() is not None:
                yield from both
