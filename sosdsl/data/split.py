"""Sorting a table's rows into runs."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sosdsl.arrays import Floats, Indices
from sosdsl.data.columns import RUN, TIME
from sosdsl.data.runs import Run
from sosdsl.data.table import Samples
from sosdsl.errors import Error
from sosdsl.language.hints import counted
from sosdsl.language.model import Model

_OFF_GRID = 0.15  # of a step: as much as months, or rounded times, stray from their grid
_MOSTLY = 0.9  # of the gaps must be on the grid
_LEAST_TRAJECTORY = 3  # rows in rising time; shuffled rows rise for 2 on average
_MOST_SKIPPED = 10  # steps for each row


@dataclass(frozen=True)
class _Rows:
    """`origin` is each row's position in the sheet."""

    origin: Indices
    runs: Indices
    times: Floats | None
    states: Floats
    inputs: Floats
    rates: Floats | None

    def take(self, rows: Indices) -> _Rows:
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if each is not None})

    @property
    def starts(self) -> NDArray[np.bool_]:
        return np.concatenate([[True], self.runs[1:] != self.runs[:-1]])


def split_runs(model: Model, samples: Samples) -> tuple[list[Run], list[str]]:
    """The runs, named by their labels, and notes on what was filled in."""
    count = len(samples.states)
    labels = np.zeros(count, np.intp) if samples.runs is None else samples.runs
    rows = _Rows(np.arange(count), labels, samples.times, samples.states, samples.inputs, samples.rates)
    rows = _in_order(samples, _placed(samples, rows))
    if rows.times is not None:
        repeated = np.concatenate([[False], rows.times[1:] == rows.times[:-1]]) & ~rows.starts
        if repeated.any():
            rows = _merged(samples, rows, repeated) if rows.rates is None else replace(rows, times=None)
    if rows.times is None and rows.rates is None:
        _check_unbroken(samples, rows)
    notes = _hold_inputs(model, samples, rows)
    if model.discrete and rows.rates is None and rows.times is not None:
        steps = _steps(np.diff(rows.times)[~rows.starts[1:]])
        if steps is None:
            notes.append(f"{samples.sheet.name}: the times are uneven, so each row is taken as one step")
        elif skipped := int(steps.sum()) - len(steps):
            rows = _with_skipped_steps(samples, rows, rows.times, steps)
            notes.append(
                f"{samples.sheet.name}: the times skip {counted(skipped, 'step')}, taken as not measured"
            )
    edges = [*np.flatnonzero(rows.starts).tolist(), len(rows.origin)]
    names = samples.labels or [samples.sheet.name]
    parts = [_cut(each, edges) for each in (rows.times, rows.states, rows.inputs, rows.rates)]
    return list(map(Run, [names[k] for k in rows.runs[edges[:-1]].tolist()], *parts, strict=True)), notes


def _cut(array: Floats | None, edges: list[int]) -> list[Any]:
    count, lengths = len(edges) - 1, np.diff(edges)
    if array is None:
        return [None] * count
    if lengths.min() == lengths.max():  # much faster for thousands of short runs
        return list(array.reshape(count, lengths[0], *array.shape[1:]))
    return [array[start:end] for start, end in pairwise(edges)]


def _placed(samples: Samples, rows: _Rows) -> _Rows:
    """Drops the rows that hold nothing. The others need a run and, unless they give rates, a time."""
    unplaced = rows.runs < 0 if rows.times is None else (rows.runs < 0) | np.isnan(rows.times)
    if not unplaced.any():
        return rows
    blocks = [each for each in (rows.states, rows.inputs, rows.rates) if each is not None]
    rows = rows.take(np.flatnonzero(~unplaced | ~np.isnan(np.hstack(blocks)).all(axis=1)))
    if not len(rows.origin):
        raise Error(f"{samples.sheet.name} holds no values")
    if (rows.runs < 0).any():
        raise _error(samples, rows, int(rows.runs.argmin()), RUN, "it is empty; every row needs its run")
    if rows.times is not None and np.isnan(rows.times).any():
        if rows.rates is None:
            raise _error(samples, rows, int(np.isnan(rows.times).argmax()), TIME, "the time is missing")
        return replace(rows, times=None)
    return rows


def _in_order(samples: Samples, rows: _Rows) -> _Rows:
    if (rows.runs[1:] < rows.runs[:-1]).any():
        rows = rows.take(np.argsort(rows.runs, kind="stable"))
    if rows.times is None:
        return rows
    backwards = (rows.times[1:] < rows.times[:-1]) & ~rows.starts[1:]
    if not backwards.any():
        return rows
    if rows.rates is not None and samples.wraps:
        return replace(rows, times=None)
    if samples.wraps:
        message = "the clock goes back here; add the date, or a `run` column"
        raise _error(samples, rows, int(backwards.argmax()) + 1, TIME, message)
    if rows.rates is None:
        _check_sortable(samples, rows, rows.times, np.flatnonzero(backwards) + 1)
    return rows.take(np.lexsort((rows.times, rows.runs)))


