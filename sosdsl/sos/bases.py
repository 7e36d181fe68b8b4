"""Which multipliers a certificate may use, and which polynomials may be squared beside each."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress, product

import numpy as np
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.echelon import Echelon
from sosdsl.algebra.monomials import Monomial, monomials
from sosdsl.algebra.ring import exponents_of, remainder, terms_of
from sosdsl.clauses.space import Space
from sosdsl.sos.implied import implied_bounds
from sosdsl.sos.loci import Locus

_MOST_LONG_PRODUCTS = 250  # of one length


@dataclass(frozen=True)
class Slot:
    """A Gram block to be: `weight`, the product of the constraints in `multiplier`, times squares."""

    multiplier: tuple[int, ...]
    weight: fmpq_mpoly
    basis: tuple[Monomial, ...]


def space_monomials(space: Space, degree: int, direction_degree: int) -> tuple[Monomial, ...]:
    """Up to `degree` in the positions, and of exactly `direction_degree` in any directions."""
    aims = monomials(space.directions, direction_degree, direction_degree) if space.directions else [()]
    errors = (0,) * (len(space.box) - space.free)
    return tuple((*place, *aim, *errors) for place in monomials(space.positions, degree) for aim in aims)


def ideal_members(space: Space, degree: int) -> dict[Monomial, fmpq_mpoly]:
    """Each monomial that the set's equalities reduce, less what they reduce it to.

    These span the multiples of the equalities that the checker's division removes, up to this degree.
    """
    equalities = [h for h in map(space.nominal, space.zero) if h]
    powers = {m: space.ring.term(1, m) for m in _reducible(space_monomials(space, degree, 2), equalities)}
    return {monomial: power - remainder(power, equalities) for monomial, power in powers.items()}


def _reducible(candidates: Sequence[Monomial], equalities: Sequence[fmpq_mpoly]) -> list[Monomial]:
    if not equalities:
        return []
    leading = np.array([list(map(int, h.monomial(0))) for h in equalities])
    divisors = np.all(np.array(candidates)[:, None] >= leading, axis=2).sum(axis=1)
    return list(compress(candidates, divisors))


def full_slots(space: Space, degree: int, long_products: bool) -> list[Slot]:
    """Each constraint, and each pair of linear ones: without pairs xy >= 0 has no certificate on [0, 1]².

    Nor has xyz >= 0 without `long_products`, which are many.
    """
    needed = sorted(set(range(len(space.nonnegative))) - implied_bounds(space))
    needed = [index for index in needed if not space.nominal(space.nonnegative[index]).is_constant()]
    linear = [index for index in needed if space.nominal(space.nonnegative[index]).total_degree() == 1]
    singles = [(index,) for index in needed]
    products: list[tuple[int, ...]] = list(combinations(linear, 2)) if degree > 1 else []
    if long_products:
        products += _long_products([space.nonnegative[index] for index in linear], linear, degree)
    if space.coarse:
        bounds = [index for index in linear if sum(space.nonnegative[index].degrees()) == 1]
        products += product(bounds, [index for index in needed if index >= len(space.coarse.nonnegative)])
    bases: dict[int, tuple[Monomial, ...]] = {}
    slots = []
    for multiplier in [(), *singles, *products]:
        weight = space.nominal(space.product(multiplier))
        half = (degree - int(weight.total_degree())) // 2
        if half < 0 or not remainder(weight, space.zero):
            continue
        if half not in bases:
            # A monomial that an equality reduces adds nothing but a direction in which Q can grow for ever.
            everything = space_monomials(space, half, 1)
            reducible = set(_reducible(everything, space.zero))
            bases[half] = tuple(m for m in everything if m not in reducible)
        slots.append(Slot(multiplier, weight, bases[half]))
    return slots


def _long_products(faces: list[fmpq_mpoly], numbers: list[int], degree: int) -> list[tuple[int, ...]]:
    """Of three faces or more, no two of them opposed, for as many lengths as stay few."""
    found: list[tuple[int, ...]] = []
    for length in range(3, degree + 1):
        if math.comb(len(faces), length) > _MOST_LONG_PRODUCTS:
            break
        for chosen in combinations(range(len(faces)), length):
            if not any(_are_opposed(faces[a], faces[b]) for a, b in combinations(chosen, 2)):
                found.append(tuple(numbers[place] for place in chosen))
    return found


def without_redundant(slots: list[Slot], degree: int) -> list[Slot]:
    """At even degree, with bounds a and 1 − a, pairs cover a linear g: g = g·a + g·(1 − a)."""
    linear = [slot.weight for slot in slots if slot.weight.total_degree() == 1]
    if degree % 2 or not any(_are_opposed(a, b) for a, b in combinations(linear, 2)):
        return slots
    return [slot for slot in slots if slot.weight.total_degree() != 1]


def _are_opposed(a: fmpq_mpoly, b: fmpq_mpoly) -> bool:
    total = a / abs(a.leading_coefficient()) + b / abs(b.leading_coefficient())
    return total.is_constant() and total.leading_coefficient() > 0


def split_by_sign_symmetry(slots: list[Slot], space: Space, support: Collection[Monomial]) -> list[Slot]:
    """If flipping some signs keeps the polynomial and its set, the Gram blocks fall apart by parity."""
    mirrored = [g for g in space.nonnegative if g.total_degree() == 1 and sum(g.degrees()) == 1]
    mirrored = [g for g in mirrored if 2 * g[(0,) * len(space.box)] - g in mirrored]
    others = [g for g in (*space.nonnegative, *space.zero) if g not in mirrored]
    spanning: list[int] = []

    def parity_class(monomial: Monomial) -> int:
        """The monomial's odd exponents as bits, modulo those of the monomials that no flip may change."""
        bits = sum((power % 2) << axis for axis, power in enumerate(monomial))
        for row in spanning:
            bits = min(bits, bits ^ row)
        return bits

    for monomial in [*support, *(m for g in others for m in terms_of(g))]:
        if bits := parity_class(monomial):
            spanning.append(bits)
        if len(spanning) == space.free - bool(space.directions):
            return slots
    split = []
    for slot in slots:
        if not any(map(parity_class, terms_of(slot.weight))):
            classes = list(map(parity_class, slot.basis))
            for chosen in dict.fromkeys(classes):
                basis = tuple(m for m, kind in zip(slot.basis, classes, strict=True) if kind == chosen)
                split.append(replace(slot, basis=basis))
    return split


