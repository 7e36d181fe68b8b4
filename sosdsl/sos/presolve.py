"""Exact simplification of the inequalities, until no more equalities follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import fmpq_mpoly

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.monomials import Monomial
from sosdsl.algebra.numbers import to_flint
from sosdsl.algebra.ring import FormPoly, context, form_poly, terms_of, with_values
from sosdsl.algebra.scaling import named_points
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.lower import lower
from sosdsl.clauses.space import Coordinate, Space
from sosdsl.deadline import Deadline
from sosdsl.errors import Error
from sosdsl.solve.program import Affine
from sosdsl.sos import bases
from sosdsl.sos.cone import Cone, Group
from sosdsl.sos.degree import is_complete, least_degree, points_needed, usable_degree
from sosdsl.sos.loci import Loci, Locus, Pattern
from sosdsl.sos.size import refuse_if_too_large
from sosdsl.sos.subspace import Subspace

# Below this many points, splitting by sign symmetry saves less than its multipliers lose.
_WORTH_SPLITTING = 60

# Bases found numerically to be all that a block can use, by condition, divisors and multiplier.
type Faces = Mapping[tuple[int, tuple[int, ...], tuple[int, ...]], tuple[fmpq_mpoly, ...]]


@dataclass(frozen=True, eq=False)
class Inequality:
    """Condition `index` is `poly` times the constraints `divisors`."""

    index: int
    condition: Condition
    divisors: tuple[int, ...]
    poly: FormPoly
    coefficients: Affine  # of `poly`, over z
    zeros: tuple[Locus, ...]  # where `poly` is zero whatever the unknowns are

    @cached_property
    def degree(self) -> int:
        return max(sum(monomial[: self.condition.space.positions]) for monomial in self.poly)

    @property
    def is_complete(self) -> bool:
        return is_complete(self.condition.space, self.degree)


@dataclass(frozen=True, eq=False)
class Presolved:
    subspace: Subspace
    cones: dict[Inequality, Cone]
    raised: int  # by how much the degrees exceed the least
    faces: Faces


def nominal_poly(condition: Condition) -> FormPoly:
    """With each irrational constant at its rational approximation."""
    free = condition.space.free
    if free == len(condition.space.box):
        return condition.poly
    return {monomial: form for monomial, form in condition.poly.items() if not any(monomial[free:])}


class Presolver:
    def __init__(self, layout: Layout, conditions: dict[int, Condition], deadline: Deadline) -> None:
        self._layout = layout
        self._conditions = conditions
        self._deadline = deadline
        self._draws = np.random.default_rng(0).integers(2**40, 2**41, layout.count)
        self._generic = self._draws.tolist()
        self._inequalities: dict[Subspace, list[Inequality]] = {}
        self._degrees: dict[tuple[Subspace, int], dict[Inequality, int]] = {}
        self._loci: dict[object, Loci] = {}
        self._loci_by_coordinates: dict[object, Loci] = {}
        self._slots: dict[object, tuple[list[bases.Slot], bool]] = {}
        self._cones: dict[object, Cone] = {}
        self._anchors: dict[Coordinate, Pattern] = {}
        self._generic_z = self._draws / 2**40

    def run(self, subspace: Subspace, raised: int, faces: Faces) -> Presolved | None:
        """None if no unknowns have certificates of this degree."""
        while True:
            degrees = self.degrees(subspace, raised)
            cones = {item: self._cone(item, degree, faces) for item, degree in degrees.items()}
            smaller = subspace.restricted(
                form for item, cone in cones.items() for form in cone.unreachable(item.poly)
            )
            if smaller is None:
                return None
            if smaller.rank == subspace.rank:
                return Presolved(
                    subspace, {item: cone for item, cone in cones.items() if cone.groups}, raised, faces
                )
            subspace = smaller

    def inequalities(self, subspace: Subspace) -> list[Inequality]:
        """Those that the equalities leave anything of."""
        if subspace not in self._inequalities:
            polys = {index: subspace.reduce(nominal_poly(c)) for index, c in self._conditions.items()}
            self._inequalities[subspace] = [
                self._inequality(index, poly, subspace) for index, poly in polys.items() if poly
            ]
        return self._inequalities[subspace]

    def degrees(self, subspace: Subspace, raised: int) -> dict[Inequality, int]:
        """Of each certificate. Raises if they would not fit in memory."""
        if (subspace, raised) not in self._degrees:
            degrees = {item: self.degree_of(item, raised) for item in self.inequalities(subspace)}
            refuse_if_too_large(self._layout, [(item.condition, degree) for item, degree in degrees.items()])
            self._degrees[subspace, raised] = degrees
        return self._degrees[subspace, raised]

    def degree_of(self, item: Inequality, raised: int) -> int:
        space, fixed = item.condition.space, self._layout.model.certificate_degree
        least = least_degree(space, item.degree)
        if fixed is None:
            return least if item.is_complete else usable_degree(space, least + raised)
        divided = int(space.product(item.divisors).total_degree())
        if fixed < item.degree + divided:
            raise Error(
                f"`certificate degree {fixed}` is too low for this clause of degree {item.degree + divided}",
                lower(self._layout).claims[item.condition.claim].span,
            )
        return max(least, usable_degree(space, fixed - divided)) if space.positions else 0

    def loci(self, condition: Condition) -> Loci:
        space = condition.space.coarse or condition.space  # a thin set would hold no trial point
        key = (space, condition.coordinates[: space.positions])
        if key not in self._loci_by_coordinates:
            columns = list(map(self._anchor_values, key[1]))
            # Faces of one shape share their loci, though their variables differ.
            if (shape := (space, str(columns))) not in self._loci:
                self._loci[shape] = Loci(space, list(zip(*columns, strict=True)))
            self._loci_by_coordinates[key] = self._loci[shape]
        return self._loci_by_coordinates[key]

    def _anchor_values(self, coordinate: Coordinate) -> Pattern:
        """The coordinate at the origin and at each point that a clause names, where that is rational."""
        if coordinate not in self._anchors:
            model = self._layout.model
            origin = {variable.symbol: sp.S.Zero for variable in model.variables}
            points = [origin | dict(zip(origin, point, strict=False)) for point in [(), *named_points(model)]]
            values = [
                (coordinate.meaning.xreplace(point) - coordinate.centre) / coordinate.scale
                for point in points
            ]
            self._anchors[coordinate] = tuple(
                to_flint(value) if value.is_Rational else None for value in values
            )
        return self._anchors[coordinate]

    def _inequality(
        self, index: int, poly: FormPoly, subspace: Subspace, divisors: tuple[int, ...] = ()
    ) -> Inequality:
        """What holds at random unknowns holds for all. Floats look; exact numbers confirm."""
        condition = self._conditions[index]
        space, coefficients = condition.space, subspace.as_affine(list(poly.values()))
        if not any(map(any, poly)):
            return Inequality(index, condition, divisors, poly, coefficients, ())
        loci, values = self.loci(condition), coefficients.at(self._generic_z)
        powers = loci.powers(tuple(poly))
        suspects = abs(powers @ values) <= 1e-12 * (abs(powers) @ abs(values))
        # A curved factor has no zero among the loci, but it puts each unknown into several terms.
        is_product = space.is_curved and (coefficients.matrix[:, :8] != 0).sum(axis=0).min(initial=2) > 1
        if not (suspects.any() or is_product):
            return Inequality(index, condition, divisors, poly, coefficients, ())
        exact = with_values(poly, self._generic, space.ring)
        # A constraint that is a factor is divided out: x·p >= 0 on {x >= 0} is p >= 0.
        if factors := space.divide(exact)[1]:
            return self._inequality(index, _quotient(poly, space.product(factors)), subspace, factors)
        zeros = tuple(locus for locus in loci.among(suspects) if exact.compose(*locus.image).is_zero())
        return Inequality(index, condition, divisors, poly, coefficients, zeros)

    def _cone(self, item: Inequality, degree: int, faces: Faces) -> Cone:
        self._deadline.check()
        space, zeros = item.condition.space, item.zeros
        # On a bounded set pairs come close, so longer products wait until the degree has to rise.
        long_products = not space.is_bounded or degree > least_degree(space, item.degree)
        shape = (space, degree, long_products, frozenset(item.poly))
        if shape not in self._slots:
            self._slots[shape] = _slots(space, degree, long_products, list(item.poly))
        slots, is_full = self._slots[shape]
        given = {key[2]: basis for key, basis in faces.items() if key[:2] == (item.index, item.divisors)}
        if is_full and not zeros and not given:
            key: object = (space, degree, long_products)
        else:
            key, is_full = (shape, tuple(locus.key for locus in zeros), str(given)), False
        if key not in self._cones:
            self._cones[key] = Cone(space, degree, _groups(space, slots, zeros, given), is_full)
        return self._cones[key]


def _quotient(poly: FormPoly, divisor: fmpq_mpoly) -> FormPoly:
    variables = divisor.context().nvars()
    ring = context(variables + 1)
    tagged = ring.from_dict({(*m, j + 1): weight for m, form in poly.items() for j, weight in form.items()})
    widened = ring.from_dict({(*m, 0): weight for m, weight in terms_of(divisor).items()})
    return form_poly(divmod(tagged, widened)[0], range(variables))


def _slots(
    space: Space, degree: int, long_products: bool, support: list[Monomial]
) -> tuple[list[bases.Slot], bool]:
    """The blocks for a polynomial with these monomials, and whether they are all that the degree allows."""
    full = slots = bases.full_slots(space, degree, long_products)
    if degree % 2 == 0 and points_needed(space, degree) > _WORTH_SPLITTING:
        slots = bases.split_by_sign_symmetry(full, space, support)
    if slots is full:
        full = slots = bases.without_redundant(full, degree)
    if not (space.is_bounded and (0,) * len(space.box) in support):
        multiples = bases.ideal_members(space, degree).values()
        slots = bases.prune_by_support(slots, support + [m for poly in multiples for m in terms_of(poly)])
    return slots, space.is_bounded and not space.directions and slots == full


def _groups(
    space: Space,
    slots: list[bases.Slot],
    zeros: Sequence[Locus],
    given: dict[tuple[int, ...], tuple[fmpq_mpoly, ...]],
) -> tuple[Group, ...]:
    reduced: dict[object, list[fmpq_mpoly]] = {}
    multipliers: dict[object, list[tuple[int, ...]]] = {}
    for slot in slots:
        # Where the multiplier itself is zero, the square need not be.
        binding = tuple(locus for locus in zeros if slot.weight(*locus.point) != 0)
        key: object = (slot.multiplier if slot.multiplier in given else slot.basis, binding)
        if key not in reduced:
            basis = (
                given[slot.multiplier]
                if slot.multiplier in given
                else [space.ring.term(1, m) for m in slot.basis]
            )
            reduced[key], multipliers[key] = bases.vanishing_on(basis, binding), []
        if slot.multiplier not in multipliers[key]:
            multipliers[key].append(slot.multiplier)
    merged: dict[str, Group] = {}
    for key, basis in reduced.items():
        if basis:
            earlier = merged[name].multipliers if (name := str(basis)) in merged else ()
            merged[name] = Group(tuple(basis), (*earlier, *multipliers[key]))
    return tuple(merged.values())
