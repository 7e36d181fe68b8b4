"""Floating-point values of a SymPy expression, for one-off use where compiling it would cost more."""

import math
from collections.abc import Mapping

import numpy as np
import sympy as sp

from sosdsl.arrays import Floats


def evaluate(expression: sp.Expr, values: Mapping[sp.Symbol, Floats], count: int) -> Floats:
    """At `count` points. Where the expression is undefined the value is NaN or infinite."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(expression, values), (count,))


def _evaluate(expression: sp.Expr, values: Mapping[sp.Symbol, Floats]) -> Floats | float:
    if expression.is_Symbol:
        return values[expression]
    if expression.is_number:
        return float(expression)
    parts = [_evaluate(argument, values) for argument in expression.args]
    if expression.is_Add:
        return sum(parts)
    if expression.is_Mul:
        return math.prod(parts)
    if expression.is_Pow:
        return np.power(parts[0], parts[1])
    return getattr(np, expression.func.__name__.lower())(*parts)