def prune_by_support(slots: list[Slot], present: Sequence[Monomial]) -> list[Slot]:
    """Newton-polytope reduction, with multipliers.

    If a monomial is not `present`, and only diagonal Gram entries of one sign give it, they are zero.
    """
    if not slots:
        return slots
    # Monomials are hashed linearly, so that the hash of a product is the sum of the hashes.
    hasher = np.random.default_rng(0).integers(2**50, size=len(present[0]))
    allowed = np.array(present, dtype=np.int64) @ hasher
    owners = np.repeat(np.arange(len(slots)), [len(slot.basis) for slot in slots])
    bases = np.array([m for slot in slots for m in slot.basis], dtype=np.int64) @ hasher
    first, second, codes, signs = [], [], [], []
    for place, slot in enumerate(slots):
        members = np.flatnonzero(owners == place)
        left, right = np.repeat(members, len(members)), np.tile(members, len(members))
        for term, value in zip(exponents_of(slot.weight) @ hasher, slot.weight.coeffs(), strict=True):
            first.append(left)
            second.append(right)
            codes.append(bases[left] + bases[right] + term)
            signs.append((left == right) * (1 if value > 0 else -1))
    a, b, sign = map(np.concatenate, (first, second, signs))
    distinct, code = np.unique(np.concatenate(codes), return_inverse=True)
    is_present = np.isin(distinct, allowed)
    kept = np.ones(len(bases), dtype=bool)
    while True:
        live = kept[a] & kept[b]
        plus, minus = (
            np.bincount(code[live & side], minlength=len(distinct)) > 0 for side in (sign >= 0, sign <= 0)
        )
        forced = live & ~(is_present | (plus & minus))[code]
        if not forced.any():
            break
        kept[a[forced]] = False
    survivors = iter(kept.tolist())
    pruned = [replace(slot, basis=tuple(m for m in slot.basis if next(survivors))) for slot in slots]
    return [slot for slot in pruned if slot.basis]


def vanishing_on(basis: Sequence[fmpq_mpoly], loci: Sequence[Locus]) -> list[fmpq_mpoly]:
    """A basis for the combinations that are zero on all the loci."""
    echelon: Echelon[int] = Echelon()
    for locus in loci:
        rows: dict[Monomial, dict[int, fmpq]] = {}
        for place, poly in enumerate(basis):
            for monomial, value in terms_of(poly.compose(*locus.image)).items():
                rows.setdefault(monomial, {})[place] = value
        for row in rows.values():
            echelon.add(row, lambda reduced: min(reduced, default=None))
    return [
        sum((row[place] * basis[pivot] for pivot, row in echelon.solved.items() if place in row), poly)
        for place, poly in enumerate(basis)
        if place not in echelon.solved
    ]
