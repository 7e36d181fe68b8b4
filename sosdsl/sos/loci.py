"""Points, edges and faces of a set on which a nonnegative polynomial may be forced to zero.

There every square of its certificate must vanish too. Unless the bases say so, the Gram matrices have no
strict interior, and cannot be rounded to an exact proof.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.echelon import add_multiple
from sosdsl.algebra.monomials import Monomial, vandermonde
from sosdsl.algebra.numbers import simplest
from sosdsl.algebra.ring import Form, FormPoly, float_values, terms_of
from sosdsl.arrays import Floats
from sosdsl.clauses.space import Space

# A value for each variable; None leaves the variable free.
type Pattern = tuple[fmpq | None, ...]

_MOST_PATTERNS = 700
# Where in its range a free variable is tried: one of these suits a box, a ball, or a simplex.
_TRIAL_FRACTIONS = (0.43, 0.02, 0.91)


@dataclass(frozen=True, eq=False)
class Locus:
    """An affine subspace, as the image of a map, and a point of the set that is generic in it."""

    key: tuple[Pattern, int | None]
    image: tuple[fmpq_mpoly, ...]
    point: tuple[fmpq, ...]

    def equalities(self, poly: FormPoly) -> list[Form]:
        """What makes the polynomial zero on the locus."""
        ring = self.image[0].context()
        forms: dict[Monomial, Form] = {}
        for monomial, form in poly.items():
            for landed, weight in terms_of(ring.term(1, monomial).compose(*self.image)).items():
                add_multiple(forms.setdefault(landed, {}), weight, form)
        return list(forms.values())


class Loci:
    """The candidates: each variable is free or at a notable value, and one slanted face may hold too."""

    def __init__(self, space: Space, anchors: Sequence[Pattern]) -> None:
        self._space = space
        slanted_or_curved = (g for g in space.nonnegative if sum(g.degrees()) > 1)
        self._limits = list(map(terms_of, (*slanted_or_curved, *space.zero, *(-h for h in space.zero))))
        ends = [[np.nan if end is None else float(end) for end in ends] for ends in space.box]
        self._low, self._high = np.array(ends).T
        patterns = sorted(_patterns(space, anchors), key=lambda pattern: -pattern.count(None))
        slanted = [
            i for i, g in enumerate(space.nonnegative) if g.total_degree() == 1 and sum(g.degrees()) > 1
        ]
        fixed = np.array([[np.nan if value is None else float(value) for value in row] for row in patterns])
        low, high = space.float_window
        spread = 0.05 * np.sqrt(np.arange(2, 2 + len(low)) * 1.1 % 1 + 0.01) / math.sqrt(len(low))
        self._keys: list[tuple[Pattern, int | None]] = []
        chosen = []
        for face in (None, *slanted):
            pending = np.ones(len(patterns), dtype=bool)
            for fraction in _TRIAL_FRACTIONS:
                points = np.where(np.isnan(fixed), low + (high - low) * (fraction + spread), fixed)
                found = pending & self._move_to_face(points, np.isnan(fixed), face) & self._is_inside(points)
                pending &= ~found
                self._keys += [(patterns[row], face) for row in np.flatnonzero(found)]
                chosen.append(points[found])
                if not pending.any():
                    break
        self.points = np.concatenate(chosen)
        self._powers: dict[tuple[Monomial, ...], Floats] = {}

    def powers(self, monomials: tuple[Monomial, ...]) -> Floats:
        """The monomials at each candidate's point."""
        if monomials not in self._powers:
            self._powers[monomials] = vandermonde(self.points, monomials)
        return self._powers[monomials]

    def _move_to_face(self, points: Floats, free: np.ndarray, face: int | None) -> np.ndarray:
        """Solves the face for the first free variable in it, and says for which points there was one."""
        if face is None:
            return np.ones(len(points), dtype=bool)
        plane = self._space.nonnegative[face]
        slopes = np.array(
            [float(plane.derivative(axis).leading_coefficient()) for axis in range(free.shape[1])]
        )
        movable = free & (slopes != 0)
        rows = np.flatnonzero(movable.any(axis=1))
        pivots = movable[rows].argmax(axis=1)
        points[rows, pivots] -= float_values([terms_of(plane)], points[rows])[:, 0] / slopes[pivots]
        return movable.any(axis=1)

    def _is_inside(self, points: Floats) -> np.ndarray:
        beyond = np.hstack([self._low - points, points - self._high, -float_values(self._limits, points)])
        return np.count_nonzero(beyond > 1e-12, axis=1) == 0

    def among(self, suspects: np.ndarray) -> Iterator[Locus]:
        """The loci of the flagged points, made exact, without those that lie in another."""
        taken: list[frozenset[object]] = []
        flagged = [(self._keys[row], self.points[row]) for row in np.flatnonzero(suspects)]
        for (pattern, face), near in sorted(flagged, key=lambda item: len(_equations(*item[0]))):
            equations = _equations(pattern, face)
            if not any(other <= equations for other in taken) and (locus := self._exact(pattern, face, near)):
                taken.append(equations)
                yield locus

    def _exact(self, pattern: Pattern, face: int | None, near: Floats) -> Locus | None:
        space = self._space
        ring = space.ring
        image = [
            x if value is None else ring.constant(value)
            for x, value in zip(ring.gens(), pattern, strict=True)
        ]
        if face is not None:
            plane = space.nonnegative[face].compose(*image)
            pivot = plane.degrees().index(1)
            image[pivot] -= plane / plane.derivative(pivot).leading_coefficient()
        generic = [simplest(value, 10**6) for value in near.tolist()]
        point = tuple(coordinate(*generic) for coordinate in image)
        if any(g(*point) < 0 for g in space.nonnegative) or any(h.compose(*image) for h in space.zero):
            return None
        return Locus((pattern, face), tuple(image), point)


def _equations(pattern: Pattern, face: int | None) -> frozenset[object]:
    fixed = {(axis, value) for axis, value in enumerate(pattern) if value is not None}
    return frozenset(fixed if face is None else fixed | {face})


def _patterns(space: Space, anchors: Sequence[Pattern]) -> Iterable[Pattern]:
    """Every combination of notable values if they are few; else those near an anchor, a corner or neither."""
    notable: list[list[fmpq | None]] = []
    for axis, (low, high) in enumerate(space.box[: space.positions]):
        middle = None if low is None or high is None else (low + high) / 2
        notable.append(list(dict.fromkeys([None, low, high, middle, *(anchor[axis] for anchor in anchors)])))
    errors = [fmpq(0)] * (len(space.box) - space.free)
    aims: list[list[fmpq | None]] = [[None] * space.directions]
    if space.directions:
        aims += [
            [None if j == i else fmpq(0) for j in range(space.directions)] for i in range(space.directions)
        ]
    places: Iterable[Pattern]
    if math.prod(map(len, notable)) * len(aims) <= _MOST_PATTERNS:
        places = product(*notable)
    else:
        free = (None,) * space.positions
        corners = [tuple(ends[side] for ends in space.box[: space.positions]) for side in (0, 1)]
        places = [*anchors, *corners]
        places += [(*base[:axis], None, *base[axis + 1 :]) for base in places for axis in range(len(free))]
        places += [
            (*free[:axis], value, *free[axis + 1 :]) for axis in range(len(free)) for value in notable[axis]
        ]
    return [(*place, *aim, *errors) for place in places for aim in aims]
