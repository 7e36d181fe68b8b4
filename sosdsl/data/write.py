"""Tables of numbers as CSV text."""

import csv
import io
from collections.abc import Iterable, Sequence

from sosdsl.arrays import Floats, Indices


def csv_text(header: Sequence[str], columns: Iterable[Floats | Indices]) -> str:
    """Numbers keep all their digits, and a NaN leaves its cell empty.

    The header holds a model's names. Those begin with a letter or `_`, so no spreadsheet runs one.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(header)
    rows = zip(*(map(repr, column.tolist()) for column in columns), strict=True)
    return text.getvalue() + "\n".join(map(",".join, rows)).replace("nan", "") + "\n"
