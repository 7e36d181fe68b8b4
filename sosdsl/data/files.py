"""Finding the table in a text file or a workbook. Its header is the row that names the model's columns."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sosdsl.data import bulk
from sosdsl.data.columns import Roles, listed
from sosdsl.data.header import Row, best_header, is_comment, is_units, no_header, uncommented
from sosdsl.data.sheet import Sheet, as_cell
from sosdsl.errors import Error
from sosdsl.language.hints import counted
from sosdsl.language.limits import require

CHARACTERS = 300_000_000
WORKBOOK_CELLS = 20_000_000
TITLE_ROWS = 200  # the header is among the first so many

_USUAL_TITLE_ROWS = 5
_LINE = re.compile(r".*\n|.+")
_SEPARATORS = (",", ";", "\t", "|", " ")  # the first wins a tie


def from_file(path: Path, name: str, roles: Roles) -> Sheet:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise Error(f"cannot read {name}: save it as .xlsx or CSV")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _from_workbook(path, name, roles)
        # Bytes that are not UTF-8 can only be in names, where they stay visible and distinct.
        with open(path, encoding="utf-8-sig", errors="backslashreplace") as stream:
            text = stream.read(CHARACTERS + 1)
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    require(len(text), CHARACTERS, f"{name} has too many characters")
    if "\0" in text:
        raise Error(f"cannot read {name}: it is not UTF-8 text; save it as CSV (UTF-8) or .xlsx")
    return _from_text(text, name, roles)


def _from_text(text: str, name: str, roles: Roles) -> Sheet:
    top = [line[0].removesuffix("\n") for line in islice(_LINE.finditer(text), TITLE_ROWS + 1)]
    for searched in (top[:_USUAL_TITLE_ROWS], top[:TITLE_ROWS]):
        tops = {each: list(_split(searched, each, name, strict=False)) for each in _SEPARATORS}
        best = {each: best_header(rows, roles) for each, rows in tops.items()}
        separator = max(_SEPARATORS, key=lambda each: best[each][0])
        score, position = best[separator]
        if score[0] and score[1] >= len(roles.needed):
            break
    if not score[1]:
        raise no_header(name, roles, top)
    line, headers = tops[separator][position]
    headers = uncommented(headers, lone_mark=separator == " ")
    if separator != "," and top[line:] and top[line].startswith('"1"'):  # R leaves row names unheaded
        first = next(_split(top[line:], separator, name, strict=True, skipped=line))[1]
        headers = [""] * (len(first) == len(headers) + 1 and bool(first[-1])) + headers
    for below, cells in _split(top[line:], separator, name, strict=False, skipped=line):
        if "".join(cells).strip() and not is_comment(cells, 0) and not is_units(cells):
            break
        line = below
    body = text[sum(map(len, top[:line])) + line :].rstrip("\n")
    if len(body) >= bulk.LEAST_CHARACTERS and (columns := bulk.bulk_columns(body, headers, separator, roles)):
        rows = range(line + 1, line + 1 + len(columns[0]))
        return Sheet(name, headers, columns.__getitem__, rows, separator)
    return _sheet(
        name, headers, _split(body.split("\n"), separator, name, strict=True, skipped=line), separator
    )


def _split(lines: Iterable[str], separator: str, name: str, strict: bool, skipped: int = 0) -> Iterator[Row]:
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = skipped
    try:
        for cells in reader:
            line = skipped + reader.line_num
            yield line, cells
    except csv.Error as error:
        if strict:
            raise Error(
                f"{name}, row {line + 1}: a quote is not closed where it should be ({error})"
            ) from None


def _from_workbook(path: Path, name: str, roles: Roles) -> Sheet:
    pages = {title: rows for title, rows in _pages(path, name).items() if rows}
    best = {title: best_header(rows[:TITLE_ROWS], roles) for title, rows in pages.items()}
    most = max((score[:2] for score, _ in best.values()), default=(False, 0))
    if not most[1]:
        first = next(iter(pages.values()), [])
        raise no_header(name, roles, [", ".join(cells) for _, cells in first[:TITLE_ROWS]])
    title, *others = [title for title, (score, _) in best.items() if score[:2] == most]
    if others:
        advice = "put them on one sheet with a `run` column, or in a file each"
        raise Error(f"{name}: the sheets {listed([title, *others])} each hold the model's columns; {advice}")
    (_, headers), *rows = pages[title][best[title][1] :]
    headers = uncommented(headers)
    width = max(len(cells) for _, cells in pages[title])
    padded = ((line, cells + [""] * (width - len(cells))) for line, cells in rows)
    return _sheet(name, headers + [""] * (width - len(headers)), padded, None)


def _pages(path: Path, name: str) -> dict[str, list[Row]]:
    import openpyxl

    pages: dict[str, list[Row]] = {}
    count = 0
    with open(path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            books = (openpyxl.load_workbook(stream, read_only=True, data_only=only) for only in (True, False))
            for page, typed in zip(*(book.worksheets for book in books), strict=True):
                page.reset_dimensions()  # some programs write a wrong size
                typed.reset_dimensions()
                rows = pages[page.title] = []
                for line, (cells, entries) in enumerate(zip(page.rows, typed.values, strict=True), start=1):
                    values = list(map(_saved_value, cells, entries, strict=True))
                    count += 1 + len(values)
                    require(count, WORKBOOK_CELLS, f"{name} has too many cells")
                    if values or rows:
                        rows.append((line, ["" if value is None else as_cell(value) for value in values]))
        except Error:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise Error(f"cannot read {name} as a workbook: {error}") from None
    return pages


def _saved_value(cell: Any, entry: object) -> object:
    """A formula that was never worked out is no missing measurement, so it reads as text that says so."""
    if cell.value is None and cell.data_type == "n" and entry is not None:
        return "a formula with no saved value"
    return cell.value


def _sheet(name: str, headers: list[str], rows: Iterable[Row], separator: str | None) -> Sheet:
    width = named = len(headers)
    while not headers[named - 1].strip():
        named -= 1
    cells: list[str] = []
    lines: list[int] = []
    breaks: set[int] = set()
    for line, row in rows:
        if len(row) != width or row[0][:1] in "#%/ \t" or not lines:
            if not "".join(row).strip():
                breaks.add(len(lines))
                continue
            if is_comment(row, named) or (not lines and is_units(row)):
                continue
            if len(row) < named or "".join(row[width:]).strip():
                raise Error(f"{name}, row {line}: {_misfit(len(row), named, separator)}")
            row = (row + [""] * width)[:width]
        cells += row
        lines.append(line)
    if named < width and separator == ",":  # a decimal comma would push digits under a trailing separator
        for line, cell in zip(lines, cells[named::width], strict=True):
            if cell.isdigit():
                raise Error(f"{name}, row {line}: {_misfit(named + 1, named, separator)}")
    return Sheet(name, headers, lambda k: cells[k::width], lines, separator, sorted(breaks))


def _misfit(count: int, width: int, separator: str | None) -> str:
    if count < width:
        advice = "write NA for a missing value, and start a note with `# `"
    elif separator == ",":
        advice = "with decimal commas, separate the columns by `;`"
    else:
        advice = "give every column a name, and put quotes around text with blanks in it"
    return f"it has {counted(count, 'cell')}, but the header has {width}; {advice}"
