"""Printing expressions term by term, lowest degree first. SymPy's printers are slow on long sums."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import sympy as sp

from sosdsl.language.model import Model
from sosdsl.language.unknown import Unknown
from sosdsl.report.notation import PLAIN, Notation, is_word

DIGITS = 5

_Term = tuple[bool, str]  # whether it is negative, and its magnitude


class Printer:
    """Floats get `digits` significant digits, or all that they have for None. Exact numbers stay exact."""

    def __init__(self, model: Model, notation: Notation = PLAIN, digits: int | None = DIGITS) -> None:
        self.notation, self._polys, self._digits = notation, model.polys, digits
        self._places = {variable.symbol: place for place, variable in enumerate(model.variables)}
        has_words = any(is_word(each.name) for each in (*model.variables, *model.params))
        self._times = notation.times_words if has_words else notation.times
        self._names: dict[sp.Expr, str] = {}

    def text(self, expression: sp.Expr) -> str:
        terms = [self._term(term) for term in sorted(sp.Add.make_args(expression), key=self._rank)]
        if len(terms) == 2 and terms[0][0] and not terms[1][0]:
            terms.reverse()
        minus, (negative, first) = self.notation.minus, terms[0]
        rest = [f"{minus if negative else '+'} {text}" for negative, text in terms[1:]]
        return " ".join([minus * negative + first, *rest])

    def rate(self, name: str) -> str:
        return self.notation.prime.format(self.notation.name(name))

    def number(self, value: float) -> str:
        return self.decimal(repr(value) if self._digits is None else f"{value:.{self._digits}g}")

    def decimal(self, text: str) -> str:
        mantissa, _, exponent = text.replace("inf", self.notation.infinity).partition("e")
        text = self.notation.scientific.format(mantissa, int(exponent)) if exponent else mantissa
        return text.replace("-", self.notation.minus)

    def _rank(self, term: sp.Expr) -> tuple[float, list[tuple[int, float]]]:
        powers = []
        for factor in sp.Mul.make_args(term):
            base, power = factor.args if factor.is_Pow and factor.exp.is_Number else (factor, 1)
            symbols = () if base.is_Number else (base,) if base.is_Symbol else base.free_symbols
            if places := [self._places[symbol] for symbol in symbols if symbol in self._places]:
                powers.append((min(places), -float(power)))
        return -sum(power for _, power in powers), sorted(powers)

    def _position(self, factor: sp.Expr) -> tuple[bool, int]:
        """Constants and params, then variables in their order, then brackets and functions."""
        base = factor.base if factor.is_Pow else factor
        return not base.is_Atom, self._places.get(base, -1)

    def _term(self, term: sp.Expr) -> _Term:
        negative, numbers, above, below = False, [], [], []
        for factor in sorted(sp.Mul.make_args(term), key=self._position):
            if factor.is_Number and not factor.is_Rational:  # a float, or infinite
                negative ^= float(factor) < 0
                numbers.append(self.number(abs(float(factor))))
            elif factor.is_Rational:
                negative ^= factor.p < 0
                top, bottom = _exact(Fraction(abs(factor.p), factor.q))
                numbers += [self.decimal(top)] * (top != "1")
                below += [bottom] * (bottom != "1")
            elif factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._power(*factor.args) if factor.is_Pow else self._factor(factor))
        notation = self.notation
        text = notation.times.join(filter(None, [*numbers, self._times.join(above)])) or "1"
        if below:
            divisor = self._times.join(below)
            is_bare = len(below) == 1 or notation.stacks
            text = notation.quotient.format(text, divisor if is_bare else f"({divisor})")
        return negative, text

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if exponent is sp.S.One:
            return self._factor(base)
        if exponent is sp.S.Half:
            return self.notation.root.format(self.text(base))
        raised = self.text(exponent) if self.notation.raises else self._factor(exponent)
        return self.notation.power.format(self._factor(base), raised)

    def _factor(self, factor: sp.Expr) -> str:
        """Text that needs no more brackets, wherever it stands."""
        if factor.is_Symbol or factor is sp.pi:
            if factor not in self._names:
                self._names[factor] = self.notation.name(factor.name if factor.is_Symbol else "pi")
            return self._names[factor]
        if factor.is_Integer and factor.p >= 0:
            return str(factor.p)
        if factor is sp.E:
            return self._call("exp", ["1"])
        if isinstance(factor, Unknown):
            return self._unknown(factor)
        if factor.is_Add or factor.is_Mul or factor.is_Pow or factor.is_Number:
            return f"({self.text(factor)})"
        return self._call(type(factor).__name__.lower(), [self.text(each) for each in factor.args])

    def _unknown(self, node: Unknown) -> str:
        poly = self._polys[node.index]
        degrees = f"{poly.lowest}.." * bool(poly.lowest) + str(
            "auto" if poly.highest is None else poly.highest
        )
        is_whole = node.arguments == tuple(self._places) and len(node.arguments) > 4
        text = self._call("poly", [degrees, *map(self.text, () if is_whole else node.arguments)])
        pairs = zip(poly.variables, node.orders, strict=True)
        slopes = [self._factor(variable) for variable, order in pairs for _ in range(order)]
        return self._call("diff", [text, *slopes]) if slopes else text

    def _call(self, function: str, arguments: Sequence[str]) -> str:
        return self.notation.call.format(function, ", ".join(arguments))


def _exact(number: Fraction) -> tuple[str, str]:
    """A numerator and a denominator. The denominator is 1 if a decimal can spell the number."""
    if number.denominator.bit_length() < 1000 and number.numerator.bit_length() < 1000:
        text = repr(float(number)).removesuffix(".0")
        if Fraction(text) == number:
            return text, "1"
    return str(Decimal(number.numerator)), str(Decimal(number.denominator))  # `str(int)` refuses long ones
