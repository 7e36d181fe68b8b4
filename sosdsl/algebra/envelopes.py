"""Polynomial inequalities between a function and its argument, which lifting would otherwise forget."""

from collections.abc import Mapping

import sympy as sp

from sosdsl.algebra.intervals import Interval, enclose, is_moderate
from sosdsl.algebra.numbers import approximate, outward

_T = sp.Dummy("t")


def envelopes(meaning: sp.Expr, box: Mapping[sp.Symbol, Interval]) -> list[sp.Expr]:
    """Expressions in `meaning` and its argument that are nonnegative on the box."""
    if not (meaning.is_Function or (meaning.is_Pow and meaning.exp.is_number)):
        return []
    argument = meaning.args[0]
    low, high = enclose(argument, box)
    function = meaning.func(_T, *meaning.args[1:])
    found = [sign * (meaning - line.xreplace({_T: argument})) for sign, line in _lines(function, low, high)]
    if low < 0 < high and isinstance(meaning, sp.sin | sp.tanh):
        # Each lies between 0 and its argument: tanh everywhere, and sin up to ±π.
        found.append(argument * (argument - meaning))
        if isinstance(meaning, sp.tanh) or (-sp.pi <= low and high <= sp.pi):
            found.append(meaning * (argument - meaning))
    if low <= 0 <= high and isinstance(meaning, sp.cos):
        found.append(meaning - 1 + argument**2 / 2)
    return found


def _lines(function: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[tuple[int, sp.Expr]]:
    """Rational lines that the function stays above (+1) or below (-1), if it is convex or concave."""
    least, most = enclose(function.diff(_T, 2), {_T: (low, high)})
    side = 1 if least >= 0 else -1 if most <= 0 else 0
    if not side or not low < high or (function.is_Pow and low < 0):
        return []
    places = [place for place in (sp.S.Zero, sp.S.One) if low <= place <= high]
    bounded = is_moderate(low) and is_moderate(high)
    if bounded:
        places = [low, (low + high) / 2, high, *places[:1]]
    lines = [
        (side, function.subs(_T, place) + function.diff(_T).subs(_T, place) * (_T - place))
        for place in dict.fromkeys(places)
    ]
    if bounded:
        first, last = function.subs(_T, low), function.subs(_T, high)
        lines.append((-side, first + (last - first) * (_T - low) / (high - low)))
    rational = [(sign, _rational_line(line, sign, low, high)) for sign, line in lines]
    return [(sign, line) for sign, line in rational if line is not None]


def _rational_line(line: sp.Expr, sign: int, low: sp.Expr, high: sp.Expr) -> sp.Expr | None:
    """A line that is no higher (+1) or no lower (-1) on the interval, and equal at a rational end."""
    constant, slope = line.subs(_T, 0), line.diff(_T)
    if not (is_moderate(constant) and is_moderate(slope)):
        return None
    if constant.is_Rational and slope.is_Rational:
        return constant + slope * _T
    if not (is_moderate(low) and is_moderate(high)):
        return None
    ends = outward(low, -1), outward(high, 1)
    first, last = (
        _rounded(line.subs(_T, end), -sign, approximate(abs(slope) * (high - low), 3)) for end in ends
    )
    return first + (last - first) * (_T - ends[0]) / (ends[1] - ends[0])


def _rounded(value: sp.Expr, direction: int, rise: sp.Rational) -> sp.Expr:
    """Outward, to a grid on the scale of the line's rise: the value itself may be a disguised zero."""
    if value.is_Rational:
        return value
    step = rise / 10**9
    return (round(float(value / step)) + direction * (2 + abs(round(float(value / step) / 10**12)))) * step