def _check_sortable(samples: Samples, rows: _Rows, times: Floats, turns: Indices) -> None:
    """Sorting would shuffle trajectories that follow each other, or order the rows by a temperature."""
    if samples.sheet.headers[samples.columns[TIME]].strip() == "T":
        message = "it falls here, so it may not be the time; name the time on the `data` line, or call it `t`"
        raise _error(samples, rows, int(turns[0]), TIME, message)
    edges = np.union1d(turns, [*np.flatnonzero(rows.starts), len(times)])
    if np.median(np.diff(edges)) < _LEAST_TRAJECTORY:
        return
    for turn, place in zip(turns, np.searchsorted(edges, turns), strict=True):
        before, after = slice(edges[place - 1], turn), slice(turn, edges[place + 1])
        earlier, later = times[before], times[after]
        overlap = min(np.sum(earlier >= later[0]), np.sum(later <= earlier[-1]), np.sum(later >= earlier[0]))
        measured = [~np.isnan(rows.states[part]).all(axis=0) for part in (before, after)]
        if overlap > 1 and min(len(earlier), len(later)) >= _LEAST_TRAJECTORY and np.all(measured, 0).any():
            advice = "give each trajectory its own label in a `run` column, or sort the rows if they are one"
            raise _error(samples, rows, int(turn), TIME, f"the time starts again here; {advice}")


def _check_unbroken(samples: Samples, rows: _Rows) -> None:
    """With no times, rows are consecutive steps. Empty rows between all of them are only spacing."""
    broken = np.isin(rows.origin, samples.sheet.breaks)[~rows.starts]
    if broken.any() and not broken.all():
        line = samples.sheet.row(int(rows.origin[~rows.starts][broken.argmax()]))
        raise Error(
            f"{samples.sheet.name}, {line}: the empty row above could be a step that was not measured, or "
            "the end of a trajectory; write NA in its cells, add a `run` column, or remove it"
        )


def _merged(samples: Samples, rows: _Rows, repeated: NDArray[np.bool_]) -> _Rows:
    """Rows at one time become one, if no state is measured twice and the inputs agree."""
    firsts = np.flatnonzero(~repeated)
    counts = np.add.reduceat(~np.isnan(rows.states), firsts, dtype=np.intp)
    inputs = np.fmax.reduceat(rows.inputs, firsts)
    clashes = (counts > 1).any(axis=1) | (inputs > np.fmin.reduceat(rows.inputs, firsts)).any(axis=1)
    if clashes.any():
        first = int(firsts[clashes.argmax()])
        earlier = samples.sheet.row(int(rows.origin[first]))
        advice = " in the same run" if samples.labels else "; to separate trajectories, add a `run` column"
        raise _error(samples, rows, first + 1, TIME, f"this time is also that of {earlier}{advice}")
    return replace(rows.take(firsts), states=np.fmax.reduceat(rows.states, firsts), inputs=inputs)


def _hold_inputs(model: Model, samples: Samples, rows: _Rows) -> list[str]:
    """An input keeps its value until the next one, so that fills its empty cells, in place."""
    notes = []
    for signal, values in zip(model.inputs, rows.inputs.T, strict=True):
        empty = np.isnan(values)
        if not empty.any():
            continue
        unknown = empty if rows.times is None and rows.rates is not None else empty & rows.starts
        if unknown.any():
            message = "it is empty, and there is no earlier value of this input to hold"
            raise _error(samples, rows, int(unknown.argmax()), signal.name, message)
        values[:] = values[np.maximum.accumulate(np.where(empty, 0, np.arange(len(values))))]
        cells = counted(int(empty.sum()), "empty cell")
        notes.append(f"{samples.sheet.name}: `{signal.name}` keeps its last value in {cells}")
    return notes


def _steps(gaps: Floats) -> Floats | None:
    """How many steps of a map each gap between rows spans. None if the times lie on no grid."""
    if not len(gaps) or gaps.max() < 1.5 * gaps.min():
        return np.ones(len(gaps))
    for short in (gaps.min(), np.quantile(gaps, 1 - _MOSTLY, method="lower")):
        spans = gaps / gaps[gaps < 1.5 * short].mean()
        steps = np.maximum(np.rint(spans), 1)
        if np.mean(np.abs(spans - steps) <= _OFF_GRID + 0.01 * steps) >= _MOSTLY:
            return steps
    return None


def _with_skipped_steps(samples: Samples, rows: _Rows, times: Floats, steps: Floats) -> _Rows:
    """With an unmeasured row for each step that is left out."""
    inside = ~rows.starts[1:]
    if steps.sum() > _MOST_SKIPPED * len(times) + 1000:
        step = np.diff(times)[inside][steps.argmax()] / steps.max()
        message = f"the times jump by {steps.max():,.0f} steps of {step:g}; start a new `run` here"
        raise _error(samples, rows, int(np.flatnonzero(inside)[steps.argmax()]) + 1, TIME, message)
    copies = np.ones(len(times), np.intp)
    copies[:-1][inside] = steps
    source = np.repeat(np.arange(len(times)), copies)
    offsets = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
    filled = rows.take(source)
    filled.states[offsets > 0] = np.nan
    return replace(filled, times=times[source] + offsets * (np.diff(times, append=0) / copies)[source])


def _error(samples: Samples, rows: _Rows, row: int, role: str, message: str) -> Error:
    return samples.sheet.error(int(rows.origin[row]), samples.columns[role], message)
