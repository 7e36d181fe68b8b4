"""The fitted functions as SymPy expressions in the user's units."""

from collections.abc import Sequence
from functools import cache, cmp_to_key

import sympy as sp
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.field import expand_all
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.numbers import decimal, to_flint, to_sympy
from sosdsl.algebra.ring import context, form_poly, terms_of, with_values
from sosdsl.algebra.scaling import named_points
from sosdsl.clauses.kinds import potential_slopes
from sosdsl.fit.potential import integrate_slopes
from sosdsl.language.model import Gradient, Hamiltonian, Variable
from sosdsl.language.unknown import Unknown

_SYMPY_ORDER = cmp_to_key(sp.Basic.compare)


class Expressions:
    """Polynomials are written in x − centre, which is x itself unless the range is far from 0."""

    def __init__(self, layout: Layout, coefficients: Sequence[fmpq]) -> None:
        self._layout, self._coefficients = layout, coefficients
        self._params = {symbol: to_sympy(coefficients[index]) for symbol, index in layout.params.items()}

    def as_written(self, expression: sp.Expr) -> sp.Expr:
        """The expression with floats in place of its unknowns."""
        polys = {node: _to_sympy(*self._expanded(node)) for node in expression.atoms(Unknown)}
        return expression.xreplace(polys | {symbol: _float(value) for symbol, value in self._params.items()})

    def for_floats(self, state: Variable, rate: sp.Expr) -> sp.Expr:
        """The rate in a form whose exact zeros, at the origin and on faces, are zeros in floats too."""
        if not rate.has(Unknown):
            return rate.xreplace(self._params)
        poly, bases = self._expanded(rate)
        model = self._layout.model
        position, axis = model.states.index(state), self._layout.scaling.axes[state.symbol]
        value = to_flint(axis.centre) + to_flint(axis.scale) * poly.context().gen(position)
        roots = [sp.S.Zero, state.low, state.high, *(point[position] for point in named_points(model))]
        factors = []
        for root in dict.fromkeys(root for root in roots if root.is_Rational and root != axis.centre):
            quotient, left = divmod(poly, value - to_flint(root))
            if poly and not left:
                poly = quotient
                factors.append(state.symbol - root)
        return sp.Mul(*factors, _to_sympy(poly, bases), evaluate=False)

    def potential(self, statement: Gradient | Hamiltonian) -> sp.Expr:
        """Up to a constant. It is integrated in exact numbers, so that terms cancel as they should."""
        model, axes = self._layout.model, self._layout.scaling.axes
        offsets = {symbol: sp.Dummy() for symbol in axes}
        shift = {symbol: offset + axes[symbol].centre for symbol, offset in offsets.items()}
        rates, slopes = dict(zip(model.state_symbols, model.equations, strict=True)), {}
        for symbol, slope in potential_slopes(statement, rates).items():
            poly, bases = self._expanded(slope)
            slopes[offsets[symbol]] = _to_sympy(poly, [(b.xreplace(shift), s) for b, s in bases], exact=True)
        start = {offsets[x]: to_sympy(decimal(axis.high, 12)) - axis.centre for x, axis in axes.items()}
        terms = (term.as_coeff_Mul() for term in sp.Add.make_args(integrate_slopes(slopes, start)))
        rounded = sp.Add(*[_float(coefficient) * rest for coefficient, rest in terms])
        return rounded.xreplace({offset: symbol - axes[symbol].centre for symbol, offset in offsets.items()})

    def _expanded(self, expression: sp.Expr) -> tuple[fmpq_mpoly, list[tuple[sp.Expr, fmpq]]]:
        """An exact polynomial, and each of its variables as a base and the scale that divides it."""
        (tagged,), atoms = expand_all(self._layout, [expression.xreplace(self._params)], ())
        bases = [
            (symbol - axis.centre, to_flint(axis.scale)) for symbol, axis in self._layout.scaling.axes.items()
        ]
        bases += [(atom.meaning.doit(), to_flint(atom.scale)) for atom in atoms]
        nominal = form_poly(tagged, range(len(bases)))
        return with_values(nominal, self._coefficients, context(len(bases))), bases


def _to_sympy(poly: fmpq_mpoly, bases: list[tuple[sp.Expr, fmpq]], exact: bool = False) -> sp.Expr:
    """With floats it is left unevaluated: evaluating is slow, and multiplies c·(x − centre) out."""
    raised = cache(lambda axis, power: (bases[axis][0] ** power, bases[axis][1] ** power))
    constant, terms = [], []
    for monomial, coefficient in terms_of(poly).items():
        factors: list[sp.Expr] = []
        for factor, scale in (raised(axis, power) for axis, power in enumerate(monomial) if power):
            coefficient /= scale
            factors += sp.Mul.make_args(factor)
        number = to_sympy(coefficient) if exact else _float(coefficient)
        if factors:
            terms.append(sp.Mul(number, *sorted(factors, key=_SYMPY_ORDER), evaluate=exact))
        else:
            constant.append(number)
    return sp.Add(*constant, *sorted(terms, key=_SYMPY_ORDER), evaluate=exact)


def _float(number: fmpq | sp.Expr) -> sp.Expr:
    return sp.Float(float(number)) if number else sp.S.Zero
