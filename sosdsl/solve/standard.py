"""The standard form that every solver gets, well scaled and with whitened unknowns u:

minimise ‖squares·u + misses‖² + linear·u + cost·x  subject to  matrix·u + offset = layout.apply(x), x ⪰ 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.solve.dense import compress, inverse_root_of_gram, norms, triangle
from sosdsl.solve.layout import Layout
from sosdsl.solve.parts import Part, height
from sosdsl.solve.program import Affine

_RANK_CUT = 1e-13  # directions this much weaker than the strongest are rounding, and stay zero
_MODERATE = 1e3  # the size of coefficient that is as unremarkable as a value of order one


@dataclass(frozen=True)
class Batch:
    """Parts of one shape, along the first axis of each array."""

    layout: Layout
    matrix: Floats
    offset: Floats
    squares: Floats
    misses: Floats
    linear: Floats
    metric: Floats  # weights of u² in the norm that is kept moderate where the optimum is not unique
    unwhiten: Floats  # z = unwhiten @ u; a zero column is a direction that nothing determines
    row_scales: Floats  # what each row was divided by

    def only(self, index: int) -> "Batch":
        arrays = (getattr(self, item.name)[index : index + 1] for item in fields(self)[1:])
        return Batch(self.layout, *arrays)


def layout_of(part: Part) -> Layout:
    return Layout(part.cones, height(part.nonnegative) + 2 * height(part.largest), height(part.absolute))


def standardise(parts: list[Part], layout: Layout, check: Callable[[], None]) -> Batch:
    return Batch(layout, *map(np.array, zip(*(_standardise(part, check) for part in parts), strict=True)))


def least_squares(part: Part, check: Callable[[], None]) -> Floats:
    """The solution of least norm, for a part with no constraints."""
    rows = _compressed_squares(part, check)
    return np.asarray(np.linalg.lstsq(rows[:, :-1], -rows[:, -1], rcond=_RANK_CUT)[0], float)


def _gather(pieces: list[Affine], columns: Indices) -> Floats:
    """The pieces' rows as [matrix, offset] over `columns`."""
    rows = np.zeros((height(pieces), len(columns) + 1))
    start = 0
    for piece in pieces:
        chosen = rows[start : start + len(piece.offset)]
        whole = len(piece.columns) == len(columns) and (piece.columns == columns).all()
        chosen[:, slice(-1) if whole else np.searchsorted(columns, piece.columns)] = piece.matrix
        chosen[:, -1] = piece.offset
        start += len(chosen)
    return rows


def _compressed_squares(part: Part, check: Callable[[], None]) -> Floats:
    """A square [matrix, offset] with the part's sum of squares."""
    short = []
    for piece in part.squares:
        rows = compress(piece.matrix, piece.offset, check)
        short.append(Affine(piece.columns, rows[:, :-1], rows[:, -1]))
    rows = _gather(short, part.columns)
    rows = compress(rows[:, :-1], rows[:, -1], check)
    return np.vstack([rows, np.zeros((rows.shape[1] - len(rows), rows.shape[1]))])


def _scaled_constraints(part: Part) -> tuple[Floats, Floats]:
    """Each identity and each inequality divided by the size of its rows."""
    rows = _gather(part.values + part.nonnegative, part.columns)
    scales = norms(rows)
    start = 0
    for values in part.values:
        points = scales[start : start + len(values.offset)]
        points[:] = np.sqrt(points @ points / len(points))
        start += len(points)
    rows[start:, -1][scales[start:] == 0] = 1  # 0 ≥ 0 holds, but would leave no interior
    scales[scales == 0] = 1
    return rows / scales[:, None], scales


def _standardise(part: Part, check: Callable[[], None]) -> tuple[Floats, ...]:
    constraints, row_scales = _scaled_constraints(part)
    squares = _compressed_squares(part, check)
    absolute, largest = _gather(part.absolute, part.columns), _gather(part.largest, part.columns)
    # Dividing the objective by this leaves it of order one where the unknowns are.
    scale = np.vdot(squares, squares) + norms(absolute).sum() + norms(largest).max(initial=0) or 1.0
    squares, absolute, largest = squares / np.sqrt(scale), absolute / scale, largest / scale

    seen = [rows[:, :-1] for rows in (constraints, squares, absolute, largest)]
    unwhiten = _whitening(np.vstack([rows / (np.linalg.norm(rows) or 1.0) for rows in seen]))
    rows = np.vstack([constraints, largest, -largest, absolute])
    matrix, quadratic = rows[:, :-1] @ unwhiten, squares[:, :-1] @ unwhiten
    linear = np.zeros(len(unwhiten))
    if len(largest):
        # One more unknown bounds each |row|, and is minimised.
        bound = np.zeros(len(rows))
        bound[len(constraints) : len(constraints) + 2 * len(largest)] = 1
        matrix, linear = np.column_stack([matrix, bound]), np.append(linear, 1.0)
        quadratic, unwhiten = (np.pad(array, ((0, 0), (0, 1))) for array in (quadratic, unwhiten))
    metric = 1 + (unwhiten**2).sum(axis=0) / _MODERATE**2
    return matrix, rows[:, -1], quadratic, squares[:, -1], linear, metric, unwhiten, row_scales


def _whitening(rows: Floats) -> Floats:
    """A change of variables that makes the columns orthonormal, or zero where they are dependent."""
    try:
        change = inverse_root_of_gram(rows.T @ rows)
        if abs(change).max(initial=0) < 1e5:
            return change
    except np.linalg.LinAlgError:
        pass
    _, strengths, directions = np.linalg.svd(triangle(rows))
    kept = strengths > _RANK_CUT * strengths[0]
    return directions.T * np.divide(1, strengths, out=np.zeros_like(strengths), where=kept)
