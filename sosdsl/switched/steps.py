"""From a model and its runs to the problem on arrays."""

from fractions import Fraction

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.data.runs import Data
from sosdsl.errors import Error
from sosdsl.language.model import Model, Switched
from sosdsl.switched.problem import Problem, Tolerance

MOST_COLUMNS = 500  # of all matrices together

_MOST_MATRIX_COLUMNS = 64
_MOST_COUPLED_ENTRIES = 400  # of one matrix, in the norms that couple its rows
_MOST_ELLIPSOID_ENTRIES = 16
_LARGEST_VALUE, _LARGEST_SETTING = 1e50, 1e30  # so that products of their squares do not overflow


def statement(model: Model) -> Switched:
    if model.switched is None:
        raise Error(f"{model.file} has no `switched` statement")
    return model.switched


def tolerance_of(model: Model) -> Tolerance:
    switched = statement(model)
    numbers = (switched.tau, switched.eps, switched.gap, switched.bound)
    tau, eps, gap, bound = (Fraction(int(number.p), int(number.q)) for number in numbers)
    return Tolerance(tau, eps, gap, bound, switched.norm)


def column_names(model: Model) -> list[str]:
    return [variable.name for variable in model.variables] + ["1"] * statement(model).affine


def check_limits(model: Model) -> None:
    switched, columns = statement(model), len(column_names(model))
    coupled = columns * (1 if switched.norm == "linf" else len(model.states))
    limits = {
        "columns in a matrix": (columns, _MOST_MATRIX_COLUMNS),
        "columns in all matrices together": (columns * (switched.modes or 1), MOST_COLUMNS),
        f"entries in a matrix with `norm: {switched.norm}`": (coupled, _MOST_COUPLED_ENTRIES),
        "entries in an ellipsoid of `centre: mve`": (coupled * switched.mve, _MOST_ELLIPSOID_ENTRIES),
    }
    for what, (size, limit) in limits.items():
        if size > limit:
            raise Error(f"this model has {size:,} {what}; the limit is {limit}", switched.span)
    for name in ("tau", "eps", "gap", "bound"):
        value = getattr(switched, name)
        if value and not 1 / _LARGEST_SETTING <= value <= _LARGEST_SETTING:
            raise Error(
                f"`{name}` must be from {1 / _LARGEST_SETTING:g} to {_LARGEST_SETTING:g}", switched.span
            )


def problem_of(model: Model, data: Data) -> Problem:
    """A step is a row and its `x'` columns, or else two consecutive rows of a run, with nothing missing."""
    if not data.runs:
        raise Error("a switched model needs data: add a `data` line, or give a table", statement(model).span)
    pieces = [run.states for run in data.runs]
    ends, states, columns = np.cumsum(list(map(len, pieces))), len(model.states), len(column_names(model))
    table = np.empty((columns + states, ends[-1]))  # each row of the data, over what follows it
    np.concatenate(pieces, out=table[:states].T)
    table[states:columns] = 1.0
    if model.inputs:
        np.concatenate([run.inputs for run in data.runs], out=table[states : len(model.variables)].T)
    table[columns:, :-1] = table[:states, 1:]
    table[columns:, ends - 1] = np.nan
    for run, end in zip(data.runs, ends.tolist(), strict=True):
        if run.rates is not None:
            _take_measured(table[columns:, end - len(run.rates) : end], run.rates.T)
    largest = np.maximum(table.max(axis=0), -table.min(axis=0))  # NaN where a value is missing
    if (broken := np.isnan(largest)).any():
        table = table.compress(~broken, axis=1)
    if not table.size:
        raise Error(
            "the data hold no step: that takes two consecutive rows of a run, or a row and its x' columns, "
            "with every state measured"
        )
    if np.nanmax(largest) > _LARGEST_VALUE:
        raise Error(f"the data hold values beyond {_LARGEST_VALUE:g}; use larger units, or shorter runs")
    return Problem(table[:columns], table[columns:], tolerance_of(model))


def _take_measured(following: Floats, measured: Floats) -> None:
    """Puts the x' columns in place of the next rows.

    Rows with x' columns need not follow one another. So the next row serves only a state that has no such
    column, and only where it agrees with the columns that there are.
    """
    missing = np.isnan(measured)
    if not missing.any():
        following[:] = measured
        return
    given = ~missing.all(axis=1)
    following[:, (following[given] != measured[given]).any(axis=0)] = np.nan
    following[given] = measured[given]


def skipped_steps(data: Data, count: int) -> int:
    return sum(len(run.states) - (run.rates is None) for run in data.runs) - count
