"""Planes and ellipsoids, read off a SymPy expression without expanding or differentiating it."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from sosdsl.algebra.intervals import Interval

# The coefficient of each product of symbols.
_Terms = dict[tuple[sp.Symbol, ...], sp.Expr]


def _terms(expression: sp.Expr, degree: int) -> _Terms | None:
    """None unless the expression is written as a polynomial of at most this degree."""
    if expression.is_Symbol:
        return {(expression,): sp.S.One}
    if expression.is_number:
        return {(): expression}
    is_square = expression.is_Pow and expression.exp == 2
    if not (is_square or expression.is_Add or expression.is_Mul):
        return None
    total: _Terms = {} if expression.is_Add else {(): sp.S.One}
    for argument in [expression.base] * 2 if is_square else expression.args:
        if (part := _terms(argument, degree)) is None:
            return None
        terms = list(part.items())
        if not expression.is_Add:
            if max(map(len, total)) + max(map(len, part)) > degree:
                return None
            terms, total = [(a + b, x * y) for a, x in total.items() for b, y in terms], {}
        for symbols, value in terms:
            total[symbols] = total[symbols] + value if symbols in total else value
    return total


def linear_parts(expression: sp.Expr) -> tuple[dict[sp.Symbol, sp.Expr], sp.Expr] | None:
    """The slopes and the constant of an affine expression; None for any other."""
    if (terms := _terms(expression, 1)) is None:
        return None
    slopes = {symbols[0]: slope for symbols, slope in terms.items() if symbols and slope != 0}
    return slopes, terms.get((), sp.S.Zero)


@dataclass(frozen=True)
class Ellipsoid:
    """The points with (x − centre)ᵀ·shape⁻¹·(x − centre) <= 1."""

    centre: dict[sp.Symbol, sp.Expr]
    shape: dict[sp.Symbol, dict[sp.Symbol, sp.Expr]]

    def range_of(self, linear: sp.Expr) -> Interval | None:
        """Exact; None unless the expression is affine in the ellipsoid's own variables."""
        parts = linear_parts(linear)
        if parts is None or not parts[0].keys() <= self.centre.keys():
            return None
        slopes = parts[0].items()
        middle = sp.Add(parts[1], *[a * self.centre[x] for x, a in slopes])
        reach = sp.sqrt(sp.Add(*[a * b * self.shape[x][y] for x, a in slopes for y, b in slopes]))
        return middle - reach, middle + reach


def is_ellipsoid(surface: sp.Expr) -> bool:
    return bool(ellipsoid(surface) or ellipsoid(-surface))


@lru_cache(maxsize=512)
def ellipsoid(constraint: sp.Expr) -> Ellipsoid | None:
    """The set {constraint >= 0}, if it is one."""
    terms, symbols = _terms(constraint, 2), sorted(constraint.free_symbols, key=str)
    if not terms or not symbols or not all(terms.get((x, x), sp.S.Zero).is_negative for x in symbols):
        return None
    curvature = sp.Matrix([[-terms.get((x, y), 0) - terms.get((y, x), 0) for y in symbols] for x in symbols])
    if not (curvature.is_diagonal() or curvature.is_positive_definite):
        return None
    inverse, slopes = curvature.inv(), sp.Matrix([terms.get((x,), 0) for x in symbols])
    centre = inverse * slopes
    peak = terms.get((), 0) + slopes.dot(centre) / 2
    # A single point is left out: its gradient vanishes, so bounds drawn from it would fake invariance.
    if not peak > 0:
        return None
    rows = [dict(zip(symbols, row, strict=True)) for row in (2 * peak * inverse).tolist()]
    return Ellipsoid(dict(zip(symbols, centre, strict=True)), dict(zip(symbols, rows, strict=True)))
