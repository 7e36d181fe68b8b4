"""The fitted functions as SymPy expressions in the user's units."""

from collections.abc import Sequence

import sympy as sp
from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.field import expand_all
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.numbers import to_flint, to_sympy
from sosdsl.algebra.ring import context, form_poly, terms_of, with_values
from sosdsl.algebra.scaling import named_points
from sosdsl.clauses.kinds import potential_slopes
from sosdsl.language.model import Gradient, Hamiltonian, Variable
from sosdsl.language.unknown import Unknown


class Expressions:
    """Polynomials are written in x − centre, which is x itself unless the range is far from 0."""

    def __init__(self, layout: Layout, coefficients: Sequence[fmpq]) -> None:
        self._layout, self._coefficients = layout, coefficients
        self._params = {symbol: to_sympy(coefficients[index]) for symbol, index in layout.params.items()}

    def as_written(self, expression: sp.Expr) -> sp.Expr:
        """The expression with floats in place of its unknowns."""
        polys = {node: self._to_sympy(*self._expanded(node)) for node in expression.atoms(Unknown)}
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
        return sp.Mul(*factors, self._to_sympy(poly, bases), evaluate=False)

    def potential(self, statement: Gradient | Hamiltonian) -> sp.Expr:
        """Integrates one variable after another, each time what the earlier ones have not explained."""
        model, axes = self._layout.model, self._layout.scaling.axes
        offsets = {symbol: sp.Dummy() for symbol in axes}
        shift = {symbol: offset + axes[symbol].centre for symbol, offset in offsets.items()}
        slopes = potential_slopes(statement, dict(zip(model.state_symbols, model.equations, strict=True)))
        potential = sp.S.Zero
        for symbol, slope in slopes.items():
            poly, bases = self._expanded(slope)
            exact = self._to_sympy(poly, [(base.xreplace(shift), scale) for base, scale in bases], exact=True)
            potential += sp.integrate(sp.expand(exact - potential.diff(offsets[symbol])), offsets[symbol])
        rounded = sp.Add(
            *[_float(c) * rest for c, rest in (t.as_coeff_Mul() for t in sp.Add.make_args(potential))]
        )
        return rounded.xreplace({offset: symbol - axes[symbol].centre for symbol, offset in offsets.items()})

    def _expanded(self, expression: sp.Expr) -> tuple[fmpq_mpoly, list[tuple[sp.Expr, fmpq]]]:
        """An exact polynomial, and each of its variables as a base and the scale that divides it."""
        (tagged,), atoms = expand_all(self._layout, [expression.xreplace(self._params)], ())
        bases = [
            (symbol - axis.centre, to_flint(axis.scale)) for symbol, axis in self._layout.scaling.axes.items()
        ]
        bases += [(atom.meaning.doit(), to_flint(atom.scale)) for atom in atoms if not atom.is_constant]
        errors = range(len(bases), tagged.context().nvars() - 1)
        nominal = form_poly(tagged.subs(dict.fromkeys(errors, 0)), range(len(bases)))
        return with_values(nominal, self._coefficients, context(len(bases))), bases

    @staticmethod
    def _to_sympy(poly: fmpq_mpoly, bases: list[tuple[sp.Expr, fmpq]], exact: bool = False) -> sp.Expr:
        terms = []
        for monomial, coefficient in terms_of(poly).items():
            powers = []
            for (base, scale), power in zip(bases, monomial, strict=True):
                if power:
                    coefficient /= scale**power
                    powers.append(base**power)
            terms.append(sp.Mul(to_sympy(coefficient) if exact else _float(coefficient), *powers))
        return sp.Add(*terms)


def _float(number: fmpq | sp.Expr) -> sp.Expr:
    return sp.Float(float(number)) if number else sp.S.Zero
