"""Measurements as arrays, in the user's units and the model's order."""

from dataclasses import dataclass

from sosdsl.arrays import Floats


@dataclass(frozen=True, slots=True)
class Run:
    """One trajectory, or one table of samples. NaN marks what was not measured."""

    name: str
    times: Floats | None  # (rows,), increasing; None where the table has no time column
    states: Floats  # (rows, states); a hidden state's column is all NaN
    inputs: Floats  # (rows, inputs), with no gaps
    rates: Floats | None  # (rows, states) from x' columns; None where the table has none


@dataclass(frozen=True)
class Data:
    runs: tuple[Run, ...] = ()
    notes: tuple[str, ...] = ()  # for the user: unused columns, rows outside the domain, the unit of dates
