"""Integrating a gradient, in a time that the number of its terms bounds."""

import sympy as sp

_U = sp.Dummy("u")


def integrate_slopes(slopes: dict[sp.Symbol, sp.Expr], start: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """A function with these partial derivatives, which must agree. All is defined at the point `start`.

    Each variable in turn adds what the earlier ones have not explained. That no longer depends on them.
    """
    potential = sp.S.Zero
    earlier: dict[sp.Symbol, sp.Expr] = {}
    for symbol, slope in slopes.items():
        explained = potential.diff(symbol).replace(
            lambda part: isinstance(part, sp.Integral), lambda _: sp.S.Zero
        )
        left = (slope - explained).xreplace(earlier)
        potential += sp.Add(*[_antiderivative(term, symbol, start[symbol]) for term in _terms(left)])
        earlier[symbol] = start[symbol]
    return potential


def _terms(expression: sp.Expr) -> tuple[sp.Expr, ...]:
    return sp.Add.make_args(sp.expand_mul(expression, deep=False)) if expression != 0 else ()


def _antiderivative(term: sp.Expr, symbol: sp.Symbol, start: sp.Expr) -> sp.Expr:
    """By substitution, if the term is c·f(u)·u′ for a power or an elementary f; else left as an integral."""
    constant, varying = term.as_independent(symbol, as_Add=False)
    if varying == 1:
        return constant * symbol
    for factor in sp.Mul.make_args(varying):
        base, exponent = factor.as_base_exp()
        readings = [(factor.args[0], factor.func(_U))] if factor.is_Function else []
        readings += [(base, _U**exponent)] if exponent.is_number else []
        for inner, outer in readings:
            ratio = varying / factor / sp.factor_terms(inner.diff(symbol))
            if not ratio.has(symbol):
                primitive = (
                    _U * outer / (exponent + 1)
                    if outer == _U**exponent != 1 / _U
                    else sp.integrate(outer, _U)
                )
                return constant * ratio * primitive.xreplace({_U: inner})
    along = sp.Dummy("s")
    return constant * sp.Integral(varying.xreplace({symbol: along}), (along, start, symbol))
