"""A region in its simplest exact form: linear equalities substituted out, and bounds apart from the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from sosdsl.algebra.intervals import Interval, enclose, sides
from sosdsl.algebra.numbers import outward
from sosdsl.language.model import Region

Box = dict[sp.Symbol, Interval]
_TIGHTENING_ROUNDS = 3
_MOST_FACTORED = 40  # operations in an equality


@dataclass(frozen=True, eq=False)
class Set:
    """The points of the free variables within `bounds` and `region`; `solved` gives the other variables."""

    variables: tuple[sp.Symbol, ...]
    solved: dict[sp.Symbol, sp.Expr]
    bounds: Box
    region: Region
    box: Box  # encloses the set: `bounds`, tightened by what `region` implies

    def contains(self, point: dict[sp.Symbol, sp.Expr]) -> bool:
        """Whether the point, given in all variables, is certainly in the set."""
        zero = [*self.region.zero, *(symbol - value for symbol, value in self.solved.items())]
        return (
            all(low <= point[symbol] <= high for symbol, (low, high) in self.bounds.items())
            and all(g.xreplace(point).is_nonnegative for g in self.region.nonnegative)
            and all(h.xreplace(point) == 0 for h in zero)
        )


def linear_parts(expression: sp.Expr) -> tuple[dict[sp.Symbol, sp.Expr], sp.Expr] | None:
    """The slopes and the constant of an affine expression; None for any other."""
    slopes: dict[sp.Symbol, sp.Expr] = {}
    constant = sp.S.Zero
    for term in sp.Add.make_args(expression):
        factors = sp.Mul.make_args(term)
        varying = [factor for factor in factors if not factor.is_number]
        if not varying:
            constant += term
            continue
        if len(varying) > 1 or not (varying[0].is_Symbol or varying[0].is_Add):
            return None
        inner = linear_parts(varying[0]) if varying[0].is_Add else ({varying[0]: sp.S.One}, sp.S.Zero)
        if inner is None:
            return None
        weight = sp.Mul(*[factor for factor in factors if factor.is_number])
        constant += weight * inner[1]
        for symbol, slope in inner[0].items():
            slopes[symbol] = slopes.get(symbol, 0) + weight * slope
    return {symbol: slope for symbol, slope in slopes.items() if slope != 0}, constant


@lru_cache(maxsize=512)
def simplify_set(variables: tuple[tuple[sp.Symbol, Interval], ...], region: Region) -> Set | None:
    """The part of the region within the variables' bounds; None if it is plainly empty."""
    bounds = dict(variables)
    solved: dict[sp.Symbol, sp.Expr] = {}
    nonnegative, zero = list(region.nonnegative), list(region.zero)
    while True:
        for equality in sorted(zero, key=lambda h: len(h.free_symbols)):
            if (parts := linear_parts(equality)) is not None:
                break
        else:
            rest = _absorb_bounds(nonnegative, bounds)
            box = _tighten(bounds, rest or [], zero)
            if rest is None or any(low > high for low, high in box.values()):
                return None
            if (simpler := [_without_nonzero_factors(h, box) for h in zero]) != zero:
                nonnegative, zero = rest, simpler
                continue
            pinned = [symbol - low for symbol, (low, high) in box.items() if low == high]
            opposed = [g for g in rest if -g in rest]
            if not pinned and not opposed:
                region = Region(tuple(rest), tuple(dict.fromkeys(zero)))
                return Set(tuple(dict(variables)), solved, bounds, region, box)
            nonnegative, zero = [g for g in rest if g not in opposed], zero + pinned + opposed
            continue
        zero.remove(equality)
        slopes, constant = parts
        if not slopes:
            if constant.is_zero is False:
                return None
            continue
        pivot = next(symbol for symbol in reversed(bounds) if symbol in slopes)
        value = -sp.Add(constant, *[a * x for x, a in slopes.items() if x != pivot]) / slopes[pivot]
        low, high = bounds.pop(pivot)
        nonnegative = [g.xreplace({pivot: value}) for g in nonnegative]
        nonnegative += sides(value, low, high)
        zero = [h.xreplace({pivot: value}) for h in zero]
        solved = {symbol: known.xreplace({pivot: value}) for symbol, known in solved.items()} | {pivot: value}


