"""Bounds that the rest of a set implies, as x <= 1 on the unit ball or on the unit simplex.

As multipliers they prove nothing new (the S-lemma; Farkas's lemma), but their pairs would be most of the
blocks. The test is in floats: a bound left out by mistake could cost a certificate, never make a false one.
"""

import numpy as np
from flint import fmpq_mpoly

from sosdsl.algebra.ring import terms_of
from sosdsl.arrays import Floats
from sosdsl.clauses.space import Space

_ROUNDING = 1e-13


def implied_bounds(space: Space) -> set[int]:
    """Places in `space.nonnegative`. The others imply them all at once."""
    polys = [space.nominal(g) for g in space.nonnegative]
    if not space.zero and all(sum(g.degrees()) <= 1 for g in polys):
        return set()
    linear = {index: _quadratic(g)[:2] for index, g in enumerate(polys) if g.total_degree() == 1}
    bounds = {index: pair for index, pair in linear.items() if np.count_nonzero(pair[1]) == 1}
    planes = [pair for index, pair in linear.items() if index not in bounds]
    curved = [*polys, *(sign * space.nominal(h) for h in space.zero for sign in (1, -1))]
    # Beside a linear constraint that stays, a bound that only a ball implies still makes a useful pair.
    for quadric in (_quadratic(g) for g in curved if g.total_degree() == 2):
        if all(_least_on_ellipsoid(pair, *quadric) >= -_ROUNDING for pair in linear.values()):
            return set(linear)
    implied: set[int] = set()
    for index, bound in bounds.items():
        others = [pair for other, pair in bounds.items() if other != index and other not in implied]
        if any(_least_behind_plane(bound, plane, others) >= -_ROUNDING for plane in planes):
            implied.add(index)
    return implied


def _quadratic(poly: fmpq_mpoly) -> tuple[float, Floats, Floats]:
    """c, b and A of c + b·x + xᵀAx."""
    size = poly.context().nvars()
    form = np.zeros((size + 1, size + 1))
    for monomial, value in terms_of(poly).items():
        first, second = [*np.repeat(np.arange(size), monomial), size, size][:2]
        form[first, second] = float(value)
    return form[-1, -1], form[:-1, -1], (form[:-1, :-1] + form[:-1, :-1].T) / 2


def _least_on_ellipsoid(
    bound: tuple[float, Floats], constant: float, slopes: Floats, square: Floats
) -> float:
    used = square.any(axis=0) | (slopes != 0)
    bowl, slopes, normal = -square[used][:, used], slopes[used], bound[1][used]
    if bound[1][~used].any() or np.linalg.eigvalsh(bowl)[0] < 1e-9:
        return -np.inf
    centre = np.linalg.solve(bowl, slopes / 2)
    height = max(constant + slopes @ centre / 2, 0)
    return bound[0] + normal @ centre - np.sqrt(height * normal @ np.linalg.solve(bowl, normal))


def _least_behind_plane(
    bound: tuple[float, Floats], plane: tuple[float, Floats], others: list[tuple[float, Floats]]
) -> float:
    """Writes the bound as a multiple of the plane, plus multiples of other bounds, plus this constant."""
    axis = np.flatnonzero(bound[1])[0]
    if bound[1][axis] * plane[1][axis] <= 0:
        return -np.inf
    share = bound[1][axis] / plane[1][axis]
    constant, rest = bound[0] - share * plane[0], bound[1] - share * plane[1]
    rest[axis] = 0
    for offset, slopes in others:
        if (multiple := rest @ slopes / (slopes @ slopes)) > 0:
            constant, rest[slopes != 0] = constant - multiple * offset, 0
    return -np.inf if rest.any() else constant
