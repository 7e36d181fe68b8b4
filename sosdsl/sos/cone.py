"""The polynomials that have a certificate of a given shape: exactly, and as Gram blocks at points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from flint import fmpq, fmpq_mpoly
from scipy.linalg import lapack, orth

from sosdsl.algebra.echelon import Echelon, add_multiple
from sosdsl.algebra.monomials import Monomial, vandermonde
from sosdsl.algebra.ring import Form, FormPoly, terms_of
from sosdsl.arrays import Floats
from sosdsl.clauses.space import Space
from sosdsl.solve.program import Blocks
from sosdsl.sos.bases import space_monomials
from sosdsl.sos.loci import float_values

_CANDIDATES_PER_POINT = 4

# A Gram entry: its group, its block in the group, and its row and column.
Entry = tuple[int, int, int, int]


@dataclass(frozen=True)
class Group:
    """Gram blocks with one basis."""

    basis: tuple[fmpq_mpoly, ...]
    multipliers: tuple[tuple[int, ...], ...]

    @cached_property
    def terms(self) -> tuple[dict[Monomial, fmpq], ...]:
        return tuple(map(terms_of, self.basis))


@dataclass(frozen=True)
class Sampled:
    """A group at the cone's points. `to_exact @ L / sqrt(norms[b])` is block b's factor in the exact basis."""

    blocks: Blocks
    to_exact: Floats
    norms: Floats


@dataclass(frozen=True, eq=False)
class Cone:
    space: Space
    degree: int
    groups: tuple[Group, ...]
    is_full: bool  # it holds 1 in its interior, and spans every polynomial of its degree

    @cached_property
    def monomials(self) -> tuple[Monomial, ...]:
        return space_monomials(self.space, self.degree, 2)

    @cached_property
    def _ideal(self) -> list[fmpq_mpoly]:
        return list(ideal_members(self.space, self.degree))

    def _products(self) -> Iterator[tuple[Entry | None, fmpq_mpoly]]:
        yield from ((None, member) for member in self._ideal)
        for number, group in enumerate(self.groups):
            pairs = combinations_with_replacement(range(len(group.basis)), 2)
            squares = {str(square := group.basis[a] * group.basis[b]): (a, b, square) for a, b in pairs}
            for block, multiplier in enumerate(group.multipliers):
                weight = self.space.nominal(self.space.product(multiplier))
                for a, b, square in squares.values():
                    yield (number, block, a, b), weight * square * (1 if a == b else 2)

    @cached_property
    def _span(self) -> tuple[Echelon[Monomial | int], list[Entry | None]]:
        """Each monomial that can be, in terms of the Gram entries (by number) and the other monomials."""
        echelon: Echelon[Monomial | int] = Echelon()
        entries: list[Entry | None] = []
        products = [(entry, terms_of(product)) for entry, product in self._products()]
        reached = len({monomial for _, terms in products for monomial in terms})
        for entry, terms in sorted(products, key=lambda item: len(item[1])):
            if len(echelon.solved) == reached:
                break
            if echelon.add({**terms, len(entries): fmpq(-1)}, _highest_monomial) is None:
                entries.append(entry)
        return echelon, entries

    def unreachable(self, poly: FormPoly) -> list[Form]:
        """Forms that must be zero for the polynomial to lie in the cone's span."""
        if self.is_full:
            return []
        solved = self._span[0].solved
        forms: dict[Monomial, Form] = {}
        for monomial, form in poly.items():
            for key, weight in solved.get(monomial, {monomial: fmpq(1)}).items():
                if isinstance(key, tuple):
                    add_multiple(forms.setdefault(key, {}), weight, form)
        return list(forms.values())

    def absorb(self, poly: fmpq_mpoly) -> dict[Entry, fmpq]:
        """Changes to Gram entries that add this polynomial, as far as it lies in the span."""
        echelon, entries = self._span
        combination = echelon.reduce(dict(terms_of(poly).items()))
        return {
            entry: value
            for key, value in combination.items()
            if isinstance(key, int) and (entry := entries[key])
        }

    @cached_property
    def points(self) -> Floats:
        """Points whose values determine a member of the span: Leja points, picked by a pivoted LU."""
        solved = {} if self.is_full else self._span[0].solved
        count = len(self.monomials if self.is_full else solved)
        low, high = np.array([[float(end) for end in ends] for ends in self.space.window]).reshape(-1, 2).T
        angles = np.random.default_rng(0).uniform(0, np.pi, (_CANDIDATES_PER_POINT * count + 8, len(low)))
        candidates = low + (high - low) * (1 + np.cos(angles)) / 2
        candidates[:, self.space.free :] = 0
        if self.is_full:
            values = vandermonde(candidates, self.monomials)
        else:
            members = [
                {pivot: fmpq(1)}
                | {key: -value for key, value in solved[pivot].items() if isinstance(key, tuple)}
                for pivot in sorted((key for key in solved if isinstance(key, tuple)), key=sum)
            ]
            values = _values(members, candidates)
        order = np.arange(len(candidates))
        for row, swap in enumerate(lapack.dgetrf(values)[1].tolist()):
            order[row], order[swap] = order[swap], order[row]
        return candidates[order[:count]]

    @cached_property
    def sampled(self) -> tuple[Sampled, ...]:
        points, space = self.points, self.space
        constraints = [float_values(g, points) for g in space.nonnegative]
        factors = np.array([*constraints, np.ones(len(points))])
        sampled = []
        for group in self.groups:
            basis, triangle = np.linalg.qr(_values(list(group.terms), points))
            padded = [(*multiplier, -1, -1)[:2] for multiplier in group.multipliers]
            weights = factors[np.array(padded)].prod(axis=1)
            norms, root = abs(weights).max(axis=1), np.sqrt(len(points))
            blocks = Blocks(basis * root, weights / norms[:, None])
            sampled.append(Sampled(blocks, np.linalg.inv(triangle) * root, norms))
        return tuple(sampled)

    @cached_property
    def blocks(self) -> tuple[Blocks, ...]:
        return tuple(group.blocks for group in self.sampled)

    @cached_property
    def free_values(self) -> Floats:
        """At the points, a basis for the multiples of the set's equalities, which may take any sign."""
        if not self._ideal:
            return np.zeros((len(self.points), 0))
        return orth(_values(list(map(terms_of, self._ideal)), self.points)) * np.sqrt(len(self.points))

    @cached_property
    def centre_values(self) -> Floats:
        """At the points, the polynomial whose Gram matrices are all I/`total_size`."""
        parts = [blocks.weights.sum(axis=0) * (blocks.basis**2).sum(axis=1) for blocks in self.blocks]
        return np.sum(parts, axis=0) / self.total_size

    @cached_property
    def total_size(self) -> int:
        return sum(len(group.basis) * len(group.multipliers) for group in self.groups)


def ideal_members(space: Space, degree: int) -> Iterator[fmpq_mpoly]:
    for equality in map(space.nominal, space.zero):
        for monomial in space_monomials(space, degree - int(equality.total_degree()), 2):
            yield equality * space.ring.term(1, monomial)


def _highest_monomial(row: dict[Monomial | int, fmpq]) -> Monomial | None:
    return max((key for key in row if isinstance(key, tuple)), key=sum, default=None)


def _values(polys: list[dict[Monomial, fmpq]], points: Floats) -> Floats:
    places = {monomial: place for place, monomial in enumerate({m: None for poly in polys for m in poly})}
    coefficients = np.zeros((len(places), len(polys)))
    for column, poly in enumerate(polys):
        for monomial, value in poly.items():
            coefficients[places[monomial], column] = float(value)
    return vandermonde(points, places) @ coefficients
