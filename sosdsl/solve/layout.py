"""Where each Gram block sits in one flat vector x, and the linear map from x to the constraints' rows.

x holds the nonnegative numbers first, then whole matrices by size. The rows are the identities' points,
then the inequalities (row = slack), then the absolute values (row = positive part − negative part).
Every array has a leading axis over parts of one shape.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.program import Blocks

_MERGED_POINTS = 48  # up to here, calls cost more than arithmetic, so all identities are treated as one


@dataclass(frozen=True)
class Term:
    """Blocks of one size in each identity of a family. They fill `span` of x as (identity, block, i, j)."""

    basis: Floats  # (1 or blocks, size, points)
    weights: Floats  # (blocks, points)
    span: slice

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def products(self) -> Floats:
        """(size², points): the shared basis times itself."""
        return (self.basis[0, :, None] * self.basis[0]).reshape(self.size**2, -1)

    @cached_property
    def matrix(self) -> Floats:
        """(entries, points): what each entry of one identity's blocks adds at each point."""
        entries = (self.weights[:, None] * self.basis)[:, :, None] * self.basis[:, None]
        return entries.reshape(-1, self.weights.shape[1])


@dataclass(frozen=True)
class Family:
    """`count` identities with one cone, on consecutive rows."""

    count: int
    points: int
    rows: slice
    terms: tuple[Term, ...]


class Layout:
    def __init__(self, cones: list[tuple[Blocks, ...]], inequalities: int, absolutes: int) -> None:
        runs = [list(run) for _, run in groupby(cones, key=id)]
        groups = [(blocks, len(run)) for run in runs for blocks in run[0]]
        self.points = sum(len(cone[0].basis) for cone in cones)
        self.inequalities, self.absolutes = inequalities, absolutes
        self.height = self.points + inequalities + absolutes
        self.slacks = inequalities + 2 * absolutes

        spans: dict[int, slice] = {}
        self.sizes: dict[int, slice] = {1: slice(0, self.slacks)}
        self.length = self.slacks
        for place in sorted(range(len(groups)), key=lambda place: groups[place][0].basis.shape[1]):
            blocks, count = groups[place]
            size = blocks.basis.shape[1]
            spans[place] = slice(self.length, self.length + count * len(blocks.weights) * size**2)
            self.length = spans[place].stop
            self.sizes[size] = slice(self.sizes.get(size, spans[place]).start, self.length)

        self.families: list[Family] = []
        row = place = 0
        for run in runs:
            points = len(run[0][0].basis)
            terms = tuple(
                Term(np.ascontiguousarray(blocks.basis.T)[None], blocks.weights, spans[place + index])
                for index, blocks in enumerate(run[0])
            )
            self.families.append(Family(len(run), points, slice(row, row + len(run) * points), terms))
            row, place = row + len(run) * points, place + len(terms)

        self.unit = np.concatenate(
            [np.tile(np.eye(size).ravel(), _length(span) // size**2) for size, span in self.sizes.items()]
        )
        self.degree = float(self.unit.sum())
        self.cost = np.zeros(self.length)
        self.cost[inequalities : self.slacks] = 1
        self.factored = self.families
        self._matrix: Floats | None = None
        if 0 < self.points <= _MERGED_POINTS:
            self.factored = [self._merged()]
            self._matrix = np.vstack([term.matrix for term in self.factored[0].terms])

    def _merged(self) -> Family:
        """All identities as one, each block with a basis that vanishes at the others' points."""
        terms = []
        for size, span in self.sizes.items():
            span = slice(max(span.start, self.slacks), span.stop)
            basis = np.zeros((_length(span) // size**2, size, self.points))
            weights = np.zeros((len(basis), self.points))
            block = 0
            for family in self.families:
                for term in (term for term in family.terms if term.size == size):
                    for row in range(family.rows.start, family.rows.stop, family.points):
                        blocks, points = (
                            slice(block, block + len(term.weights)),
                            slice(row, row + family.points),
                        )
                        basis[blocks, :, points], weights[blocks, points] = term.basis, term.weights
                        block = blocks.stop
            if block:
                terms.append(Term(basis, weights, span))
        return Family(1, self.points, slice(0, self.points), tuple(terms))

    def apply(self, x: Floats) -> Floats:
        rows = np.empty((len(x), self.height))
        if self._matrix is not None:
            np.matmul(x[:, self.slacks :], self._matrix, out=rows[:, : self.points])
        else:
            for family in self.families:
                total = sum(_apply(term, x[:, term.span]) for term in family.terms)
                rows[:, family.rows] = np.reshape(total, (len(x), -1))
        if self.slacks:
            singles = self.inequalities + self.absolutes
            rows[:, self.points :] = x[:, :singles]
            rows[:, self.points + self.inequalities :] -= x[:, singles : self.slacks]
        return rows

    def adjoint(self, rows: Floats) -> Floats:
        x = np.empty((len(rows), self.length))
        if self._matrix is not None:
            np.matmul(rows[:, : self.points], self._matrix.T, out=x[:, self.slacks :])
        else:
            for family in self.families:
                values = rows[:, family.rows].reshape(-1, family.points)
                for term in family.terms:
                    x[:, term.span] = _adjoint(term, values).reshape(len(rows), -1)
        if self.slacks:
            singles = self.inequalities + self.absolutes
            x[:, :singles] = rows[:, self.points :]
            x[:, singles : self.slacks] = -rows[:, self.points + self.inequalities :]
        return x

    def blocks(self, x: Floats) -> list[tuple[Floats, ...]]:
        """One part's x as (blocks, size, size) views, by identity and by its groups of blocks."""
        return [
            tuple(
                x[term.span].reshape(family.count, -1, term.size, term.size)[index] for term in family.terms
            )
            for family in self.families
            for index in range(family.count)
        ]


def _length(span: slice) -> int:
    return span.stop - span.start


def _apply(term: Term, entries: Floats) -> Floats:
    if term.size == 1:
        return entries.reshape(-1, len(term.weights)) @ term.matrix
    squares = entries.reshape(-1, term.size**2) @ term.products
    return np.einsum("kbp,bp->kp", squares.reshape(-1, *term.weights.shape), term.weights)


def _adjoint(term: Term, values: Floats) -> Floats:
    if term.size == 1:
        return values @ term.matrix.T
    return (values[:, None] * term.weights).reshape(-1, values.shape[1]) @ term.products.T
