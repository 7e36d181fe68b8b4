"""Constraints that a certificate may add to its set: the ranges of the errors of irrational constants, and
close polynomial bounds on lifted functions, for when their tangents ask too much."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import sympy as sp
from flint import fmpq_mpoly

from sosdsl.algebra.approximation import T, band
from sosdsl.algebra.atoms import is_algebraic
from sosdsl.algebra.intervals import enclose
from sosdsl.algebra.numbers import to_flint, to_sympy
from sosdsl.algebra.quadrics import linear_parts
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.smoothness import hazards
from sosdsl.clauses.space import normalised

_tightened: WeakKeyDictionary[Condition, Condition | None] = WeakKeyDictionary()


def tightened(condition: Condition) -> Condition | None:
    """The same condition, with more constraints numbered after its own; None if there are none to add."""
    if condition not in _tightened:
        space = condition.space
        added = [1 + sign * error for error in error_terms(condition) for sign in (1, -1)]
        added += [g for axis in range(space.positions) for g in _bounds(condition, axis)]
        tight = replace(space, nonnegative=(*space.nonnegative, *added), coarse=space, _products={})
        _tightened[condition] = replace(condition, space=tight) if added and not space.coarse else None
    return _tightened[condition]


def error_terms(condition: Condition) -> list[fmpq_mpoly]:
    """Each product e of errors in the condition. 1 + e and 1 − e are the first constraints to be added."""
    space = condition.space
    powers = sorted({monomial[space.free :] for monomial in condition.poly})
    return [space.ring.term(1, (0,) * space.free + power) for power in powers if any(power)]


def _bounds(condition: Condition, axis: int) -> list[fmpq_mpoly]:
    coordinate = condition.coordinates[axis]
    if coordinate.meaning.is_Symbol or is_algebraic(coordinate.meaning):
        return []
    if (reading := _in_one_variable(condition, coordinate.meaning)) is None:
        return []
    function, variable = reading
    if not _is_smooth_inside(function) or (found := band(function)) is None:
        return []
    value = to_flint(coordinate.scale) * condition.space.ring.gen(axis)
    lower, upper = (
        sum((weight * variable**power for power, weight in enumerate(poly.coeffs())), 0 * value)
        for poly in (found.lower, found.upper)
    )
    return [normalised(value - lower), normalised(upper - value)]


def _in_one_variable(condition: Condition, meaning: sp.Expr) -> tuple[sp.Expr, fmpq_mpoly] | None:
    """The term as a function of T, and T as an affine function of the states that runs from -1 to 1."""
    space = condition.space
    axes = {c.meaning: axis for axis, c in enumerate(condition.coordinates[: space.positions])}
    symbols = sorted(meaning.free_symbols, key=str)
    inner = symbols[0] if len(symbols) == 1 else meaning.args[0]
    if not axes.keys() >= set(symbols) or (parts := linear_parts(inner)) is None or not parts[0]:
        return None
    slopes, middle = parts
    factor = slopes[min(slopes, key=str)]
    variable, reach = space.ring.constant(0), sp.S.Zero
    for symbol, slope in slopes.items():
        coordinate, (low, high) = condition.coordinates[axes[symbol]], space.box[axes[symbol]]
        if low is None or high is None or not (weight := coordinate.scale * slope / factor).is_Rational:
            return None
        middle += slope * (coordinate.centre + coordinate.scale * to_sympy((low + high) / 2))
        variable += to_flint(weight) * (space.ring.gen(axes[symbol]) - (low + high) / 2)
        reach += abs(weight) * to_sympy((high - low) / 2)
    moved = middle + factor * reach * T
    function = (
        meaning.xreplace({inner: moved}) if len(symbols) == 1 else meaning.func(moved, *meaning.args[1:])
    )
    return (function, variable / to_flint(reach)) if reach and function.free_symbols == {T} else None


def _is_smooth_inside(function: sp.Expr) -> bool:
    """A root may have its zero at an end."""
    for hazard in hazards([function]):
        low, high = enclose(hazard.base, {T: (sp.S.NegativeOne, sp.S.One)})
        if not (low > 0 or high < 0 or (low == 0 and linear_parts(hazard.base))):
            return False
    return True
