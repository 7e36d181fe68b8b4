"""A polynomial that is close to a function on [-1, 1], with proven bounds on the difference.

Certificates name the resulting constraints only by number, so every number here is rounded far above the
noise of the arithmetic: it must come out the same on every machine.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add, mul

import numpy as np
import sympy as sp
from flint import arb, arb_poly, fmpq, fmpq_poly, fmpz_poly

from sosdsl.algebra.intervals import enclose, is_moderate
from sosdsl.algebra.numbers import approximate, to_flint

T = sp.Dummy("t")

_PIECES = 512
_NODES = 32
_DEGREES = range(2, 9)
_CLOSE, _USELESS = 1e-3, 0.1  # errors, as shares of the function's rise
_GRID_BITS = 20


@dataclass(frozen=True)
class Band:
    """lower <= function <= upper, on [-1, 1]."""

    lower: fmpq_poly
    upper: fmpq_poly


@lru_cache(maxsize=256)
def band(function: sp.Expr) -> Band | None:
    """For a function of `T`, continuous on [-1, 1] and smooth inside. None if no low degree is close."""
    grid = [arb(fmpq(2 * step, _PIECES) - 1) for step in range(_PIECES + 1)]
    values = _balls(function, grid)
    if not all(value.is_finite() and abs(value) < 1e100 for value in values):
        return None
    rise = float(max(map(float, values)) - min(map(float, values)))
    if not rise > 1e-6 * max(abs(float(value)) for value in values) + 1e-100:
        return None
    unit = fmpq(2) ** (round(math.log2(rise)) - _GRID_BITS)
    poly = _near(function, unit)
    misses = [value - near for value, near in zip(values, map(arb_poly(poly.coeffs()), grid), strict=True)]
    bend = sum(map(abs, poly.derivative().derivative().coeffs()), fmpq(0))
    # Between two points, each of the two strays from its chord by at most its sag.
    sag = _sag(function, values) + arb(bend) / (2 * _PIECES**2)
    below, above = (max(float((sag + side * miss).upper()) for miss in misses) for side in (-1, 1))
    if not (sag.is_finite() and below + above < 2 * _USELESS * rise):
        return None
    # The extra unit covers the rounding of a ball's end to a float.
    return Band(*(poly + s * unit * (math.ceil(e / float(unit)) + 1) for s, e in ((-1, below), (1, above))))


def _near(function: sp.Expr, unit: fmpq) -> fmpq_poly:
    """The Chebyshev series, cut where the rest is small."""
    angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    values = np.array(list(map(float, _balls(function, list(map(arb, np.cos(angles).tolist()))))))
    series = np.cos(np.outer(np.arange(_NODES), angles)) @ values * 2 / _NODES
    series[0] /= 2
    degree = next((d for d in _DEGREES if abs(series[d + 1 :]).sum() < _CLOSE * np.ptp(values)), _DEGREES[-1])
    terms = (round(series[k] / float(unit)) * fmpz_poly.chebyshev_t(k) for k in range(degree + 1))
    return unit * fmpq_poly(sum(terms, fmpz_poly(0)))


def _sag(function: sp.Expr, values: list[arb]) -> arb:
    """How far the function can be from its chord on any piece."""
    least, most = enclose(function.diff(T, 2), {T: (sp.S.NegativeOne, sp.S.One)})
    if is_moderate(least) and is_moderate(most):
        return _ball(max(-least, most)) / (2 * _PIECES**2)
    if not (least >= 0 or most <= 0):
        return arb.pos_inf()
    # A convex or concave function lies between a piece's chord and the next chord, produced.
    slopes = [last - first for first, last in pairwise(values)]
    return max((last - first).abs_upper() for first, last in pairwise(slopes))


def _ball(number: sp.Expr) -> arb:
    return arb(to_flint(approximate(number))) * (1 if number.is_Rational else arb(1, 1e-50))


def _balls(function: sp.Expr, points: list[arb]) -> list[arb]:
    """Enclosures of the function's values."""
    if function == T:
        return points
    if function.is_number:
        return [_ball(function)] * len(points)
    parts = zip(*(_balls(argument, points) for argument in function.args), strict=True)
    if function.is_Add or function.is_Mul:
        return [reduce(add if function.is_Add else mul, values) for values in parts]
    if function.is_Pow:
        return [base**exponent for base, exponent in parts]
    return [getattr(argument, function.func.__name__)() for (argument,) in parts]
