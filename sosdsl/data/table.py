"""A sheet's columns as arrays in the model's order, before its rows are sorted into runs."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.data.columns import RUN, TIME, Roles, listed, loose, missing
from sosdsl.data.numbers import read_numbers
from sosdsl.data.sheet import Cells, Sheet
from sosdsl.data.times import read_dates, with_date
from sosdsl.errors import Error
from sosdsl.language.hints import counted
from sosdsl.language.model import Model

_DATE = "<date>"
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Samples:
    """One entry for each row of `sheet`. `runs` indexes `labels`, and is -1 where the cell is empty."""

    sheet: Sheet
    columns: dict[str, int]  # the position of each role that was found
    times: Floats | None
    wraps: bool  # the times are clock times
    states: Floats
    inputs: Floats
    rates: Floats | None
    runs: Indices | None
    labels: list[str]
    notes: list[str]


def read_samples(model: Model, sheet: Sheet, roles: Roles, inputs_only: bool = False) -> Samples:
    found = roles.find(sheet.headers, sheet.name)
    states = [] if inputs_only else [state.name for state in model.states]
    inputs = [signal.name for signal in model.inputs]
    rates = [f"{state}'" for state in states]
    hidden = {state.name for state in model.learning.hidden}
    for name in (*states, *inputs):
        if name not in found and name not in hidden:
            advice = f", or write `hidden {name}` if it was not measured" * (name in states)
            raise missing(name, name, sheet.headers, sheet.name, advice)
    found = {key: found[key] for key in (*states, *inputs, *rates, TIME, RUN) if key in found}
    cells = {key: sheet.column(k) for key, k in found.items()}
    count = _row_count(sheet, found, cells)
    dated = read_dates(sheet, found[TIME], cells[TIME]) if TIME in cells else None
    if dated and dated.wraps:
        for k, header in enumerate(sheet.headers):
            if loose(header) == "date" and k not in found.values():
                dated, found[_DATE] = with_date(sheet, k, dated), k
                break
    notes = []
    if unused := [each.strip() for k, each in enumerate(sheet.headers) if each and k not in found.values()]:
        notes.append(f"{sheet.name}: unused column{'s' * (len(unused) > 1)} {listed(unused)}")
    runs, labels = _labels(cells.pop(RUN)) if RUN in cells else (None, [])
    if dated:
        del cells[TIME]
        notes.append(f"{sheet.name}: time is in {dated.unit}")
    numbers = read_numbers(sheet, {found[key]: each for key, each in cells.items()})
    values = {key: numbers[found[key]] for key in cells}
    times = dated.values if dated else values[TIME].copy() if TIME in values else None
    has_rates = any(key in values and not np.isnan(values[key]).all() for key in rates)
    if times is None and not has_rates and not model.discrete:
        advice = "" if inputs_only else f", or give derivatives in columns such as `{rates[0]}`"
        raise missing("time", "time", sheet.headers, sheet.name, advice)
    samples = Samples(
        sheet=sheet,
        columns=found,
        times=times,
        wraps=bool(dated and dated.wraps),
        states=_stack(values, states, count),
        inputs=_stack(values, inputs, count),
        rates=_stack(values, rates, count) if has_rates else None,
        runs=runs,
        labels=labels,
        notes=notes,
    )
    if runs is not None and not all(map(str.isdigit, labels)):
        _check_labels(samples, runs)
    return samples


def time_units(notes: Sequence[str]) -> list[str]:
    """Those that `read_samples` noted for columns of dates or clock times."""
    return [unit for note in notes for unit in re.findall(r": time is in (days|seconds)\b", note)]


def _check_labels(samples: Samples, runs: Indices) -> None:
    """A summary row, or a label that is typed in two ways, would pass for a run of its own."""
    sheet, column, times = samples.sheet, samples.columns[RUN], samples.times
    spellings: dict[str, int] = {}
    for run, label in enumerate(samples.labels):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".:")
        if plain in _SUMMARIES and np.flatnonzero(runs == run)[0] == len(runs) - 1:
            raise sheet.error(len(runs) - 1, column, f"`{label}` seems to sum up the rows above; remove it")
        twin = spellings.setdefault(plain, run)
        if twin != run and times is not None and not np.isin(times[runs == run], times[runs == twin]).any():
            message = f"`{label}` may be the run `{samples.labels[twin]}`; spell them alike, or further apart"
            raise sheet.error(int((runs == run).argmax()), column, message)


def _row_count(sheet: Sheet, found: dict[str, int], cells: dict[str, Cells]) -> int:
    (first, count), *others = ((sheet.headers[found[key]], len(each)) for key, each in cells.items())
    for header, length in others:
        if length != count:
            raise Error(
                f"{sheet.name}: column `{first}` has {counted(count, 'value')}, but `{header}` has {length:,}"
            )
    if not count:
        raise Error(f"{sheet.name} has a header but no rows")
    return count


def _stack(values: dict[str, Floats], keys: Sequence[str], count: int) -> Floats:
    stacked = np.empty((count, len(keys)))
    for k, key in enumerate(keys):
        stacked[:, k] = values.get(key, np.nan)
    return stacked


def _labels(cells: Cells) -> tuple[Indices, list[str]]:
    """Runs are numbered in the order in which they first appear. Only where the label changes is it read."""
    column = cells if isinstance(cells, np.ndarray) else np.array(cells, dtype=object)
    starts = np.flatnonzero(np.concatenate([[True], column[1:] != column[:-1]]))
    heads = column[starts].astype(str) if column.dtype.kind in "mM" else column[starts]
    lengths = np.diff(starts, append=len(column))
    if heads.dtype.kind in "iu" and len(np.unique(heads)) == len(heads):  # nothing to tidy or to join
        return np.repeat(np.arange(len(heads)), lengths), list(map(str, heads.tolist()))
    numbers: dict[str, int] = {}
    codes = {}
    for head in dict.fromkeys(heads.tolist()):
        text = str(int(head) if isinstance(head, float) and head.is_integer() else head)
        label = " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
        if label not in ("", "nan", "NaT", "<NA>"):
            codes[head] = numbers.setdefault(label, len(numbers))
    runs = np.array([codes.get(head, -1) for head in heads.tolist()], dtype=np.intp)
    return np.repeat(runs, lengths), list(numbers)
