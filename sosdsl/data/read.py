"""Measurements, from wherever the user keeps them, as the runs of a model."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.data.columns import Roles
from sosdsl.data.domain import count_outside
from sosdsl.data.files import from_file
from sosdsl.data.runs import Data, Run
from sosdsl.data.sheet import Sheet, from_frame, from_mapping, is_frame
from sosdsl.data.split import split_runs
from sosdsl.data.table import read_samples, time_units
from sosdsl.errors import Error
from sosdsl.language.model import Model, Table


def read_data(model: Model, data: object = None) -> Data:
    """`data` is a path, a DataFrame, a dict of columns, a `Data` or a list of these; None for the model's."""
    if isinstance(data, Data):
        return _checked(model, data)
    if data is None:
        parts = [_read_table(model, table) for table in model.tables]
    else:
        sources = list(data) if isinstance(data, list | tuple) else [data]
        if not sources:
            raise Error("the list of data is empty")
        names = ["data"] if len(sources) == 1 else [f"data[{k}]" for k in range(len(sources))]
        parts = [_read_given(model, source, name) for source, name in zip(sources, names, strict=True)]
    runs = [run for _, part in parts for run in part.runs]
    if len(parts) > 1:
        runs = _distinct(runs, [name for name, part in parts for _ in part.runs])
    _check_measured(model, runs)
    _check_units(parts)
    return Data(tuple(runs), tuple(note for _, part in parts for note in part.notes))


def read_inputs(model: Model, path: object) -> tuple[Floats, Floats]:
    """The times (rows,) and the inputs (rows, inputs) of one run. With no time column, steps count from 0."""
    if not model.inputs:
        raise Error("the model has no inputs")
    sheet, roles = _open(model, path, "inputs")
    runs, _ = split_runs(model, read_samples(model, sheet, roles, inputs_only=True))
    if len(runs) > 1:
        raise Error(f"{sheet.name} holds {len(runs):,} runs; a simulation takes the inputs of one")
    times, inputs = runs[0].times, runs[0].inputs
    return np.arange(len(inputs), dtype=np.float64) if times is None else times, inputs


def _read_table(model: Model, table: Table) -> tuple[str, Data]:
    roles = Roles(model, table.columns, strict=True)
    try:
        return table.path, _read(model, from_file(model.folder / table.path, table.path, roles), roles)
    except Error as error:
        raise Error(error.message, table.span) from None


def _read_given(model: Model, source: object, name: str) -> tuple[str, Data]:
    if isinstance(source, Data):
        return name, _checked(model, source)
    sheet, roles = _open(model, source, name)
    return sheet.name, _read(model, sheet, roles)


def _open(model: Model, source: object, name: str) -> tuple[Sheet, Roles]:
    """The sheet, with the mapping of the `data` line that fits its headers best."""
    mappings = {tuple(table.columns.items()): table.columns for table in model.tables} or {(): {}}
    choices = [Roles(model, mapping, strict=False) for mapping in mappings.values()]
    sheets, failures = [], []
    for roles in choices:
        try:
            sheets.append((_sheet(source, name, roles), roles))
        except Error as error:
            failures.append(error)
    if not sheets:
        raise failures[0]
    return max(sheets, key=lambda each: len(each[1].named_by(each[0].headers)))


def _sheet(source: object, name: str, roles: Roles) -> Sheet:
    if isinstance(source, str | os.PathLike):
        return from_file(Path(source), str(source), roles)
    if is_frame(source):
        return from_frame(source, name)
    if isinstance(source, Mapping):
        return from_mapping(source, name)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return from_mapping({header: source[header] for header in source.dtype.names}, name)
    kind = type(source).__name__
    raise Error(f"{name} must be a path, a pandas DataFrame or a dict of named columns, not {kind}")


def _read(model: Model, sheet: Sheet, roles: Roles) -> Data:
    samples = read_samples(model, sheet, roles)
    outside = count_outside(model, samples.states, samples.inputs)
    runs, notes = split_runs(model, samples)
    if outside:
        share = f"{outside:,} of {len(samples.states):,} rows {'lies' if outside == 1 else 'lie'}"
        notes.append(f"{sheet.name}: {share} outside the domain; all rows are used")
    return Data(tuple(runs), (*samples.notes, *notes))


def _distinct(runs: list[Run], tables: list[str]) -> list[Run]:
    """Where two tables use one label, each of those runs is named after its table too."""
    counts = Counter(run.name for run in runs)
    seen: Counter[str] = Counter()
    renamed = []
    for run, table in zip(runs, tables, strict=True):
        name = run.name if counts[run.name] == 1 or run.name == table else f"{table}: {run.name}"
        seen[name] += 1
        renamed.append(replace(run, name=name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return renamed


def _check_measured(model: Model, runs: list[Run]) -> None:
    for k, state in enumerate(model.states):
        measured = any(not np.isnan(run.states[:, k]).all() for run in runs)
        if runs and not measured and state.symbol not in model.learning.hidden:
            raise Error(
                f"the column of `{state.name}` is empty; if it was not measured, write `hidden {state.name}`"
            )


def _check_units(parts: list[tuple[str, Data]]) -> None:
    tables = {unit: name for name, part in parts for unit in time_units(part.notes)}
    if len(tables) > 1:
        both = " and ".join(f"in {unit} in {name}" for unit, name in tables.items())
        raise Error(f"time is {both}; write the times of all tables in one way")


def _checked(model: Model, data: Data) -> Data:
    for run in data.runs:
        if run.states.shape[1:] != (len(model.states),) or run.inputs.shape[1:] != (len(model.inputs),):
            raise Error(f"the run `{run.name}` was read for a model with other states or inputs")
    return data
