"""Linear least squares: compression, independent parts, and linear inequalities."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import daqp
import numpy as np
from scipy.linalg import lapack

from sosdsl.arrays import Floats, Indices
from sosdsl.solve.program import Affine

_QR_BLOCK = 8


def triangle(rows: Floats) -> Floats:
    """An upper triangular R with RᵀR = rowsᵀrows."""
    rank = min(rows.shape)
    if rank == 0:
        return rows[:0]
    factored, _, _ = lapack.dgeqrt(min(max(_QR_BLOCK, rank // 8), rank), rows)
    return factored[:rank] * _upper(rank, rows.shape[1])


@lru_cache(maxsize=256)
def _upper(rows: int, columns: int) -> np.ndarray:
    return np.arange(rows)[:, None] <= np.arange(columns)


def among(indices: Indices, ordered: Indices) -> np.ndarray:
    """Like np.isin for sorted `ordered`, without its overhead."""
    return np.concatenate([ordered, [-1]])[ordered.searchsorted(indices)] == indices


def inverse(upper: Floats) -> Floats:
    return lapack.dtrtri(upper)[0] if len(upper) else upper


def compressed(columns: Indices, rows: Floats) -> Affine:
    """The same sum of squares in few rows. The last column of `rows` is the offset."""
    few = triangle(rows) if len(rows) > rows.shape[1] else rows
    return Affine(columns, few[:, :-1], few[:, -1])


def stacked(parts: Iterable[Affine], columns: Indices) -> Floats:
    """The rows of the parts that touch the sorted `columns`, over those columns and then the offset."""
    blocks = [np.zeros((0, len(columns) + 1))]
    for part in parts:
        inside = among(part.columns, columns)
        if inside.any():
            block = np.zeros((len(part.offset), len(columns) + 1))
            block[:, np.searchsorted(columns, part.columns[inside])] = part.matrix[:, inside]
            block[:, -1] = part.offset
            blocks.append(block)
    return np.vstack(blocks)


# Inequalities have rows of length at most 1 over unknowns of order 1, so one tolerance serves all.
_SLACK = 1e-9
_ROUNDS = 40


def constrained(best: Floats, root: Floats, limits: Sequence[Affine]) -> tuple[Floats, float] | None:
    """The point `best + root @ w` of least ‖w‖² with all `limits` nonnegative, and that ‖w‖²; or None.

    A quadratic program on the rows found violated so far.
    """
    point, distance = best, 0.0
    rows = np.zeros((0, len(best) + 1))
    for _ in range(_ROUNDS):
        violated = [_violated(limit, point, best, root) for limit in limits]
        if not sum(map(len, violated)):
            break
        rows = np.vstack([rows, *violated])
        lengths = np.linalg.norm(rows[:, :-1], axis=1)
        if not lengths.all():
            return None
        rows /= lengths[:, None]
        reach = rows[:, -1].max()
        if (move := _shortest(rows[:, :-1].copy(), rows[:, -1] / reach)) is None:
            return None
        move *= reach
        point, distance = best + root @ move, float(move @ move)
        rows = rows[rows[:, :-1] @ move - rows[:, -1] < 0.1 * reach]
    return point, distance


def _shortest(rows: Floats, least: Floats) -> Floats | None:
    """The shortest w with `rows @ w >= least`, by a dual active-set method."""
    size = rows.shape[1]
    move, _, status, _ = daqp.solve(
        np.eye(size), np.zeros(size), rows, np.full(len(rows), np.inf), least, primal_tol=_SLACK / 10
    )
    return move if status > 0 else None


def _violated(limit: Affine, point: Floats, best: Floats, root: Floats) -> Floats:
    """The worst rows, each as (g, h) for g·w ≥ h."""
    values = limit.at(point)
    worst = np.flatnonzero(values < -100 * _SLACK * (1 + abs(point).max(initial=0)))
    worst = worst[np.argsort(values[worst])[:: 1 + len(worst) // (20 + 2 * len(limit.columns))]]
    matrix = limit.matrix[worst]
    needed = -(matrix @ best[limit.columns] + limit.offset[worst]) - _SLACK
    return np.column_stack([matrix @ root[limit.columns], needed])
