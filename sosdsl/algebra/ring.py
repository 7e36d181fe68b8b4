"""Exact expansion of lifted expressions, in FLINT.

Σ cⱼ·pⱼ(ξ) is held as the one polynomial Σ tagʲ⁺¹·pⱼ(ξ). Sums, derivatives, substitutions and products with
known polynomials are then FLINT's own operations, however many unknowns there are.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.linearity import NotAffine
from sosdsl.algebra.monomials import Monomial, vandermonde
from sosdsl.algebra.numbers import to_flint
from sosdsl.algebra.scaling import Axis
from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Error
from sosdsl.language.unknown import Unknown

# A linear form in the unknowns: index in c -> coefficient, with the constant term under ONE.
type Form = dict[int, fmpq]
ONE = -1
# A polynomial whose coefficients are such forms.
type FormPoly = dict[Monomial, Form]

type Terms = dict[Monomial, fmpq]

_ZERO = fmpq(0)
MOST_TERMS = 2_000_000


@lru_cache(maxsize=64)
def context(variables: int) -> fmpq_mpoly_ctx:
    return fmpq_mpoly_ctx.get(("v", variables), "degrevlex")


def exponents_of(poly: fmpq_mpoly) -> Indices:
    flat = np.fromiter(chain.from_iterable(poly.monoms()), dtype=np.intp)
    return flat.reshape(len(poly), poly.context().nvars())


def terms_of(poly: fmpq_mpoly) -> Terms:
    return {tuple(map(int, m)): value for m, value in zip(poly.monoms(), poly.coeffs(), strict=True)}


def float_values(polys: Sequence[Terms], points: Floats) -> Floats:
    """The value of each polynomial (columns) at each point (rows)."""
    places = {monomial: place for place, monomial in enumerate({m: None for poly in polys for m in poly})}
    powers = vandermonde(points, places)
    if len(places) == len(polys) and all(list(poly.values()) == [1] for poly in polys):
        return powers
    coefficients = np.zeros((len(places), len(polys)))
    for column, poly in enumerate(polys):
        for monomial, value in poly.items():
            coefficients[places[monomial], column] = float(value)
    return powers @ coefficients


def value_of(form: Form, unknowns: Sequence[fmpq]) -> fmpq:
    total = form.get(ONE, _ZERO)
    for j, weight in form.items():
        if j != ONE:
            total += weight * unknowns[j]
    return total


def with_values(poly: FormPoly, unknowns: Sequence[fmpq], ring: fmpq_mpoly_ctx) -> fmpq_mpoly:
    return ring.from_dict({monomial: value_of(form, unknowns) for monomial, form in poly.items()})


def form_poly(tagged: fmpq_mpoly, kept: Sequence[int]) -> FormPoly:
    """Untags a polynomial, in which only the variables `kept` occur."""
    exponents = exponents_of(tagged)
    poly: FormPoly = {}
    rows = zip(exponents[:, kept].tolist(), (exponents[:, -1] - 1).tolist(), tagged.coeffs(), strict=True)
    for monomial, unknown, coefficient in rows:
        poly.setdefault(tuple(monomial), {})[unknown] = coefficient
    return poly


def remainder(poly: fmpq_mpoly, divisors: Sequence[fmpq_mpoly]) -> fmpq_mpoly:
    """What division by the divisors leaves. It equals `poly` wherever they all are zero."""
    while True:
        before = poly
        for divisor in divisors:
            poly = divmod(poly, divisor)[1]
        if poly == before:
            return poly


@lru_cache(maxsize=256)
def _template(start: int, variables: int, exponents: tuple[Monomial, ...]) -> fmpq_mpoly:
    terms = {(*monomial, start + j + 1): 1 for j, monomial in enumerate(exponents)}
    return context(variables + 1).from_dict(terms)


class Ring:
    """Polynomials in `symbols` and the tag. Those with one of the `axes` are scaled by it."""

    def __init__(self, layout: Layout, symbols: Sequence[sp.Symbol], axes: Mapping[sp.Symbol, Axis]) -> None:
        self._layout = layout
        self._context = context(len(symbols) + 1)
        *self._generators, self._tag = self._context.gens()
        self._known: dict[sp.Expr, fmpq_mpoly] = {}
        self._arguments: dict[tuple[sp.Symbol, sp.Expr], fmpq_mpoly] = {}
        for symbol, generator in zip(symbols, self._generators, strict=True):
            axis = axes.get(symbol)
            self._known[symbol] = (
                to_flint(axis.centre) + to_flint(axis.scale) * generator if axis else generator
            )

    def expand(self, expression: sp.Expr) -> fmpq_mpoly:
        if expression not in self._known:
            self._known[expression] = self._expand(expression)
        return self._known[expression]

    def _expand(self, expression: sp.Expr) -> fmpq_mpoly:
        if expression.is_Rational:
            return self._context.constant(to_flint(expression))
        if expression.is_Symbol:
            return self._tag ** (self._layout.params[expression] + 1)
        if isinstance(expression, Unknown):
            return self._unknown(expression)
        if expression.is_Add:
            return sum(map(self.expand, expression.args), self._context.constant(0))
        factors = expression.args if expression.is_Mul else [expression.base] * int(expression.exp)
        product = self.expand(factors[0])
        for factor in factors[1:]:
            product = self._multiply(product, self.expand(factor))
        return product

    def _multiply(self, left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        if left.degrees()[-1] > 0 and right.degrees()[-1] > 0:
            raise NotAffine("two unknowns are multiplied")
        if len(left) * len(right) > MOST_TERMS:
            raise Error(f"this expands to more than {MOST_TERMS:,} terms; lower its powers")
        return left * right

    def _unknown(self, node: Unknown) -> fmpq_mpoly:
        poly = self._layout.polys[node.index]
        template = _template(poly.start, len(poly.variables), poly.exponents)
        for position, (variable, order) in enumerate(zip(poly.variables, node.orders, strict=True)):
            for _ in range(order):
                template = template.derivative(position) / to_flint(self._layout.scaling.axes[variable].scale)
        arguments = [self._argument(*pair) for pair in zip(poly.variables, node.arguments, strict=True)]
        if arguments == self._generators:
            return template
        degree, widest = sum(poly.exponents[-1]), max([1, *map(len, arguments)])
        if len(template) * math.comb(degree + widest - 1, degree) > MOST_TERMS:
            raise Error(f"this expands to more than {MOST_TERMS:,} terms; lower the degree")
        return template.compose(*arguments, self._tag, ctx=self._context)

    def _argument(self, variable: sp.Symbol, value: sp.Expr) -> fmpq_mpoly:
        """The variable's ξ where the variable has this value."""
        if (variable, value) not in self._arguments:
            axis = self._layout.scaling.axes[variable]
            scaled = (self.expand(value) - to_flint(axis.centre)) / to_flint(axis.scale)
            if scaled.degrees()[-1] > 0:
                raise NotAffine("an unknown polynomial is applied to unknowns")
            self._arguments[variable, value] = scaled
        return self._arguments[variable, value]
