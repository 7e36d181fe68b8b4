"""Between floats, FLINT's rationals and SymPy's numbers, exactly or with a known direction of error."""

from fractions import Fraction

import sympy as sp
from flint import fmpq

# An irrational constant is a rational of this many digits, times 1 + IRRATIONAL_RADIUS·e for some |e| <= 1.
IRRATIONAL_DIGITS = 60
IRRATIONAL_RADIUS = sp.Rational(1, 10 ** (IRRATIONAL_DIGITS - 3))


def to_flint(number: sp.Rational) -> fmpq:
    return fmpq(number.p, number.q)


def to_sympy(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


def decimal(value: float, digits: int = 17) -> fmpq:
    """`value` rounded to so many significant digits."""
    mantissa, exponent = f"{value:.{digits - 1}e}".replace(".", "").split("e")
    power = int(exponent) - digits + 1
    return fmpq(int(mantissa) * 10 ** max(power, 0), 10 ** max(-power, 0))


def simplest(value: float | fmpq, largest_denominator: int) -> fmpq:
    exact = Fraction(int(value.p), int(value.q)) if isinstance(value, fmpq) else Fraction(value)
    return fmpq(*exact.limit_denominator(largest_denominator).as_integer_ratio())


def approximate(number: sp.Expr, digits: int = IRRATIONAL_DIGITS) -> sp.Rational:
    if number.is_Rational:
        return number
    return sp.Rational(str(number.evalf(digits, maxn=10 * IRRATIONAL_DIGITS)))


def outward(number: sp.Expr, direction: int) -> sp.Expr:
    """A rational just above (+1) or below (-1) an irrational number. Others are returned as they are."""
    if number.is_Rational or number.is_infinite:
        return number
    near = approximate(number, 15)
    return near + direction * abs(near) / 10**14
