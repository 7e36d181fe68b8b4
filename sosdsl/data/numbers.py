"""Cells as numbers, with a decimal point or a decimal comma. A reading is never guessed."""

import re

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.data.sheet import Cells, Sheet, Stored

MISSING = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
    "-",
    "–",
    "—",
    ".",
}
_BLANKS = " \u00a0\u202f\u2009'’"  # between groups of digits


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_BLANKS}]\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][-+]?\d+)?")


_FORMS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    ".": str.maketrans("dD", "ee", f",{_BLANKS}"),
    ",": str.maketrans(",dD", ".ee", f".{_BLANKS}"),
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    text = _tidy(cell)
    return any(form.fullmatch(text) for form in _FORMS.values())


def read_numbers(sheet: Sheet, columns: dict[int, Cells]) -> dict[int, Floats]:
    """A column that reads both ways, such as one of `1,234`, follows the table's other columns."""
    readings = {k: _readings(sheet, k, cells) for k, cells in columns.items()}
    marks = {mark for each in readings.values() if len(each) == 1 for mark in each if mark}
    numbers = {}
    for k, each in readings.items():
        if len(each) == 1:
            (numbers[k],) = each.values()
        else:
            numbers[k] = each[next(iter(marks)) if len(marks) == 1 else _usual_mark(sheet, k, each)]
        infinite = np.isinf(numbers[k])
        if infinite.any():
            message = "the value is infinite; leave the cell empty if it was not measured"
            raise sheet.error(int(infinite.argmax()), k, message)
    return numbers


def _readings(sheet: Sheet, column: int, cells: Cells) -> dict[str, Floats]:
    """The column's values under each decimal mark that fits it; under "" if it shows no mark."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "mM":
            raise sheet.error(0, column, "it holds dates, not numbers")
        return {"": cells.astype(np.float64, copy=False)}
    if Stored in set(map(type, cells)):
        stored = np.array([type(cell) is Stored for cell in cells])
        readings = _readings(sheet, column, ["nan" if type(cell) is Stored else cell for cell in cells])
        for reading in readings.values():
            reading[stored] = [float(cell) for cell in cells if type(cell) is Stored]
        return readings
    joined = "\n".join(cells)
    if "_" not in joined and not ("," in joined and "." in joined):
        mark = "," if "," in joined else "." if "." in joined else ""
        values = _floats([cell.replace(",", ".") for cell in cells] if mark == "," else cells)
        # Nearly always one cell shows that the mark cannot be grouping digits.
        other = _FORMS["." if mark == "," else ","]
        if values is not None and not mark:
            return {"": values}
        if values is not None and any(
            c != "." and mark in c and not other.fullmatch(_tidy(c)) for c in cells
        ):
            return {mark: values}
    return _careful_readings(sheet, column, ["" if is_missing(cell) else _tidy(cell) for cell in cells])


def _floats(cells: list[str]) -> Floats | None:
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        try:
            return np.array([np.nan if is_missing(cell) else float(cell) for cell in cells])
        except ValueError:
            return None


def _careful_readings(sheet: Sheet, column: int, cells: list[str]) -> dict[str, Floats]:
    readings, failures = {}, []
    for mark, form in _FORMS.items():
        failure = next((k for k, cell in enumerate(cells) if cell and not form.fullmatch(cell)), None)
        if failure is None:
            readings[mark] = np.array([cell.translate(_PLAIN[mark]) or "nan" for cell in cells], np.float64)
        else:
            failures.append(failure)
    if not readings:
        row = max(failures)
        problem = (
            "has another decimal mark than the cells above" if is_number(cells[row]) else "is not a number"
        )
        raise sheet.error(row, column, f"`{cells[row][:40]}` {problem}")
    if len(readings) == 2 and np.array_equal(readings["."], readings[","], equal_nan=True):
        return {"": readings["."]}
    return readings


def _usual_mark(sheet: Sheet, column: int, readings: dict[str, Floats]) -> str:
    """Where the table gives no sign: a point is decimal, and so is a comma between semicolons."""
    point, comma = readings["."], readings[","]
    differs = np.abs(point - comma) > 0
    row = int(differs.argmax())
    has_comma = abs(point[row]) > abs(comma[row])
    # Between semicolons, 1.234 beside 987 is how a spreadsheet writes counts.
    counts = sheet.separator == ";" and bool((np.abs(point[~differs]) >= 100).any())
    if not has_comma and not counts:
        return "."
    if has_comma and sheet.separator == ";":
        return ","
    choices = f"could be {point[row]:.15g} or {comma[row]:.15g}"
    advice = (
        "save the numbers with no thousands separator, and with a decimal point and commas between columns"
    )
    raise sheet.error(row, column, f"`{sheet.column(column)[row]}` {choices}; {advice}")


def _tidy(cell: str) -> str:
    return cell.strip().replace("−", "-").replace("．", ".")
