"""The directions in which the clauses leave the unknowns free, each one a term of the field."""

from dataclasses import dataclass, replace

import numpy as np

from sosdsl.algebra.ring import ONE
from sosdsl.arrays import Floats, Indices
from sosdsl.deadline import Deadline
from sosdsl.learn.field import Field
from sosdsl.learn.prior import UNSHRUNK
from sosdsl.learn.problem import Problem, reference_points
from sosdsl.learn.squares import stacked
from sosdsl.solve.components import linked
from sosdsl.solve.program import Affine
from sosdsl.sos.constraints import Constraints

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Group:
    """The terms of one equation, or of several that an inequality joins. They are chosen together."""

    directions: Indices
    equations: Indices
    limits: Floats  # the inequalities at sample points: a column for each direction, then the offset

    def limit(self, kept: Indices, position: Floats) -> Affine:
        """The inequalities on a move from `position` along the group's `kept` directions, at unit length."""
        matrix = self.limits[:, kept]
        offset = self.limits[:, :-1] @ position[self.directions] + self.limits[:, -1]
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)) + _ROUNDING
        matrix = np.where(lengths[:, None] > 2 * _ROUNDING, matrix, 0.0)
        lengths = np.where(lengths > 2 * _ROUNDING, lengths, 1.0)
        return Affine(np.arange(len(kept)), matrix / lengths[:, None], offset / lengths)


@dataclass(frozen=True)
class Space:
    """c = origin + basis @ u. A unit of u adds a term about as large as the rate that it enters."""

    origin: Floats
    basis: Floats
    free: Indices  # direction k alone moves c[free[k]]
    orders: Indices  # the degree of each direction's term in the field; -1 for a param or an unseen unknown
    degrees: Indices  # the least `degree auto` that holds the direction
    own: np.ndarray  # whether the term has the state of its equation as a factor
    breadth: float  # the logarithm of how far below a unit a term may lie
    groups: tuple[Group, ...]

    @property
    def units(self) -> Floats:
        return self.basis[self.free, np.arange(len(self.free))]

    @property
    def top(self) -> int:
        return int(self.degrees.max(initial=0))

    def unknowns(self, position: Floats) -> Floats:
        return self.origin + self.basis @ position

    def position(self, unknowns: Floats) -> Floats:
        return (unknowns - self.origin)[self.free] / self.units

    def spreads(self, variances: Floats) -> Floats:
        """A prior's standard deviation for each entry of c; infinite where it does not act."""
        spreads = np.full(len(self.origin), np.inf)
        spreads[self.free] = np.where(variances < UNSHRUNK, np.sqrt(variances) * abs(self.units), np.inf)
        return spreads

    def variances(self, spreads: Floats) -> Floats:
        return np.minimum((spreads[self.free] / self.units) ** 2, UNSHRUNK)

    def shifted(self, position: Floats) -> Space:
        """With its origin, which is where the prior is centred, at `position`."""
        groups = []
        for group in self.groups:
            limits = group.limits.copy()
            limits[:, -1] += limits[:, :-1] @ position[group.directions]
            groups.append(replace(group, limits=limits))
        return replace(self, origin=self.unknowns(position), groups=tuple(groups))

    def over_unknowns(self, directions: Indices, rows: Floats) -> Affine:
        """The sum of squares [A | b] over these directions, as one over c."""
        free, matrix = self.free[directions], rows[:, :-1] / self.units[directions]
        return Affine(free, matrix, rows[:, -1] - matrix @ self.origin[free])


