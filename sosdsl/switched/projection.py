"""The least-norm matrix that meets some steps, or multipliers that show there is none.

These loops run as plain Python until `jit` swaps in Numba's versions.
"""

import math
from typing import NamedTuple

from sosdsl.arrays import Floats, Indices

LINF, L1, L2 = 0, 1, 2
FEASIBLE, EMPTY, STALLED = range(3)

_DEPENDENT = 1e-24  # a normal with less than this share of its square outside the active span is inside it
_MOST_CUTS = 5000  # the projection ends in theory; this ends it when it crawls, or rounding makes it cycle


class Pool(NamedTuple):
    """Constraints ‖y − Ax‖ ≤ cut. The first, one for each column of A and always in L∞, bound the entries."""

    x: Floats  # (constraints, columns)
    y: Floats  # (constraints, states)
    cut: Floats
    met: Floats  # a little above `cut`: an error up to this is left alone
    allowed: Floats  # an error up to this counts as explained
    norm: int
    bound: float  # on every entry of a feasible A; may be infinite


class Sets(NamedTuple):
    """For each level and block of A's rows: the least-norm point of a convex set, and its active cuts.

    A cut is wᵀ(y − Ax) ≤ cut for a w of dual norm 1. In L∞ each row is a block; otherwise all rows are one.
    """

    point: Floats  # (levels, blocks, unknowns)
    active: Indices  # (levels, blocks): how many cuts
    source: Indices  # (levels, blocks, unknowns + 1): each cut's constraint
    direction: Floats  # (levels, blocks, unknowns + 1, rows): its w
    multiplier: Floats  # (levels, blocks, unknowns + 1)
    basis: Floats  # (levels, blocks, unknowns + 1, unknowns): Q of the normals' QR, by rows
    triangle: Floats  # (levels, blocks, unknowns + 1, unknowns + 1): R, transposed
    work: Floats  # (unknowns + 1,)


def error_of(pool: Pool, k: int, points: Floats, at: int, first: int, rows: int) -> float:
    """‖y − Ax‖ of constraint k over some rows, which `points[at]` holds."""
    columns = pool.x.shape[1]
    norm = LINF if k < columns else pool.norm
    total = 0.0
    for row in range(rows):
        residual = pool.y[k, first + row]
        for column in range(columns):
            residual -= points[at, row * columns + column] * pool.x[k, column]
        if norm == LINF:
            total = max(total, abs(residual))
        else:
            total += abs(residual) if norm == L1 else residual * residual
    return math.sqrt(total) if norm == L2 else total


def project(pool: Pool, sets: Sets, level: int, block: int, members: Indices, count: int) -> int:
    """Goldfarb and Idnani's dual method, warm: cut off the worst of `members` until all are met.

    After EMPTY, the active cuts' multipliers are a Farkas combination.
    """
    points, rows = sets.point[level], sets.direction.shape[3]
    for _ in range(_MOST_CUTS):
        worst, excess = members[0], 0.0
        for member in range(count):
            k = members[member]
            over = error_of(pool, k, points, block, block * rows, rows) - pool.met[k]
            if over > excess:
                worst, excess = k, over
        if excess == 0.0:
            return FEASIBLE
        if _add_cut(pool, sets, level, block, worst, excess + pool.met[worst]) == EMPTY:
            return EMPTY
        # The multipliers combine the cuts into ⟨point, A⟩ ≥ ‖point‖², which the box may already rule out.
        square, reach = 0.0, 0.0
        for i in range(points.shape[1]):
            square += points[block, i] * points[block, i]
            reach += abs(points[block, i])
        if square > pool.bound * reach:
            return EMPTY
    return STALLED


def _add_cut(pool: Pool, sets: Sets, level: int, block: int, k: int, error: float) -> int:
    point, basis, triangle = sets.point[level, block], sets.basis[level, block], sets.triangle[level, block]
    source, direction = sets.source[level, block], sets.direction[level, block]
    multiplier, shift = sets.multiplier[level, block], sets.work
    unknowns, rows, columns = len(point), direction.shape[1], pool.x.shape[1]
    last = sets.active[level, block]
    norm = LINF if k < columns else pool.norm
    length, placed = 0.0, False
    for row in range(rows):
        residual = _residual(pool, k, point, block * rows, row)
        w = residual / error if norm == L2 else math.copysign(1.0, residual)
        if norm == LINF and (placed or abs(residual) < error * (1 - 1e-12)):
            w = 0.0
        placed = placed or w != 0.0
        direction[last, row] = w
        for column in range(columns):
            basis[last, row * columns + column] = w * pool.x[k, column]
            length += (w * pool.x[k, column]) ** 2
    source[last], multiplier[last] = k, 0.0
    for j in range(last):
        triangle[last, j] = 0.0
    for _ in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal
        for j in range(last):
            along = 0.0
            for i in range(unknowns):
                along += basis[j, i] * basis[last, i]
            for i in range(unknowns):
                basis[last, i] -= along * basis[j, i]
            triangle[last, j] += along
    outside = 0.0
    for i in range(unknowns):
        outside += basis[last, i] * basis[last, i]
    free = last < unknowns and outside > _DEPENDENT * length
    height = math.sqrt(outside) if free else 0.0
    triangle[last, last] = height
    for i in range(unknowns):
        basis[last, i] = basis[last, i] / height if free else 0.0
    violation = error - pool.cut[k]
    while True:
        # Raise the new multiplier until its cut is met, or another falls to zero and its cut leaves.
        height = triangle[last, last]
        move = violation / (height * height) if height * height > _DEPENDENT * length else math.inf
        leaving = -1
        for j in range(last - 1, -1, -1):
            total = triangle[last, j]
            for i in range(j + 1, last):
                total -= triangle[i, j] * shift[i]
            shift[j] = total / triangle[j, j]
            if shift[j] > 0.0 and multiplier[j] < move * shift[j]:
                move, leaving = multiplier[j] / shift[j], j
        sets.active[level, block] = last + 1
        if move == math.inf:
            for j in range(last):
                multiplier[j] = -shift[j]
            multiplier[last] = 1.0
            return EMPTY
        for j in range(last):
            multiplier[j] = max(0.0, multiplier[j] - move * shift[j])
        multiplier[last] += move
        for i in range(unknowns):
            point[i] += move * height * basis[last, i]
        if leaving < 0:
            return FEASIBLE
        violation -= move * height * height
        for j in range(leaving, last):  # close the gap, and rotate R back into a triangle
            radius = math.hypot(triangle[j + 1, j], triangle[j + 1, j + 1])
            cos = triangle[j + 1, j] / radius if radius > 0.0 else 1.0
            sin = triangle[j + 1, j + 1] / radius if radius > 0.0 else 0.0
            for i in range(j + 1, last + 1):
                upper, lower = triangle[i, j], triangle[i, j + 1]
                triangle[i, j], triangle[i, j + 1] = cos * upper + sin * lower, cos * lower - sin * upper
            for i in range(unknowns):
                upper, lower = basis[j, i], basis[j + 1, i]
                basis[j, i], basis[j + 1, i] = cos * upper + sin * lower, cos * lower - sin * upper
            for i in range(j + 1):
                triangle[j, i] = triangle[j + 1, i]
            for row in range(rows):
                direction[j, row] = direction[j + 1, row]
            source[j], multiplier[j] = source[j + 1], multiplier[j + 1]
        last -= 1


def _residual(pool: Pool, k: int, point: Floats, first: int, row: int) -> float:
    columns = pool.x.shape[1]
    residual = pool.y[k, first + row]
    for column in range(columns):
        residual -= point[row * columns + column] * pool.x[k, column]
    return residual
