"""Named columns of cells, from a file or from memory, before any cell is read as a number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sosdsl.errors import Error

type Cells = list[str] | NDArray[Any]  # text, or an array of numbers or dates


class Stored(str):
    """The text of a cell that was stored as a float. Its point is decimal, whatever other cells use."""


def as_cell(value: object) -> str:
    return Stored(value) if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Sheet:
    """A column is fetched only if it is used. `lines` numbers a file's rows; `separator` is a text file's."""

    name: str
    headers: list[str]
    column: Callable[[int], Cells]
    lines: Sequence[int] | None = None
    separator: str | None = None
    breaks: Sequence[int] = ()  # the positions that follow an empty row

    def row(self, position: int) -> str:
        return f"position {position}" if self.lines is None else f"row {self.lines[position]}"

    def error(self, position: int, column: int, message: str) -> Error:
        return Error(f"{self.name}, {self.row(position)}, column `{self.headers[column].strip()}`: {message}")


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "iloc")


def from_frame(frame: Any, name: str) -> Sheet:
    """A named index counts as a column, and so does an index of dates."""
    headers = [str(header) for header in frame.columns]
    columns = [frame.iloc[:, k] for k in range(len(headers))]
    for level, header in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if header is None and values.dtype.kind in "mM" and not {"t", "time"} & {h.lower() for h in headers}:
            header = "time"
        if header is not None and str(header) not in headers:
            headers.append(str(header))
            columns.append(values)
    return _from_columns(name, headers, columns)


def from_mapping(columns: Mapping[Any, Any], name: str) -> Sheet:
    return _from_columns(name, [str(header) for header in columns], list(columns.values()))


def _from_columns(name: str, headers: list[str], columns: list[Any]) -> Sheet:
    def column(k: int) -> Cells:
        try:
            zoned = getattr(getattr(columns[k], "dtype", None), "tz", None)  # would become slow objects
            cells = np.asarray(columns[k], dtype="datetime64[ns]" if zoned else None)
        except ValueError:
            cells = np.empty(())
        if cells.dtype.kind == "U" and not isinstance(columns[k], np.ndarray):  # keeps floats among text
            cells = np.asarray(columns[k], dtype=object)
        if cells.ndim != 1:
            raise Error(f"{name}: column `{headers[k]}` must be a flat list with one value for each row")
        if np.ma.is_masked(columns[k]):
            return list(map(as_cell, columns[k].tolist()))  # None where it is masked
        return cells if cells.dtype.kind in "biufmM" else list(map(as_cell, cells.tolist()))

    return Sheet(name, headers, column)
