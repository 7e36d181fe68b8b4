"""Which params enter an expression nonlinearly."""

from collections.abc import Iterable

import sympy as sp

from sosdsl.errors import Error
from sosdsl.language.unknown import Unknown


class NotAffine(Error):
    """An unknown polynomial enters nonlinearly. The caller knows the line, and says what was expected."""


def nonlinear_params(expressions: Iterable[sp.Expr], params: Iterable[sp.Symbol]) -> set[sp.Symbol]:
    """Params to hold fixed so that the expressions are affine in all other unknowns."""
    everything, listed = set(params), list(expressions)
    linear = set(everything)
    # Functions go first: once K is set aside, r*(1 - x/K) is no product of unknowns.
    for products in (False, True) if linear else ():
        for expression in listed:
            _set_aside(expression, linear, products)
    return everything - linear


def _set_aside(expression: sp.Expr, linear: set[sp.Symbol], products: bool) -> None:
    if expression.is_Atom:
        return
    if not (expression.is_Add or expression.is_Mul):
        linear -= expression.free_symbols
        return
    for argument in expression.args:
        _set_aside(argument, linear, products)
    if products and expression.is_Mul:
        holders = [
            factor for factor in expression.args if factor.has(Unknown) or factor.free_symbols & linear
        ]
        for factor in sorted(holders, key=lambda factor: not factor.has(Unknown))[1:]:
            linear -= factor.free_symbols