def _without_nonzero_factors(equality: sp.Expr, box: Box) -> sp.Expr:
    """On [0, 2], x² = 1 is x = 1. Repeated factors stay repeated, or they would fake invariance."""
    if not equality.is_polynomial() or sp.count_ops(equality) > _MOST_FACTORED:
        return equality
    factors = sp.factor_list(equality)[1]
    ranges = [enclose(factor, box) for factor, _ in factors]
    kept = [
        factor**power
        for (factor, power), (low, high) in zip(factors, ranges, strict=True)
        if low <= 0 <= high
    ]
    return equality if len(kept) == len(factors) else sp.Mul(*kept)


def _absorb_bounds(nonnegative: Iterable[sp.Expr], bounds: Box) -> list[sp.Expr] | None:
    """Moves constraints on one variable into `bounds` and returns the rest; None if one is false."""
    rest = []
    for constraint in dict.fromkeys(nonnegative):
        parts = linear_parts(constraint)
        if parts is None or len(parts[0]) > 1:
            rest.append(constraint)
        elif parts[0]:
            ((symbol, slope),) = parts[0].items()
            bounds[symbol] = _narrowed(bounds[symbol], slope, -parts[1])
        elif parts[1].is_negative:
            return None
    return rest


def _narrowed(interval: Interval, slope: sp.Expr, least: sp.Expr) -> Interval:
    """The part of the interval where slope·x >= least."""
    low, high = interval
    return (max(low, least / slope), high) if slope > 0 else (low, min(high, least / slope))


def _tighten(bounds: Box, nonnegative: list[sp.Expr], zero: list[sp.Expr]) -> Box:
    box = dict(bounds)
    for constraint in nonnegative + zero + [-h for h in zero]:
        for symbol in constraint.free_symbols:
            if (reach := range_on_ellipsoid(symbol, constraint)) is not None:
                box[symbol] = (
                    max(box[symbol][0], outward(reach[0], -1)),
                    min(box[symbol][1], outward(reach[1], 1)),
                )
    linear = [parts for g in nonnegative if (parts := linear_parts(g)) is not None]
    for slopes, constant in linear * _TIGHTENING_ROUNDS:
        for symbol in (symbol for symbol in bounds if symbol in slopes):
            others = sp.Add(constant, *[a * x for x, a in slopes.items() if x != symbol])
            box[symbol] = _narrowed(box[symbol], slopes[symbol], -enclose(others, box)[1])
    return box


def is_ellipsoid(surface: sp.Expr) -> bool:
    return bool(_ellipsoid(surface) or _ellipsoid(-surface))


def range_on_ellipsoid(linear: sp.Expr, constraint: sp.Expr) -> Interval | None:
    """The exact range of an affine expression on {constraint >= 0}, if that set is an ellipsoid."""
    ellipsoid, parts = _ellipsoid(constraint), linear_parts(linear)
    if ellipsoid is None or parts is None or not set(parts[0]) <= set(ellipsoid[0]):
        return None
    symbols, centre, shape = ellipsoid
    slopes = sp.Matrix([parts[0].get(symbol, 0) for symbol in symbols])
    middle, reach = slopes.dot(centre) + parts[1], sp.sqrt(slopes.dot(shape * slopes))
    return middle - reach, middle + reach


@lru_cache(maxsize=512)
def _ellipsoid(constraint: sp.Expr) -> tuple[list[sp.Symbol], sp.Matrix, sp.Matrix] | None:
    """The centre m and the matrix S with which the set is (x − m)ᵀS⁻¹(x − m) <= 1."""
    if linear_parts(constraint) is not None:
        return None
    symbols = sorted(constraint.free_symbols, key=str)
    gradient = [linear_parts(constraint.diff(symbol)) for symbol in symbols]
    rows = [parts for parts in gradient if parts is not None]
    if len(rows) < len(symbols):
        return None
    curvature = -sp.Matrix([[slopes.get(symbol, 0) for symbol in symbols] for slopes, _ in rows])
    if not curvature.is_positive_definite:
        return None
    inverse = curvature.inv()
    centre = inverse * sp.Matrix([constant for _, constant in rows])
    peak = constraint.xreplace(dict(zip(symbols, centre, strict=True)))
    # A single point is left out: its gradient vanishes, so bounds drawn from it would fake invariance.
    return (symbols, centre, 2 * peak * inverse) if peak > 0 else None
