"""Tables as CSV text."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Numbers keep all their digits. Text that a spreadsheet would run as a formula gets a `'` before it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "iuf":
        writer.writerows(rows.tolist())
    else:
        writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    ):
        return f"'{value}"
    return value
