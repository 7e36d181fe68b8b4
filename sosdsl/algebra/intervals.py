"""Exact interval arithmetic on SymPy expressions: sin(θ) on [0, π] is in [0, 1], with no rounding."""

from collections.abc import Mapping

import sympy as sp
from flint import fmpq

type Interval = tuple[sp.Expr, sp.Expr]
EVERYTHING: Interval = (-sp.oo, sp.oo)


def enclose(expression: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> Interval:
    """Bounds on the values that the expression takes in the box, wherever it is defined."""
    if expression.is_number:
        return expression, expression
    if expression.is_Symbol:
        return box.get(expression, EVERYTHING)
    parts = [enclose(argument, box) for argument in expression.args]
    low, high = parts[0]
    if expression.is_Add:
        return sp.Add(*[part[0] for part in parts]), sp.Add(*[part[1] for part in parts])
    if expression.is_Mul:
        for part in parts[1:]:
            low, high = _hull([sp.S.Zero if 0 in (a, b) else a * b for a in (low, high) for b in part])
        return low, high
    if expression.is_Pow and expression.exp.is_number:
        return _power(low, high, expression.exp)
    if expression.is_Pow:
        return sp.S.Zero, sp.oo
    if isinstance(expression, sp.sin | sp.cos):
        shift = sp.pi / 2 if isinstance(expression, sp.cos) else 0
        return _sine(low + shift, high + shift)
    if isinstance(expression, sp.exp | sp.tanh):
        return expression.func(low), expression.func(high)
    if isinstance(expression, sp.log) and high > 0:
        return sp.log(low) if low > 0 else -sp.oo, sp.log(high)
    return EVERYTHING


def is_moderate(number: sp.Expr) -> bool:
    """Real, and 0 or within 1e±100: a bound such as exp(-1e6) would take a million digits to write."""
    return bool(number.is_real) and (number == 0 or 1e-100 < abs(number.evalf(3)) < 1e100)


def moderated(interval: Interval) -> Interval:
    """A wider interval whose ends are moderate or infinite."""

    def below(number: sp.Expr) -> sp.Expr:
        if is_moderate(number):
            return number
        return sp.S.Zero if number.is_extended_positive else -sp.oo

    return below(interval[0]), -below(-interval[1])


def cut_off[End: (float, fmpq)](low: End | None, high: End | None, first: End, last: End) -> tuple[End, End]:
    """A finite range: a missing end is that of [first, last], but half its width from the other end."""
    half = (last - first) / 2
    if low is None:
        low = first if high is None else min(first, high - half)
    return low, max(last, low + half) if high is None else high


def sides(expression: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
    """What is nonnegative when the expression is within the bounds."""
    return [sign * (expression - end) for sign, end in ((1, low), (-1, high)) if not end.is_infinite]


def _hull(values: list[sp.Expr]) -> Interval:
    return min(values), max(values)


def _power(low: sp.Expr, high: sp.Expr, exponent: sp.Expr) -> Interval:
    if not exponent.is_Integer:
        low, high = max(low, sp.S.Zero), max(high, sp.S.Zero)
    if exponent > 0:
        ends = [low**exponent, high**exponent]
        return _hull([*ends, sp.S.Zero] if low < 0 < high else ends)
    low, high = _power(low, high, -exponent)
    if low < 0 < high or low == high == 0:
        return EVERYTHING
    return -sp.oo if high == 0 else 1 / high, sp.oo if low == 0 else 1 / low


def _sine(low: sp.Expr, high: sp.Expr) -> Interval:
    if low.is_infinite or high.is_infinite or float(high - low) > 7:  # a whole period
        return sp.S.NegativeOne, sp.S.One
    values = [sp.sin(low), sp.sin(high)]
    for peak in (sp.S.One, sp.S.NegativeOne):
        first, last = ((end / sp.pi - peak / 2) / 2 for end in (low, high))
        if sp.ceiling(first) <= sp.floor(last):
            values.append(peak)
    return _hull(values)
