"""Dense linear algebra on stacks of matrices."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve import lapack

_INVERTED_SIZE = 80  # up to here, products with inverses beat one triangular solve for each matrix
_CHUNK_ENTRIES = 1 << 15  # a slice of a tall matrix that stays in cache while it is factored
_SHIFT = 2e-15  # relative to each diagonal entry; absorbs the rounding in a nearly singular Gram matrix


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def transposed_times(matrices: Floats, vectors: Floats) -> Floats:
    return (vectors[..., None, :] @ matrices)[..., 0, :]


def norms(vectors: Floats) -> Floats:
    return np.sqrt(np.vecdot(vectors, vectors))


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each diagonal of a C-ordered stack."""
    size = matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], size * size)[..., :: size + 1]


@lru_cache(maxsize=16)
def upper_mask(size: int) -> Floats:
    return np.tri(size, dtype=bool).T.copy()


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorisation of each matrix, which has at least as many rows as columns."""
    columns = rows.mT.copy()
    lapack.qr(columns)
    size = rows.shape[-1]
    return np.multiply(columns[..., :size].mT, upper_mask(size), order="C")


class Root:
    """A stack of positive definite matrices, each held as an upper triangular R with RᵀR = M."""

    def __init__(self, matrices: Floats, factored: bool) -> None:
        """Takes over `matrices`: each R if `factored`, and else the upper triangle of each M."""
        if not factored:
            diagonals(matrices)[...] *= 1 + _SHIFT
            lapack.cholesky(matrices)
        self._inverted = matrices.shape[-1] <= _INVERTED_SIZE
        if self._inverted:
            lapack.invert(matrices)
            if not factored:
                matrices *= upper_mask(matrices.shape[-1])
        self._matrices = matrices

    def divide(self, vectors: Floats, transposed: bool) -> Floats:
        """R⁻¹v or R⁻ᵀv, where each part's vectors are laid end to end."""
        stacked = vectors.reshape(self._matrices.shape[:-1])
        if self._inverted:
            stacked = (transposed_times if transposed else times)(self._matrices, stacked)
        else:
            stacked = stacked.copy()
            lapack.solve_vectors(self._matrices, stacked, transposed)
        return stacked.reshape(vectors.shape)

    def divide_rows(self, rows: Floats, out: Floats) -> None:
        """Writes R⁻ᵀA, where each part's matrices A are stacked as (parts, rows, columns)."""
        shape = (*self._matrices.shape[:-1], rows.shape[-1])
        if self._inverted:
            np.matmul(self._matrices.mT, rows.reshape(shape), out=out.reshape(shape))
        else:
            out[...] = rows
            for triangles, matrices in zip(self._matrices, out.reshape(shape), strict=True):
                lapack.solve_matrices(triangles, matrices)


def compress(matrix: Floats, offset: Floats, check: Callable[[], None]) -> Floats:
    """At most one row for each column of [matrix, offset], with the same Gram matrix. Takes one pass."""
    width = matrix.shape[1] + 1
    step = max(8 * width, _CHUNK_ENTRIES // width)
    kept = np.empty((0, width))
    for start in range(0, len(offset), step):
        check()
        rows = np.empty((len(kept) + min(step, len(offset) - start), width), order="F")
        rows[: len(kept)] = kept
        rows[len(kept) :, :-1], rows[len(kept) :, -1] = (
            matrix[start : start + step],
            offset[start : start + step],
        )
        kept = triangle(rows) if len(rows) > width else rows
    return kept
