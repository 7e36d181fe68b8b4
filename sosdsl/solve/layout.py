"""Where each Gram block sits in one flat vector x, and which rows it adds to.

x holds the nonnegative numbers first, then whole matrices by size. The rows are the identities' points,
then the inequalities (row = slack), then the absolute values (row = positive part − negative part).
Arrays have a leading axis over parts of one shape.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.program import Identity

_TABULATED_SIZE = 24  # above this, the table of a basis's products falls out of cache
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
        """The shared basis times itself, (size², points); for numbers, times their weights as well."""
        products = (self.basis[:, :, None] * self.basis[:, None]).reshape(-1, self.weights.shape[1])
        return products * self.weights if self.size == 1 else products

    def apply(self, entries: Floats) -> Floats:
        """(identities, points): the sum of each identity's blocks."""
        if self.size > _TABULATED_SIZE:
            halves = (entries.reshape(-1, self.size) @ self.basis[0]).reshape(-1, *self.basis.shape[1:])
            values = np.einsum("bip,ip->bp", halves, self.basis[0])
        else:
            values = entries.reshape(-1, len(self.products)) @ self.products
        if self.size == 1:
            return values
        return np.einsum("kbp,bp->kp", values.reshape(-1, *self.weights.shape), self.weights)

    def adjoint(self, values: Floats) -> Floats:
        if self.size > 1:
            values = (values[:, None] * self.weights).reshape(-1, values.shape[1])
        if self.size > _TABULATED_SIZE:
            return (values[:, None] * self.basis).reshape(-1, values.shape[1]) @ self.basis[0].T
        return values @ self.products.T


@dataclass(frozen=True)
class Family:
    """`count` identities with one cone, on consecutive rows."""

    count: int
    points: int
    rows: slice
    terms: tuple[Term, ...]


class Layout:
    def __init__(self, families: list[list[Identity]], inequalities: int, absolutes: int) -> None:
        self.inequalities, self.absolutes = inequalities, absolutes
        self.slacks = inequalities + 2 * absolutes
        groups = [(blocks, len(family)) for family in families for blocks in family[0].cone]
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
        self.points = place = 0
        for family in families:
            points = len(family[0].values.offset)
            terms = tuple(
                Term(np.ascontiguousarray(blocks.basis.T)[None], blocks.weights, spans[place + index])
                for index, blocks in enumerate(family[0].cone)
            )
            rows = slice(self.points, self.points + len(family) * points)
            self.families.append(Family(len(family), points, rows, terms))
            self.points, place = rows.stop, place + len(terms)
        self.height = self.points + inequalities + absolutes

        # For each entry (i, j) of a block, the places of (i, i) and of (j, j).
        self.left, self.right = np.arange(self.length), np.arange(self.length)
        for size, span in list(self.sizes.items())[1:]:
            diagonal = np.arange(span.start, span.stop, size**2)[:, None] + np.arange(size) * (size + 1)
            self.left[span].reshape(-1, size, size)[...] = diagonal[:, :, None]
            self.right[span].reshape(-1, size, size)[...] = diagonal[:, None]
        # The entry (j, i) is as far from (j, j) as (i, j) is from (i, i), the other way.
        self.mirror = self.left + self.right - np.arange(self.length)
        self.unit = (self.left == self.right).astype(float)
        self.degree = float(self.unit.sum())
        self.cost = np.zeros(self.length)
        self.cost[inequalities : self.slacks] = 1

    @cached_property
    def merged(self) -> list[Term]:
        """If the identities are tiny, all as one: each block's basis vanishes at the others' points."""
        if self.points > _MERGED_POINTS:
            return []
        terms = []
        for size, span in self.sizes.items():
            span = slice(max(span.start, self.slacks), span.stop)
            basis = np.zeros(((span.stop - span.start) // size**2, size, self.points))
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
        return terms

    @cached_property
    def spread(self) -> Floats:
        """A multiple of I in each block, such that each row comes to about one."""
        x = np.ones(self.length)
        for family in self.families:
            total = sum((abs(term.weights) * (term.basis**2).sum(axis=1)).sum() for term in family.terms)
            for term in family.terms:
                x[term.span] = family.points / total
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
