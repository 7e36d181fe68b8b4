"""Finding the table in a text file or a workbook. Its header is the row that names the model's columns."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from sosdsl.data.columns import RUN, TIME, Roles, listed
from sosdsl.data.numbers import is_missing
from sosdsl.data.sheet import Sheet
from sosdsl.errors import Error
from sosdsl.language.limits import require

Row = tuple[int, list[str]]  # its number in the file, and its cells
Score = tuple[bool, int, bool, float]

CHARACTERS = 300_000_000
WORKBOOK_CELLS = 20_000_000
TITLE_ROWS = 200  # the header is among the first so many

_USUAL_TITLE_ROWS = 5
_SEPARATORS = (",", ";", "\t", "|", " ")  # the first wins a tie
_COMMENT = re.compile(r"\s*(#|%|//)+\s*")
_NUMERIC = re.compile(r"\s*[-+−]?[.,]?\d")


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
    lines = io.StringIO(text)
    top = list(itertools.islice(lines, TITLE_ROWS))
    for searched in (top[:_USUAL_TITLE_ROWS], top):
        tops = {each: list(_split(searched, each, name, strict=False)) for each in _SEPARATORS}
        best = {each: _best_header(rows, roles) for each, rows in tops.items()}
        separator = max(_SEPARATORS, key=lambda each: best[each][0])
        score, position = best[separator]
        if score[0] and score[1] >= len(roles.needed):
            break
    if not score[1]:
        raise _no_header(name, roles, top)
    line, headers = tops[separator][position]
    rows = _split(itertools.chain(top[line:], lines), separator, name, strict=True, skipped=line)
    return _sheet(name, headers, rows, separator)


def _split(lines: Iterable[str], separator: str, name: str, strict: bool, skipped: int = 0) -> Iterator[Row]:
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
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
    best = {title: _best_header(rows[:TITLE_ROWS], roles) for title, rows in pages.items()}
    most = max((score[:2] for score, _ in best.values()), default=(False, 0))
    if not most[1]:
        first = next(iter(pages.values()), [])
        raise _no_header(name, roles, [", ".join(cells) for _, cells in first[:TITLE_ROWS]])
    title, *others = [title for title, (score, _) in best.items() if score[:2] == most]
    if others:
        advice = "put them on one sheet with a `run` column, or in a file each"
        raise Error(f"{name}: the sheets {listed([title, *others])} each hold the model's columns; {advice}")
    (_, headers), *rows = pages[title][best[title][1] :]
    width = max(len(cells) for _, cells in pages[title])
    padded = ((line, cells + [""] * (width - len(cells))) for line, cells in rows)
    return _sheet(name, headers + [""] * (width - len(headers)), padded, None)


def _pages(path: Path, name: str) -> dict[str, list[Row]]:
    import openpyxl

    pages: dict[str, list[Row]] = {}
    count = 0
    with open(path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            for page in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # some programs write a wrong size
                rows = pages[page.title] = []
                for line, values in enumerate(page.values, start=1):
                    count += 1 + len(values)
                    require(count, WORKBOOK_CELLS, f"{name} has too many cells")
                    if values:
                        rows.append((line, ["" if value is None else str(value) for value in values]))
        except Error:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise Error(f"cannot read {name} as a workbook: {error}") from None
    return pages


def _best_header(rows: list[Row], roles: Roles) -> tuple[Score, int]:
    """A title may name columns too, but numbers do not follow it. A comment can be the header."""
    best: tuple[Score, int] = ((False, 0, False, 0.0), 0)
    filled = [k for k, (_, cells) in enumerate(rows) if "".join(cells).strip()]
    for order, position in enumerate(filled):
        cells = _uncommented(rows[position][1])
        named = roles.named_by(cells)
        if not named:
            continue
        below = next((rows[k][1] for k in filled[order + 1 :] if not _is_comment(rows[k][1], len(cells))), [])
        values = [below[k] if k < len(below) else "?!" for key, k in named.items() if key not in (RUN, TIME)]
        followed = bool(values) and all(_NUMERIC.match(value) or is_missing(value) for value in values)
        score = (followed, len(named), cells == rows[position][1], len(named) / len(cells))
        if score > best[0]:
            best = (score, position)
    return best


def _uncommented(cells: list[str]) -> list[str]:
    mark = _COMMENT.match(cells[0])
    if mark is None:
        return cells
    rest = cells[0][mark.end() :]
    return [rest, *cells[1:]] if rest else cells[1:] or cells


def _is_comment(cells: list[str], width: int) -> bool:
    """`#N/A` and a run called `#1` are cells."""
    mark = _COMMENT.match(cells[0])
    return mark is not None and (len(cells) < width or mark[0][-1].isspace() or mark[0] == cells[0])


def _sheet(name: str, headers: list[str], rows: Iterable[Row], separator: str | None) -> Sheet:
    if separator == " " or headers[0].strip() != "#":  # a lone `#` between separators heads a row count
        headers = _uncommented(headers)
    width = named = len(headers)
    while not headers[named - 1].strip():
        named -= 1
    cells: list[str] = []
    lines: list[int] = []
    for line, row in rows:
        if len(row) != width or row[0][:1] in "#%/ \t":
            if not "".join(row).strip() or _is_comment(row, named):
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
    return Sheet(name, headers, lambda k: cells[k::width], lines, separator)


def _misfit(count: int, width: int, separator: str | None) -> str:
    if count < width:
        advice = "write NA for a missing value, and start a note with `# `"
    elif separator == ",":
        advice = "with decimal commas, separate the columns by `;`"
    else:
        advice = "give every column a name, and put quotes around text with blanks in it"
    return f"it has {count} cell{'s' * (count != 1)}, but the header has {width}; {advice}"


def _no_header(name: str, roles: Roles, lines: list[str]) -> Error:
    first = next((line.strip() for line in lines if line.strip() and not _COMMENT.match(line)), None)
    if first is None:
        return Error(f"{name} is empty")
    wanted = [role.mapped or role.name for role in roles.needed]
    return Error(
        f"{name} has no header row that names {listed(wanted)}; it starts with `{first[:80]}`. "
        f'Add a header, or name the columns on the `data` line, as in {{{roles.all[0].name}: "header"}}'
    )
