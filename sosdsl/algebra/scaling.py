"""The coordinates ξ = (x − centre)/scale in which polynomials are written."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from sosdsl.algebra.numbers import decimal, to_sympy
from sosdsl.algebra.sets import simplify_set
from sosdsl.arrays import Floats
from sosdsl.language.model import Equilibrium, Model, Point, Relation

# The centre stays 0 until the range is this many of its widths from 0. Terms are then the user's own, and
# what is zero at the origin or on an axis is zero in floating point too.
_FARTHEST_UNSHIFTED = 3
_WIDEST_DOMAIN = 4  # in reaches of the data; a wider domain says nothing about the size of a state


@dataclass(frozen=True)
class Axis:
    """`low` and `high` are the working range: the bounds, or the data's reach where there are none."""

    centre: sp.Rational
    scale: sp.Rational
    low: float
    high: float


@dataclass(frozen=True)
class Scaling:
    axes: dict[sp.Symbol, Axis]  # states, then inputs

    @cached_property
    def centres(self) -> Floats:
        return np.array([float(axis.centre) for axis in self.axes.values()])

    @cached_property
    def scales(self) -> Floats:
        return np.array([float(axis.scale) for axis in self.axes.values()])

    @cached_property
    def low(self) -> Floats:
        return np.array([axis.low for axis in self.axes.values()])

    @cached_property
    def high(self) -> Floats:
        return np.array([axis.high for axis in self.axes.values()])


def named_points(model: Model) -> list[Point]:
    """The states at which the clauses say something."""
    points: list[Point] = []
    for clause in model.clauses:
        match clause.statement:
            case Equilibrium(points=named) | Relation(at=named):
                points += named
    return list(dict.fromkeys(points))


def choose_scaling(model: Model, data_low: Floats | None = None, data_high: Floats | None = None) -> Scaling:
    """`data_low` and `data_high` run over states and inputs, with NaN where nothing was measured."""
    points = named_points(model)
    domain = simplify_set(tuple((x.symbol, (x.low, x.high)) for x in model.variables), model.domain)
    axes = {}
    for position, variable in enumerate(model.variables):
        low, high = float(variable.low), float(variable.high)
        seen = [low, high] + [float(point[position]) for point in points if position < len(point)]
        seen += [float(reach[position]) for reach in (data_low, data_high) if reach is not None]
        finite = [value for value in seen if math.isfinite(value)] or [0.0]
        least, most = min(finite), max(finite)
        if domain and variable.symbol in domain.box:
            # A ball or a simplex bounds its states too. Equal scales let their conditions share work.
            first, last = map(float, domain.box[variable.symbol])
            if last - first < (math.inf if data_low is None else _WIDEST_DOMAIN * (most - least)):
                least, most = min(least, first), max(most, last)
        slack = 0.0 if least < most else abs(least) or 1.0
        axes[variable.symbol] = axis_for(max(low, least - slack), min(high, most + slack))
    return Scaling(axes)


def axis_for(low: float, high: float) -> Axis:
    reach = max(abs(low), abs(high))
    if low == high or reach <= _FARTHEST_UNSHIFTED * (high - low):
        return Axis(sp.S.Zero, to_sympy(decimal(reach or 1.0, 4)), low, high)
    digits = 3 + math.ceil(math.log10(reach / (high - low)))
    centre = to_sympy(decimal((low + high) / 2, digits))
    return Axis(centre, to_sympy(decimal((high - low) / 2, 4)), low, high)
