"""A region in its simplest exact form: linear equalities substituted out, and bounds apart from the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from sosdsl.algebra.intervals import EVERYTHING, Interval, enclose, sides
from sosdsl.algebra.numbers import outward
from sosdsl.algebra.quadrics import ellipsoid, is_ellipsoid, linear_parts
from sosdsl.language.model import Region

type Box = dict[sp.Symbol, Interval]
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
    is_irreducible = len(equality.free_symbols) > 1 and is_ellipsoid(equality)
    factors = [(equality, 1)] if is_irreducible else sp.factor_list(equality)[1]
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
    for solid in filter(None, map(ellipsoid, dict.fromkeys(nonnegative + zero + [-h for h in zero]))):
        for symbol in solid.centre:
            low, high = solid.range_of(symbol) or EVERYTHING
            box[symbol] = max(box[symbol][0], outward(low, -1)), min(box[symbol][1], outward(high, 1))
    linear = [parts for g in nonnegative if (parts := linear_parts(g)) is not None]
    for _ in range(_TIGHTENING_ROUNDS):
        before = dict(box)
        for slopes, constant in linear:
            # A plane narrows each variable on the side that it does not read, so these stay valid.
            highest = {x: a * box[x][bool(a > 0)] for x, a in slopes.items()}
            for symbol, slope in slopes.items():
                others = sp.Add(constant, *[high for x, high in highest.items() if x != symbol])
                box[symbol] = _narrowed(box[symbol], slope, -others)
        if box == before:
            break
    return box
