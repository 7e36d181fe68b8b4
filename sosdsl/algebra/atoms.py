"""Lifting: each part of an expression that is no polynomial becomes a variable of its own, an atom."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sympy as sp

from sosdsl.algebra.intervals import enclose
from sosdsl.algebra.linearity import NotAffine
from sosdsl.algebra.numbers import IRRATIONAL_RADIUS, approximate
from sosdsl.algebra.scaling import Scaling
from sosdsl.language.unknown import Unknown

# The relation wⁿ = argument of a higher root would raise every certificate's degree past n.
_HIGHEST_RELATED_ROOT = 4


@dataclass(frozen=True)
class Atom:
    """`symbol` stands for `meaning / scale`; for an irrational constant, for its error, within [-1, 1]."""

    symbol: sp.Symbol
    meaning: sp.Expr
    scale: sp.Rational

    @property
    def is_constant(self) -> bool:
        return bool(self.meaning.is_number)


class Lifting:
    """Rewrites expressions as polynomials in the variables, the atoms and the unknowns."""

    def __init__(self, scaling: Scaling, fixed_params: Collection[sp.Symbol]) -> None:
        self._scaling = scaling
        self._fixed_params = fixed_params
        self._atoms: dict[sp.Expr, Atom] = {}

    @property
    def atoms(self) -> list[Atom]:
        """In an order that does not depend on where they were met, with the constants last."""
        return sorted(self._atoms.values(), key=lambda atom: (atom.is_constant, str(atom.meaning)))

    def lift(self, expression: sp.Expr) -> sp.Expr:
        if expression.is_Rational or (expression.is_Symbol and expression not in self._fixed_params):
            return expression
        if isinstance(expression, Unknown):
            return self._rebuilt(expression, [*expression.args[:2], *map(self.lift, expression.arguments)])
        if expression.is_Add or expression.is_Mul:
            return self._rebuilt(expression, [self.lift(argument) for argument in expression.args])
        if not expression.is_Pow or not expression.exp.is_Rational:
            return self._atom(expression)
        base, exponent = expression.args
        if exponent.is_Integer and exponent > 0:
            return self._rebuilt(expression, [self.lift(base), exponent])
        if expression.is_number or exponent.q > _HIGHEST_RELATED_ROOT:
            return self._atom(expression)
        root = sp.Pow(base, sp.Rational(1 if exponent > 0 else -1, exponent.q), evaluate=False)
        return self._atom(root) ** abs(exponent.p)

    def relations(self) -> dict[sp.Symbol, sp.Expr]:
        """For each atom that has one, a lifted polynomial that is zero wherever the atom has its meaning."""
        found: dict[sp.Symbol, sp.Expr] = {}
        seen: set[sp.Expr] = set()
        while pending := [atom for atom in self.atoms if atom.meaning not in seen]:
            for atom in pending:
                seen.add(meaning := atom.meaning)
                value = atom.scale * atom.symbol
                if atom.is_constant:
                    continue
                if isinstance(meaning, sp.sin) and (cosine := sp.cos(*meaning.args)) in self._atoms:
                    found[atom.symbol] = value**2 + self.lift(cosine) ** 2 - 1
                elif meaning.is_Pow and meaning.exp.is_Rational and meaning.exp.q <= _HIGHEST_RELATED_ROOT:
                    power, base = value**meaning.exp.q, self.lift(meaning.base)
                    found[atom.symbol] = power - base if meaning.exp > 0 else power * base - 1
        return found

    @staticmethod
    def _rebuilt(expression: sp.Expr, arguments: Iterable[sp.Expr]) -> sp.Expr:
        listed = tuple(arguments)
        return expression if listed == expression.args else expression.func(*listed)

    def _atom(self, meaning: sp.Expr) -> sp.Expr:
        if meaning.has(Unknown):
            raise NotAffine("an unknown polynomial stands inside a function, a power or a denominator")
        if meaning not in self._atoms:
            scale = approximate(meaning) if meaning.is_number else self._magnitude(meaning)
            self._atoms[meaning] = Atom(sp.Dummy(), meaning, scale)
        atom = self._atoms[meaning]
        return atom.scale * (1 + IRRATIONAL_RADIUS * atom.symbol if atom.is_constant else atom.symbol)

    def _magnitude(self, meaning: sp.Expr) -> sp.Rational:
        """The power of ten nearest to the atom's largest finite bound on the working box."""
        axes = self._scaling.axes
        box = {symbol: (sp.Rational(axes[symbol].low), sp.Rational(axes[symbol].high)) for symbol in axes}
        ends = [abs(float(end)) for end in enclose(meaning, box)]
        largest = max((end for end in ends if 0 < end < 1e100), default=1.0)
        return sp.Integer(10) ** round(math.log10(largest))
