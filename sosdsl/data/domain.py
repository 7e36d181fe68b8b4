"""Counting the rows that lie outside the model's domain."""

import numpy as np
import sympy as sp

from sosdsl.algebra.numeric import evaluate
from sosdsl.arrays import Floats
from sosdsl.language.model import Model

_ROUNDING = 1e-6  # relative: tables are often saved with 6 or 7 digits


def count_outside(model: Model, states: Floats, inputs: Floats) -> int:
    """A row counts only if its measured values show it."""
    values = dict(zip((each.symbol for each in model.variables), (*states.T, *inputs.T), strict=True))
    outside = np.zeros(len(states), dtype=bool)
    for variable in model.variables:
        low, high = float(variable.low), float(variable.high)
        slack = _ROUNDING * (high - low) if np.isfinite(high - low) else 0.0
        outside |= (values[variable.symbol] < low - slack) | (values[variable.symbol] > high + slack)
    with np.errstate(all="ignore"):
        for side in model.domain.nonnegative + model.domain.zero:
            terms = [evaluate(term, values, len(states)) for term in sp.Add.make_args(side)]
            total, rounding = sum(terms), _ROUNDING * sum(map(np.abs, terms))
            outside |= (np.abs(total) if side in model.domain.zero else -total) > rounding
    return int(outside.sum())
