"""Where each unknown number stands in the vector c: the params, then the coefficients of each poly."""

import math
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from sosdsl.algebra.linearity import nonlinear_params
from sosdsl.algebra.monomials import Monomial, monomials
from sosdsl.algebra.scaling import Scaling
from sosdsl.language import limits
from sosdsl.language.model import Model, Poly

MOST_POLY_TERMS = 2_000  # learning takes their cube in time: minutes at this many


@dataclass(frozen=True)
class PolyLayout:
    """The poly is Σ c[start + j]·ξ^exponents[j], where ξ are the scaled `variables`."""

    start: int
    variables: tuple[sp.Symbol, ...]
    exponents: tuple[Monomial, ...]

    @property
    def stop(self) -> int:
        return self.start + len(self.exponents)


@dataclass(frozen=True, eq=False)
class Layout:
    model: Model
    scaling: Scaling
    degree: int  # of each poly whose degree is `auto`

    def highest(self, poly: Poly) -> int:
        return max(self.degree, poly.lowest) if poly.highest is None else poly.highest

    def is_shifted(self, poly: Poly) -> bool:
        return any(self.scaling.axes[variable].centre != 0 for variable in poly.variables)

    @cached_property
    def polys(self) -> tuple[PolyLayout, ...]:
        laid_out, start = [], len(self.params)
        for poly in self.model.polys:
            variables, highest = len(poly.variables), self.highest(poly)
            terms = math.comb(variables + highest, variables)
            limits.require(
                start + terms - len(self.params),
                limits.COEFFICIENTS,
                "too many unknown coefficients",
                poly.span,
            )
            what = f"a poly of degree {highest} in {variables} variables has too many terms ({terms:,})"
            limits.require(terms, MOST_POLY_TERMS, what, poly.span)
            # About a shifted centre the user's low terms are no set of monomials; conditions remove them.
            lowest = 0 if self.is_shifted(poly) else poly.lowest
            laid_out.append(PolyLayout(start, poly.variables, monomials(variables, highest, lowest)))
            start = laid_out[-1].stop
        return tuple(laid_out)

    @cached_property
    def params(self) -> dict[sp.Symbol, int]:
        return {param.symbol: index for index, param in enumerate(self.model.params)}

    @property
    def count(self) -> int:
        return self.polys[-1].stop if self.polys else len(self.params)

    @cached_property
    def nonlinear(self) -> tuple[int, ...]:
        """The params that enter the equations nonlinearly."""
        return tuple(sorted(self.params[p] for p in nonlinear_params(self.model.equations, self.params)))
