"""Lifting: each part of an expression that is no polynomial becomes a variable of its own, an atom."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sympy as sp

from sosdsl.algebra.intervals import enclose, moderated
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


def is_algebraic(meaning: sp.Expr) -> bool:
    """Whether it is a quotient or a low root, which a relation pins down entirely."""
    return bool(meaning.is_Pow and meaning.exp.is_Rational and meaning.exp.q <= _HIGHEST_RELATED_ROOT)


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
                seen.add(atom.meaning)
                if not atom.is_constant and (relation := self._relation(atom)) is not None:
                    found[atom.symbol] = relation
        return found

    def _relation(self, atom: Atom) -> sp.Expr | None:
        meaning, value = atom.meaning, atom.scale * atom.symbol
        if isinstance(meaning, sp.sin) and (cosine := sp.cos(*meaning.args)) in self._atoms:
            return value**2 + self.lift(cosine) ** 2 - 1
        if not is_algebraic(meaning):
            return None
        base, exponent = meaning.args
        # Roots of one base are tied to each other, which is of lower degree than tying each to the base.
        for other in (sp.Pow(base, e, evaluate=False) for e in (abs(exponent) / 2, -exponent)):
            if other in self._atoms and other.exp > 0:
                power = self.lift(other) ** (abs(exponent) / other.exp)
                return value - power if exponent > 0 else value * power - 1
        return (
            value**exponent.q - self.lift(base) if exponent > 0 else value**exponent.q * self.lift(base) - 1
        )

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
        ends = [abs(float(end)) for end in moderated(enclose(meaning, box))]
        largest = max((end for end in ends if 0 < end < math.inf), default=1.0)
        return sp.Integer(10) ** round(math.log10(largest))


def with_like_terms_alike(expression: sp.Expr) -> sp.Expr:
    """Spells equal functions equally, as far as is cheap, so that an equality can match them term by term."""

    def is_small(node: sp.Basic) -> bool:
        powers = [power.exp for power in node.atoms(sp.Pow) if power.base.is_Add]
        return sp.count_ops(node) < 200 and all(not e.is_Integer or e <= 2 for e in powers)

    def is_atom(node: sp.Basic) -> bool:
        return bool(node.is_Function or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)))

    atoms = [node for node in expression.atoms(sp.Function, sp.Pow) if is_atom(node) and not node.is_number]
    if len(atoms) < 2:
        return expression
    alike = {
        node: node.func(sp.expand(node.args[0]), *node.args[1:]) for node in atoms if is_small(node.args[0])
    }
    expression = expression.xreplace(alike)
    waves = expression.atoms(sp.sin, sp.cos)
    if len({wave.args[0] for wave in waves}) < 2:
        return expression
    # A sine of a sum of k angles, each counted with its multiple, expands to about 2ᵏ terms.
    short = [
        w
        for w in waves
        if sum(abs(t.as_coeff_Mul()[0].p) for t in sp.Add.make_args(w.args[0]) if t.free_symbols) <= 6
    ]
    return expression.xreplace({wave: sp.expand_trig(wave) for wave in short})
