"""Reading a long table's rows with pandas. It declines all that the careful reader might read otherwise."""

import io
import re
from typing import Any

import numpy as np

from sosdsl.data.columns import RUN, TIME, Roles
from sosdsl.data.numbers import MISSING, is_number
from sosdsl.data.sheet import Cells

LEAST_CHARACTERS = 3_000_000  # fewer are read in the time that it takes to import pandas

_MISSING = {spell(word) for word in MISSING for spell in (str.lower, str.upper, str.title)} | {"NaN"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")


def bulk_columns(body: str, headers: list[str], separator: str, roles: Roles) -> list[Cells] | None:
    """If each line is a full row, with no comment, and its numbers are plain."""
    keys = [next(iter(roles.named_by([header])), None) for header in headers]
    mark = "," if separator != "," and re.search(r"\d,\d", body[:10_000]) else "."
    frame = _frame(body, keys, separator, mark)
    if frame is None or not headers[-1].strip() or not _is_regular(frame, body, separator):
        return None
    columns = [_cells(frame[k], key) for k, key in enumerate(keys)]
    numbers = [frame[k].to_numpy() for k, key in enumerate(keys) if key and frame[k].dtype.kind in "if"]
    if not numbers or any(cells is None for cells in columns):
        return None
    if np.logical_and.reduce([np.isnan(cells) for cells in numbers]).any():  # it may be an empty row
        return None
    # Otherwise the mark might group digits, which a value below 1 rules out.
    if (mark == ",") == (separator == ";") or any(
        (np.trunc(cells) == 0)[cells != 0].any() for cells in numbers
    ):
        return [cells for cells in columns if cells is not None]
    return None


def _frame(body: str, keys: list[str | None], separator: str, mark: str) -> Any:
    import pandas as pd

    try:
        frame = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=mark,
            header=None,
            dtype={k: object for k, key in enumerate(keys) if key == RUN},  # 1.10 is not the run 1.1
            na_values={k: [""] if key == RUN else _MISSING for k, key in enumerate(keys)},
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError, OverflowError:
        return None
    return frame if frame.shape == (body.count("\n") + 1, len(keys)) else None


def _is_regular(frame: Any, body: str, separator: str) -> bool:
    """pandas fills a short row up, and takes a comment for a row."""
    first, last = frame.iloc[:, 0], frame.iloc[:, -1]
    starts = first.unique() if first.dtype.kind == "O" and any(mark in body for mark in "#%/") else ()
    if any(str(cell).lstrip().startswith(("#", "%", "//")) for cell in starts):
        return False
    if not last.isna().any():
        return True
    texts = [column for _, column in frame.items() if column.dtype.kind == "O"] if '"' in body else []
    quoted = sum("".join(map(str, column.tolist())).count(separator) for column in texts)
    return separator != " " and body.count(separator) - quoted == frame.size - len(frame)


def _cells(column: Any, key: str | None) -> Cells | None:
    import pandas as pd

    if column.dtype.kind in "if":
        return column.to_numpy()
    if key in (None, RUN):
        return list(map(str, column.to_numpy(object, na_value="")))
    first = column[column.first_valid_index()]
    if key != TIME or not isinstance(first, str) or is_number(first):
        return None
    if _ISO_DATE.fullmatch(first):
        try:
            return pd.to_datetime(column, format="ISO8601", cache=False).to_numpy("datetime64[us]")
        except ValueError:
            return None
    return column.to_numpy(object, na_value="").tolist()
