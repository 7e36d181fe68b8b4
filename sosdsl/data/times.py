"""A time column that holds dates or clock times."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.data.numbers import is_missing, is_number
from sosdsl.data.sheet import Cells, Sheet

_DAYS = [
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%Y/%m", "%m/%Y", "%d.%m.%Y", "%d.%m.%y"),
    *(
        form
        for year in "Yy"
        for form in (f"%d/%m/%{year}", f"%m/%d/%{year}", f"%d-%m-%{year}", f"%m-%d-%{year}")
    ),
    *("%y/%m/%d", "%y-%m-%d", "%d-%b-%y"),
    *(
        form
        for name in "bB"
        for form in (f"%d %{name} %Y", f"%d-%{name}-%Y", f"%{name} %d %Y", f"%{name} %Y")
    ),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
# YYYYMM, and then any of DD, hh, mm and ss.
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?)?)?"
)
_DAY = 86_400


@dataclass(frozen=True)
class Dated:
    """`wraps` marks clock times, which cannot be sorted since they start again at midnight."""

    values: Floats
    unit: str
    wraps: bool = False


def read_dates(sheet: Sheet, column: int, cells: Cells) -> Dated | None:
    """Dates become days since the first, and clock times seconds. None if the column holds plain numbers."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind == "m":
            if np.datetime_data(cells.dtype)[0] in ("M", "Y"):
                raise sheet.error(0, column, "months and years have no fixed length; give them as numbers")
            return Dated(cells / np.timedelta64(1, "s"), "seconds")
        if cells.dtype.kind != "M":
            known = cells[~np.isnan(cells)]
            if not (len(known) and all(_COMPACT.fullmatch(f"{number:.15g}") for number in known)):
                return None
            return read_dates(sheet, column, [f"{number:.15g}" for number in cells])
        moments = cells.astype(np.promote_types(cells.dtype, "datetime64[s]"))
        first = np.nanmin(moments) if not np.isnat(moments).all() else moments[0]
        return Dated(
            (moments - first) / np.timedelta64(1, "D"),
            _days_since(re.sub(r"\.0+$", "", str(first)).replace("T", " ")),
        )
    sample = next((cell.strip() for cell in cells if not is_missing(cell)), "0")
    if is_number(sample) and not _COMPACT.fullmatch(sample):
        return None
    filled = {k: cell.strip() for k, cell in enumerate(cells) if not is_missing(cell)}
    if is_number(sample) and not all(
        _COMPACT.fullmatch(c) and len(c) == len(sample) for c in filled.values()
    ):
        return None
    values = np.full(len(cells), np.nan)
    if _CLOCK.fullmatch(sample):
        values[list(filled)] = [_seconds(sheet, column, k, cell) for k, cell in filled.items()]
        return Dated(values, "seconds", wraps=True)
    dates = _dates(sheet, column, filled)
    start = min(dates)
    values[list(filled)] = [(date - start).total_seconds() / _DAY for date in dates]
    return Dated(values, _days_since(str(start)))


def _days_since(start: str) -> str:
    return f"days since {start.removesuffix(' 00:00:00')}"


def with_date(sheet: Sheet, column: int, clock: Dated) -> Dated:
    """Clock times on the days of another column, as loggers write them."""
    days = read_dates(sheet, column, sheet.column(column))
    if days is None or not days.unit.startswith("days"):
        raise sheet.error(0, column, "beside clock times, this column must hold dates")
    return Dated(days.values * _DAY + clock.values, days.unit.replace("days", "seconds"))


def _seconds(sheet: Sheet, column: int, row: int, cell: str) -> float:
    match = _CLOCK.fullmatch(cell)
    if match is None:
        raise sheet.error(row, column, f"`{cell[:40]}` is not a time like those above it")
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return days * _DAY + hours * 3600 + minutes * 60 + seconds


def _dates(sheet: Sheet, column: int, cells: dict[int, str]) -> list[datetime]:
    """The one reading that fits every cell."""
    rows = list(cells)
    readings: list[list[datetime]] = []
    furthest = 0
    for reader in [_compact] if _COMPACT.fullmatch(cells[rows[0]]) else _readers(cells[rows[0]]):
        dates: list[datetime] = []
        try:
            dates.extend(map(reader, cells.values()))
        except ValueError:
            furthest = max(furthest, len(dates))
            continue
        readings.append(dates)
        if reader == datetime.fromisoformat:
            break
    if not readings:
        problem = "is not a date like those above it" if furthest else "is not a number, a date or hh:mm:ss"
        raise sheet.error(rows[furthest], column, f"`{cells[rows[furthest]][:40]}` {problem}")
    dates = readings[0]
    for k, row in enumerate(rows):
        if (dates[k].tzinfo is None) != (dates[0].tzinfo is None):
            raise sheet.error(row, column, "some of the dates have a time zone and some have none")
        for other in readings[1:]:
            if other[k] != dates[k]:
                choices = f"{dates[k].date()} or {other[k].date()}"
                raise sheet.error(
                    row, column, f"`{cells[row]}` could be {choices}; write dates as YYYY-MM-DD"
                )
    return dates


def _compact(cell: str) -> datetime:
    return datetime.strptime(cell, "%Y%m%d%H%M%S"[: len(cell) - 2])


def _readers(sample: str) -> Iterator[Callable[[str], datetime]]:
    yield datetime.fromisoformat
    for day in _DAYS:
        for clock in _CLOCKS[1:] if ":" in sample else _CLOCKS[:1]:
            yield _reader(day + clock)


def _reader(form: str) -> Callable[[str], datetime]:
    return lambda cell: datetime.strptime(cell.replace(",", " "), form)
