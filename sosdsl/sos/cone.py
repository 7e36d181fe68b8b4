"""The polynomials that have a certificate of a given shape, in exact arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.echelon import Echelon, add_multiple
from sosdsl.algebra.monomials import Monomial
from sosdsl.algebra.ring import Form, FormPoly, Terms, terms_of
from sosdsl.clauses.space import Space
from sosdsl.sos.bases import ideal_members, space_monomials

# A Gram entry: its group, its block in the group, and its row and column.
type Entry = tuple[int, int, int, int]


@dataclass(frozen=True)
class Group:
    """Gram blocks with one basis."""

    basis: tuple[fmpq_mpoly, ...]
    multipliers: tuple[tuple[int, ...], ...]

    @cached_property
    def terms(self) -> tuple[Terms, ...]:
        return tuple(map(terms_of, self.basis))


@dataclass(frozen=True)
class _Span:
    """`echelon` writes monomials in terms of `entries`, by number, and of the monomials that none reaches.

    An entry of None is a multiple of an equality. `members` is a basis for what the Gram entries alone span.
    """

    echelon: Echelon[Monomial | int]
    entries: list[Entry | None]
    members: list[Terms]


@dataclass(frozen=True, eq=False)
class Cone:
    """Sums of the groups' terms, plus any multiples of the set's equalities."""

    space: Space
    degree: int
    groups: tuple[Group, ...]
    is_full: bool  # it holds 1 in its interior, and spans every polynomial of its degree

    @cached_property
    def multiples(self) -> dict[Monomial, Terms]:
        """A basis for the multiples of the set's equalities, by leading monomial."""
        return {m: terms_of(poly) for m, poly in ideal_members(self.space, self.degree).items()}

    @property
    def members(self) -> list[Terms]:
        """What completes those to a basis for the cone's span, in order of rising degree."""
        if self.is_full:
            everything = space_monomials(self.space, self.degree, 2)
            return [{monomial: fmpq(1)} for monomial in everything if monomial not in self.multiples]
        if not self.multiples:
            return self._span.members
        echelon: Echelon[Monomial | int] = Echelon()
        polys = [*self.multiples.values(), *self._span.members]
        independent = [
            terms for terms in polys if echelon.add(dict(terms.items()), _highest_monomial) is None
        ]
        return independent[len(self.multiples) :]

    def unreachable(self, poly: FormPoly) -> list[Form]:
        """Forms that must be zero for the polynomial to lie in the cone's span."""
        if self.is_full:
            return []
        forms: dict[Monomial, Form] = {}
        for monomial, form in poly.items():
            for key, weight in self._span.echelon.solved.get(monomial, {monomial: fmpq(1)}).items():
                if isinstance(key, tuple):
                    add_multiple(forms.setdefault(key, {}), weight, form)
        return list(forms.values())

    def absorb(self, poly: fmpq_mpoly) -> dict[Entry, fmpq]:
        """Changes to Gram entries that add this polynomial, as far as it lies in the span."""
        combination = self._span.echelon.reduce(dict(terms_of(poly).items()))
        changes = (
            (self._span.entries[key], value) for key, value in combination.items() if isinstance(key, int)
        )
        return {entry: value for entry, value in changes if entry}

    def _products(self) -> Iterator[tuple[Entry, Terms]]:
        for number, group in enumerate(self.groups):
            pairs = combinations_with_replacement(range(len(group.basis)), 2)
            squares = {str(square := group.basis[a] * group.basis[b]): (a, b, square) for a, b in pairs}
            for block, multiplier in enumerate(group.multipliers):
                weight = self.space.nominal(self.space.product(multiplier))
                for a, b, square in squares.values():
                    yield (number, block, a, b), terms_of(weight * square * (1 if a == b else 2))

    @cached_property
    def _span(self) -> _Span:
        echelon: Echelon[Monomial | int] = Echelon()
        entries: list[Entry | None] = []

        def add(entry: Entry | None, terms: Terms) -> None:
            if echelon.add(dict([*terms.items(), (len(entries), fmpq(-1))]), _highest_monomial) is None:
                entries.append(entry)

        products = sorted(self._products(), key=lambda product: len(product[1]))
        reached = len({monomial for _, terms in products for monomial in terms})
        for entry, terms in products:
            if len(entries) < reached:
                add(entry, terms)
        members = [
            {pivot: fmpq(1)}
            | {key: -value for key, value in echelon.solved[pivot].items() if isinstance(key, tuple)}
            for pivot in sorted((key for key in echelon.solved if isinstance(key, tuple)), key=sum)
        ]
        for terms in self.multiples.values():
            add(None, terms)
        return _Span(echelon, entries, members)


def _highest_monomial(row: dict[Monomial | int, fmpq]) -> Monomial | None:
    return max((key for key in row if isinstance(key, tuple)), key=sum, default=None)
