"""SymPy arithmetic that refuses, before it starts, what is undefined, complex or too large to finish."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from sosdsl.errors import Error
from sosdsl.language import limits
from sosdsl.language.unknown import Unknown

FUNCTIONS = ("sin", "cos", "tanh", "exp", "log", "sqrt")
FUNCTION_STEPS = 15  # SymPy takes as long to apply one as for so many other operations

_LONG_NUMBER = "a number has too many digits"
_HIGH_DEGREE = "the degree of this expression is too high"
_LONGEST = 10**limits.DIGITS
_LONGEST_SUM = _LONGEST**5
_LARGEST = 10**limits.MAGNITUDE
_EXTREME = "a number is too large or too small; for its power of ten"
_TRIAL_DIVISORS = 2**15  # as far as SymPy itself looks for factors under a root


class Measure(NamedTuple):
    size: int  # nodes, with shared parts counted at each use
    depth: int
    degree: float  # a function of variables counts as its argument does
    terms: int  # at most, once multiplied out
    value: float | None  # of a constant


def number(text: str) -> sp.Rational:
    mantissa, _, exponent = text.replace("−", "-").lower().partition("e")
    limits.require(len(text), limits.DIGITS, _LONG_NUMBER)
    if mantissa.isdigit() and not exponent:
        return sp.Integer(int(text))
    limits.require(abs(int(exponent or 0)), limits.MAGNITUDE, _EXTREME)
    return sp.Rational(*Fraction(f"{mantissa}e{exponent or 0}").as_integer_ratio())


class Arithmetic:
    """One for each model, since it remembers what it has measured and spent."""

    def __init__(self) -> None:
        self._measures: dict[sp.Expr, Measure] = {}
        self._steps = 0

    def spend(self, steps: int) -> None:
        self.foresee(steps)
        self._steps += steps

    def foresee(self, steps: int) -> None:
        limits.require(self._steps + steps, limits.STEPS, "the model takes too many operations to work out")

    def measure(self, expression: sp.Expr) -> Measure:
        """Raises if the expression is past a limit."""
        known = self._measures.get(expression)
        if known is None:
            known = self._measures[expression] = self._measure(expression)
        return known

    def power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        of_base, times = self.measure(base), self.measure(exponent).value
        if of_base.value == 0 and (times is None or times < 0):
            raise Error("division by zero" if times else "a power of zero needs a positive number above it")
        if of_base.value is not None and of_base.value < 0 and not exponent.is_Integer:
            raise Error("a root or a real power of a negative number is not real")
        if times is None:
            return sp.Pow(base, exponent)
        limits.require(of_base.degree * abs(times), limits.DEGREE, _HIGH_DEGREE)
        if base is not sp.S.NegativeOne and exponent is not sp.S.NegativeOne:
            digits = max((math.log10(max(abs(each.p), each.q)) for each in _coefficients(base)), default=0)
            limits.require(digits * abs(times), limits.DIGITS, _LONG_NUMBER)
        if exponent.is_Integer or not exponent.is_Rational or base == 0:
            return sp.Pow(base, exponent)
        # Prime by prime: SymPy would write 12^0.731 as the 1000th root of a 500-digit number.
        scale, rest = base.as_coeff_Mul()
        digits = math.log10(max(abs(scale.p), scale.q))
        limits.require(digits, limits.ROOT_DIGITS, "a number under a root has too many digits")
        self.spend(int(digits) ** 2 // 4)
        primes = sp.factorrat(abs(scale), limit=_TRIAL_DIVISORS)
        roots = [sp.Pow(prime, count * exponent) for prime, count in primes.items()]
        return sp.Mul(*roots, sp.Pow(rest if scale > 0 else -rest, exponent))

    def total(self, terms: list[sp.Expr]) -> sp.Expr:
        common = 1  # adding fractions takes time that grows with their common denominator
        for denominator in {term.as_coeff_Mul()[0].q for term in terms}:
            common = math.lcm(common, denominator)
            if common > _LONGEST_SUM:
                raise limits.exceeded(limits.DIGITS, _LONG_NUMBER)
        return sp.Add(*terms)

    def apply(self, function: str, argument: sp.Expr) -> sp.Expr:
        self.spend(FUNCTION_STEPS)
        if function == "sqrt":
            return self.power(argument, sp.S.Half)
        value = self.measure(argument).value
        if function == "log" and value is not None and value <= 0:
            raise Error("the logarithm of a number that is not positive is not real")
        if function == "exp" and argument.has(sp.log):  # SymPy turns exp(c*log(b)) into b^c
            longest = max((max(abs(each.p), each.q) for each in argument.atoms(sp.Rational)), default=0)
            if longest > limits.DEGREE:
                return sp.Mul(*map(self._exponential, sp.Add.make_args(argument)))
        # To simplify a function of a tanh, SymPy multiplies out its real and imaginary parts.
        return getattr(sp, function)(argument, evaluate=value is not None or not argument.has(sp.tanh))

    def substitute(self, expression: sp.Expr, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        if not expression.args:
            return values.get(expression, expression)
        parts = [self.substitute(part, values) for part in expression.args]
        if expression.is_Pow:
            return self.power(*parts)
        if expression.is_Function:
            return self.apply(expression.func.__name__, *parts)
        return expression.func(*parts)

    def _exponential(self, term: sp.Expr) -> sp.Expr:
        times, rest = term.as_coeff_Mul()
        if isinstance(rest, sp.log):
            return self.power(rest.args[0], times)
        return sp.exp(term, evaluate=not term.has(sp.log))

    def _measure(self, expression: sp.Expr) -> Measure:
        if expression.is_Symbol:
            return Measure(1, 0, 1, 1, None)
        if expression.is_Rational:
            top, bottom = abs(expression.p), expression.q
            if max(top, bottom) > _LONGEST:
                raise limits.exceeded(limits.DIGITS, _LONG_NUMBER)
            if top > bottom * _LARGEST or bottom > top * _LARGEST > 0:
                raise limits.exceeded(limits.MAGNITUDE, _EXTREME)
            return Measure(1, 0, 0, 1, expression.p / expression.q)
        if expression.is_NumberSymbol:
            return Measure(1, 0, 0, 1, float(expression))
        if not expression.args:
            raise Error("this is not a real number")
        unknown = isinstance(expression, Unknown)
        parts = [self.measure(part) for part in (expression.arguments if unknown else expression.args)]
        sizes, depths, degrees, counts, values = zip(*parts, strict=True)
        size, depth, degree, terms = 1 + sum(sizes), 1 + max(depths), max(degrees), 1
        if expression.is_Add:
            terms = sum(counts)
        elif expression.is_Mul:
            degree, terms = sum(degrees), math.prod(counts)
        elif expression.is_Pow and values[1] is not None:
            if expression.exp.is_Rational:
                limits.require(
                    math.log10(expression.exp.q), limits.ROOT_DIGITS, "an exponent has too many digits"
                )
            degree *= abs(values[1])
            times = int(min(abs(values[1]), limits.TERMS + 1))
            terms = math.comb(counts[0] + times - 1, min(times, counts[0] - 1, limits.DEGREE))
        limits.require(size, limits.SIZE, "written out, this expression has too many operations")
        limits.require(depth, limits.NESTING, "written out, this expression is nested too deeply")
        limits.require(degree, limits.DEGREE, _HIGH_DEGREE)
        value = None if unknown or None in values else _value(expression, values)
        if terms > limits.TERMS:
            letters = len(expression.atoms(sp.Symbol, sp.Function, Unknown))
            terms = math.comb(letters + math.ceil(degree), letters) if letters else terms
            limits.require(terms, limits.TERMS, "multiplied out, this expression has too many terms")
        return Measure(size, depth, degree, terms, value)


def _coefficients(base: sp.Expr) -> list[sp.Rational]:
    """The numbers that SymPy raises to the power at once."""
    return [root for factor in sp.Mul.make_args(base) if (root := factor.as_base_exp()[0]).is_Rational]


def _value(expression: sp.Expr, values: tuple[float, ...]) -> float:
    operation: Callable[..., float] | None = getattr(math, expression.func.__name__.lower(), None)
    try:
        value = operation(*values) if operation else (sum if expression.is_Add else math.prod)(values)
    except OverflowError:
        value = math.inf
    except ValueError:
        raise Error("this is not a real number") from None
    if not abs(value) <= _LARGEST:
        raise limits.exceeded(limits.MAGNITUDE, _EXTREME)
    return value
