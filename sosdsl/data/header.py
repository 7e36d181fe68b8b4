"""Telling a table's header, its units and its comments from its values."""

import re

from sosdsl.data.columns import RUN, TIME, Roles, listed
from sosdsl.data.numbers import is_missing
from sosdsl.errors import Error

type Row = tuple[int, list[str]]  # its number in the file, and its cells
type Score = tuple[bool, int, bool, float]

_COMMENT = re.compile(r"\s*(#|%|//)+\s*")
_NUMERIC = re.compile(r"\s*[-+−]?[.,]?\d")
_UNIT_IN_HEADER = re.compile(r"\s*[(\[][^(\[]*[)\]]\s*$")
_UNIT = re.compile(r"\s*([(\[].*[)\]]|(1/)?[^\W\d].*|[%°].*|-|)\s*")


def best_header(rows: list[Row], roles: Roles) -> tuple[Score, int]:
    """A title may name columns too, but numbers do not follow it. A comment can be the header."""
    best: tuple[Score, int] = ((False, 0, False, 0.0), 0)
    filled = [k for k, (_, cells) in enumerate(rows) if "".join(cells).strip()]
    for order, position in enumerate(filled):
        cells = uncommented(rows[position][1], lone_mark=True)
        named = roles.named_by([_UNIT_IN_HEADER.sub("", cell[:200]) for cell in cells]) | roles.named_by(
            cells
        )
        if not named:
            continue
        later = (rows[k][1] for k in filled[order + 1 :] if not is_comment(rows[k][1], len(cells)))
        below = next(later, [])
        if is_units(below) and not roles.named_by(below):
            below = next(later, [])
        values = [below[k] if k < len(below) else "?!" for key, k in named.items() if key not in (RUN, TIME)]
        followed = bool(values) and all(_NUMERIC.match(value) or is_missing(value) for value in values)
        score = (followed, len(named), cells == rows[position][1], len(named) / len(cells))
        if score > best[0]:
            best = (score, position)
    return best


def uncommented(cells: list[str], lone_mark: bool = False) -> list[str]:
    """A `#` in a cell of its own heads a row count, unless it is a `lone_mark`, as between blanks."""
    mark = _COMMENT.match(cells[0])
    if mark is None or (cells[0].strip() == "#" and not lone_mark):
        return cells
    rest = cells[0][mark.end() :]
    return [rest, *cells[1:]] if rest else cells[1:] or cells


def is_comment(cells: list[str], width: int) -> bool:
    """`#N/A` and a run called `#1` are cells."""
    mark = _COMMENT.match(cells[0])
    return mark is not None and (len(cells) < width or mark[0][-1].isspace() or mark[0] == cells[0])


def is_units(cells: list[str]) -> bool:
    """As instruments write them under the header: `s`, `[mm]`, `1/h`. Such a row holds no value."""
    return len(cells) > 1 and all(map(_UNIT.fullmatch, cells)) and not all(map(is_missing, cells))


def no_header(name: str, roles: Roles, lines: list[str]) -> Error:
    first = next((line.strip() for line in lines if line.strip() and not _COMMENT.match(line)), None)
    if first is None:
        return Error(f"{name} is empty")
    wanted = [role.mapped or role.name for role in roles.needed]
    return Error(
        f"{name} has no header row that names {listed(wanted)}; it starts with `{first[:80]}`. "
        f'Add a header, or name the columns on the `data` line, as in {{{roles.all[0].name}: "header"}}'
    )
