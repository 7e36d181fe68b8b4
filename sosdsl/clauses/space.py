"""A condition's set, described by polynomials in the condition's own scaled variables."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from sosdsl.algebra.intervals import cut_off
from sosdsl.algebra.numbers import to_flint, to_sympy
from sosdsl.algebra.ring import context, terms_of
from sosdsl.arrays import Floats

type Range = tuple[fmpq | None, fmpq | None]  # None is infinite
_MOST_INTERSECTIONS = 100  # Bézout's bound, the product of the degrees


@dataclass(frozen=True)
class Coordinate:
    """A variable of a condition: (meaning − centre)/scale."""

    meaning: sp.Expr
    centre: sp.Rational
    scale: sp.Rational


@dataclass(frozen=True, eq=False)
class Space:
    """The variables are: `positions` states, inputs and atoms; `directions`; the errors of irrationals."""

    positions: int
    directions: int
    box: tuple[Range, ...]  # encloses the set, in every variable
    nonnegative: tuple[fmpq_mpoly, ...]  # certificates name their multipliers by place in this
    zero: tuple[fmpq_mpoly, ...]
    coarse: Space | None = None  # the space that this one adds close bounds on its atoms to
    _products: dict[tuple[int, ...], fmpq_mpoly] = field(default_factory=dict, repr=False)

    @property
    def ring(self) -> fmpq_mpoly_ctx:
        return context(len(self.box))

    @property
    def free(self) -> int:
        """How many variables a certificate is written in."""
        return self.positions + self.directions

    @cached_property
    def is_bounded(self) -> bool:
        return all(low is not None and high is not None for low, high in self.box)

    @cached_property
    def window(self) -> tuple[tuple[fmpq, fmpq], ...]:
        """The box, cut off at the working range where it is infinite."""
        return tuple(cut_off(low, high, fmpq(-1), fmpq(1)) for low, high in self.box)

    @cached_property
    def float_window(self) -> Floats:
        """The low ends, then the high ones."""
        return np.array([[float(end) for end in ends] for ends in self.window]).reshape(-1, 2).T

    def nominal(self, poly: fmpq_mpoly) -> fmpq_mpoly:
        """With each irrational constant at its rational approximation."""
        errors = range(self.free, len(self.box))
        return poly.subs(dict.fromkeys(errors, 0)) if errors else poly

    @cached_property
    def is_curved(self) -> bool:
        return bool(self.zero) or any(self.nominal(g).total_degree() > 1 for g in self.nonnegative)

    @cached_property
    def constraint_degree(self) -> int:
        """The highest degree of a constraint that is no bound on one variable; 0 if there is none."""
        others = [g for g in (*self.nonnegative, *self.zero) if sum(g.degrees()) > 1]
        return max((int(self.nominal(g).total_degree()) for g in others), default=0)

    def product(self, multiplier: tuple[int, ...]) -> fmpq_mpoly:
        if multiplier not in self._products:
            factors = (self.nonnegative[index] for index in multiplier)
            self._products[multiplier] = math.prod(factors, start=self.ring.constant(1))
        return self._products[multiplier]

    def divide(self, poly: fmpq_mpoly) -> tuple[fmpq_mpoly, tuple[int, ...]]:
        """Takes out each constraint that is a factor, and gives their numbers."""
        divisors = []
        for number, g in enumerate(self.nonnegative):
            while poly and not g.is_constant() and not (division := divmod(poly, g))[1]:
                poly = division[0]
                divisors.append(number)
        return poly, tuple(divisors)


def normalised(poly: fmpq_mpoly) -> fmpq_mpoly:
    return poly / max(map(abs, poly.coeffs()))


def groebner(equalities: list[fmpq_mpoly]) -> list[fmpq_mpoly]:
    """Generators of the same ideal, by which division leaves nothing of any of its members.

    Where that could take very long they are left as they are: division is then sound, but may leave more.
    """
    leading = [{axis for axis, power in enumerate(h.monomial(0)) if power} for h in equalities]
    entangled = any(first & second for first, second in combinations(leading, 2))
    if not entangled or math.prod(int(h.total_degree()) for h in equalities) > _MOST_INTERSECTIONS:
        return equalities
    ring = equalities[0].context()
    symbols = sp.symbols(f"v:{ring.nvars()}")
    polys = [
        sp.Poly({m: to_sympy(c) for m, c in terms_of(h).items()}, *symbols, domain="QQ") for h in equalities
    ]
    basis = sp.groebner(polys, *symbols, order="grevlex").polys
    return [ring.from_dict({m: to_flint(c) for m, c in poly.terms()}) for poly in basis]
