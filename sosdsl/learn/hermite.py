"""Defects by Hermite-Simpson collocation: of fourth order, cheap, and at home in unstable fields."""

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.learn.field import Field
from sosdsl.learn.mesh import Mesh

_WORST = 0.5 - np.sqrt(3) / 6  # where in a step the slope of a Hermite cubic is worst


class HermiteDefects:
    sound, unseen_growth = True, 0.0

    def __init__(self, field: Field, mesh: Mesh, path: Floats, unknowns: Floats) -> None:
        self._field, self._mesh, self._path, self._unknowns = field, mesh, path, unknowns
        links, identity = len(mesh.lengths), np.eye(field.states)
        # Without inputs the end of one link is the start of the next.
        self._ends = path
        if mesh.inputs.shape[1]:
            self._ends = np.vstack([self._mesh.points(path[:-1]), self._mesh.points(path[1:])])
        self._left, self._right = slice(links), slice(len(self._ends) - links, None)
        self._rates, jacobians = field.rates_and_jacobians(self._ends, unknowns)
        length = mesh.lengths[:, None]
        first, last = self._rates[self._left], self._rates[self._right]
        self._middles = self._mesh.points((path[:-1] + path[1:]) / 2 + length / 8 * (first - last))
        middle, self.middle_jacobians = field.rates_and_jacobians(self._middles, unknowns)
        self.values = path[1:] - path[:-1] - length / 6 * (first + 4 * middle + last)
        start, centre, end = (
            length[:, None] * part
            for part in (jacobians[self._left], self.middle_jacobians, jacobians[self._right])
        )
        self.by_start = -identity - start / 6 - centre / 3 - centre @ start / 12
        self.by_end = identity - end / 6 - centre / 3 + centre @ end / 12

    def slopes(self, directions: Floats) -> Floats:
        at_ends = self._field.design(self._ends, self._unknowns, directions)
        first, last = at_ends[self._left], at_ends[self._right]
        length = self._mesh.lengths[:, None, None]
        slopes = (length / 2 * self.middle_jacobians) @ (first - last)
        slopes += 4 * self._field.design(self._middles, self._unknowns, directions)
        slopes += first
        slopes += last
        slopes *= -length / 6
        return slopes

    def errors(self) -> Floats:
        links = np.arange(len(self.values))
        states, slopes = self._cubic(links, np.full(len(links), _WORST))
        missed = slopes - self._mesh.lengths[:, None] * self._field.rates(
            self._mesh.points(states), self._unknowns
        )
        missed -= 6 * _WORST * (1 - _WORST) * self.values
        # A stiff direction damps its own error.
        damping = np.maximum(1, abs(np.diagonal(self.by_end, axis1=1, axis2=2)))
        return abs(missed) / damping

    def between(self, links: Indices, fractions: Floats) -> Floats:
        return self._cubic(links, fractions)[0]

    def _cubic(self, links: Indices, fractions: Floats) -> tuple[Floats, Floats]:
        """The Hermite cubic within links, and its change for each unit of the fraction."""
        length, at = self._mesh.lengths[links, None], fractions[:, None]
        first, last = length * self._rates[self._left][links], length * self._rates[self._right][links]
        rise = self._path[links + 1] - self._path[links]
        square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
        values = self._path[links] + at * (first + at * (square + at * cube))
        return values, first + at * (2 * square + 3 * at * cube)