def build_space(
    field: Field, constraints: Constraints, sizes: Floats, problem: Problem, guess: Floats, deadline: Deadline
) -> Space:
    """Terms are measured with the unknowns at `guess`. `sizes` are those of `constraints`."""
    points, rate_scales = reference_points(problem), problem.rate_scales
    params, orders = len(field.layout.params), term_orders(field)
    # Params, then high terms, stay free: with an equilibrium at 1 the terms are x − 1 and x² − 1.
    priority = np.lexsort((-orders, np.arange(len(sizes)) >= params))
    basis = constraints.basis / sizes[:, None]
    deadline.check()
    basis, free = _echelon(basis, priority)
    basis *= sizes[:, None]
    deadline.check()
    origin = constraints.origin - basis @ (constraints.origin[free] / sizes[free])
    origin[abs(origin) < _ROUNDING * sizes] = 0
    effects = np.sqrt((field.design(points, guess, basis) ** 2).mean(axis=0)) / rate_scales[:, None]
    largest = effects.max(axis=0)
    basis /= np.where(largest > 0, largest, 1)
    for index in field.nonlinear:
        basis[:, free == index] *= (abs(guess[index]) or 1.0) / basis[index, free == index]
    deadline.check()
    moved = basis != 0
    own_orders = np.where(moved, orders[:, None], -1).max(axis=0, initial=-1)
    own_orders[(free < params) | (largest == 0)] = -1
    degrees = np.where(moved, auto_degrees(field)[:, None], 0).max(axis=0, initial=0)
    terms = field.terms
    own = np.isin(free, terms.unknowns[terms.exponents[np.arange(len(terms.equations)), terms.equations] > 0])
    homes = (effects > 0.999 * largest).argmax(axis=0)
    limits = [_along(limit, origin, basis) for limit in constraints.sampled()]
    sharing = [np.flatnonzero(homes == state) for state in range(field.states)]
    groups = tuple(
        Group(directions, np.unique(homes[directions]), stacked(limits, directions))
        for directions in linked(len(free), sharing + [limit.columns for limit in limits])
    )
    return Space(origin, basis, free, own_orders, degrees, own, problem.breadth, groups)


def term_orders(field: Field) -> Indices:
    """For each unknown, its highest degree in the field; -1 where it does not appear."""
    orders = np.full(field.layout.count + 1, -1)
    np.maximum.at(orders, field.terms.unknowns, field.terms.exponents.sum(axis=1))
    return orders[:ONE]


def auto_degrees(field: Field) -> Indices:
    """For each unknown, the least `degree auto` at which it exists."""
    layout = field.layout
    degrees = np.zeros(layout.count, dtype=np.intp)
    for poly, placed in zip(layout.model.polys, layout.polys, strict=True):
        if poly.highest is None:
            own = np.array([sum(exponents) for exponents in placed.exponents])
            degrees[placed.start : placed.stop] = np.where(own > poly.lowest, own, 0)
    return degrees


def _echelon(basis: Floats, priority: Indices) -> tuple[Floats, Indices]:
    """The same span with a unit row for each column, taking rows in order of priority."""
    basis = basis / abs(basis).max(axis=0, initial=0)
    free = np.full(basis.shape[1], -1)
    for row in priority:
        entries = np.where(free < 0, abs(basis[row]), 0)
        if entries.max(initial=0) > 1e3 * _ROUNDING:
            free[column := entries.argmax()] = row
            others = np.flatnonzero(basis[row])
            others = others[others != column]
            if basis[row, column] == 1 and not len(others):
                continue
            basis[:, column] /= basis[row, column]
            basis[:, others] -= np.outer(basis[:, column], basis[row, others])
    basis[abs(basis) < _ROUNDING**1.3] = 0
    order = np.argsort(free)
    return basis[:, order], free[order]


def _along(limit: Affine, origin: Floats, basis: Floats) -> Affine:
    matrix = limit.matrix @ basis[limit.columns]
    rounding = _ROUNDING * (abs(limit.matrix) @ abs(basis[limit.columns]))
    matrix[abs(matrix) <= rounding] = 0
    touched = np.flatnonzero(matrix.any(axis=0))
    scale = np.median(abs(matrix[:, touched]).max(axis=0)) if len(touched) else 1.0
    return Affine(touched, matrix[:, touched] / scale, limit.at(origin) / scale)
