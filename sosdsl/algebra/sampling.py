"""Seeded floating-point samples of a set. They guide searches and prove nothing."""

import numpy as np
import sympy as sp

from sosdsl.algebra.intervals import cut_off
from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.projection import Projection
from sosdsl.algebra.scaling import Scaling
from sosdsl.algebra.sets import Set
from sosdsl.arrays import Floats

_INSIDE = 1e-10  # the distance from the set, in widths of the box, that still counts as inside
_BEYOND_BOUNDS = 0.15  # samples are drawn this far past each bound and clipped, to reach faces and corners


def working_box(where: Set, scaling: Scaling, stretch: float = 1.0) -> tuple[Floats, Floats]:
    """A finite box for the free variables. The working range, times `stretch`, gives any missing bound."""
    ends = []
    for symbol, interval in where.box.items():
        axis = scaling.axes[symbol]
        middle, reach = (axis.low + axis.high) / 2, stretch * ((axis.high - axis.low) or 1.0) / 2
        low, high = (None if end.is_infinite else float(end) for end in interval)
        ends.append(cut_off(low, high, middle - reach, middle + reach))
    low_ends, high_ends = np.array(ends).reshape(-1, 2).T
    return low_ends, high_ends


def sample_set(where: Set, scaling: Scaling, count: int, stretch: float = 1.0) -> Floats:
    """Up to `count` points, as rows over the free variables, many of them on the boundary."""
    return pull_inside(where, *_draws(where, scaling, count, stretch))


def finds_a_point(where: Set, scaling: Scaling, tries: int) -> bool:
    points, widths = _draws(where, scaling, tries, 1.0)
    middle = np.mean(working_box(where, scaling), axis=0)
    return len(pull_inside(where, np.vstack([middle, points]), widths, enough=1)) > 0


def _draws(where: Set, scaling: Scaling, count: int, stretch: float) -> tuple[Floats, Floats]:
    """Points of the working box, and its widths."""
    low, high = working_box(where, scaling, stretch)
    draws = np.random.default_rng(0).uniform(-_BEYOND_BOUNDS, 1 + _BEYOND_BOUNDS, (count, len(low)))
    return low + (high - low) * draws.clip(0, 1), high - low


def pull_inside(where: Set, points: Floats, widths: Floats, enough: float = np.inf) -> Floats:
    """Moves points onto the set, and drops those that do not get there."""
    low, high = (np.array([float(ends[side]) for ends in where.box.values()]) for side in (0, 1))
    constraints = where.region.nonnegative + where.region.zero
    if not constraints:
        return points.clip(low, high)

    def levels(at: Floats) -> Floats:
        columns = dict(zip(where.box, at.T, strict=True))
        return np.stack([evaluate(constraint, columns, len(at)) for constraint in constraints], axis=1)

    return Projection(levels, len(where.region.nonnegative), low, high, widths).apply(points, _INSIDE, enough)


def in_all_variables(where: Set, points: Floats) -> dict[sp.Symbol, Floats]:
    columns = dict(zip(where.box, points.T, strict=True))
    return columns | {symbol: evaluate(value, columns, len(points)) for symbol, value in where.solved.items()}
