"""Dense linear algebra on stacks of matrices. It all goes through NumPy, which releases the GIL."""

from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats

_DIRECT_INVERSE = (
    32  # above this size, halving a triangle into matrix products beats LAPACK's general inverse
)
_CHUNK_ENTRIES = 1 << 17  # a slice of a tall matrix that stays in cache while it is factored


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def transposed_times(matrices: Floats, vectors: Floats) -> Floats:
    return (vectors[..., None, :] @ matrices)[..., 0, :]


def norms(vectors: Floats) -> Floats:
    return np.sqrt(np.vecdot(vectors, vectors))


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each diagonal."""
    return np.einsum("...ii->...i", matrices)


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorisation."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def invert_upper(upper: Floats) -> Floats:
    size = upper.shape[-1]
    if size <= _DIRECT_INVERSE:
        return np.asarray(np.linalg.inv(upper), float)
    half = size // 2
    inverse = np.zeros_like(upper)
    first = inverse[..., :half, :half] = invert_upper(upper[..., :half, :half])
    last = inverse[..., half:, half:] = invert_upper(upper[..., half:, half:])
    inverse[..., :half, half:] = -(first @ upper[..., :half, half:]) @ last
    return inverse


def inverse_root_of_gram(gram: Floats) -> Floats:
    """An upper triangular C with CCᵀ ≈ gram⁻¹. Overwrites the diagonal of `gram`.

    A shift relative to each diagonal entry absorbs the rounding in a nearly singular matrix.
    """
    for shift in (2e-15, 1e-13):
        diagonals(gram)[...] *= 1 + shift
        try:
            return invert_upper(np.asarray(np.linalg.cholesky(gram, upper=True), float))
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("not positive definite")


def inverse_root_of_rows(rows: Floats) -> Floats:
    """The same for the Gram matrix rowsᵀ·rows, with twice the digits: QR never squares the condition."""
    return invert_upper(triangle(rows))


def compress(matrix: Floats, offset: Floats, check: Callable[[], None]) -> Floats:
    """At most one row for each column of [matrix, offset], with the same Gram matrix. Takes one pass."""
    width = matrix.shape[1] + 1
    step = max(8 * width, _CHUNK_ENTRIES // width)
    kept = np.empty((0, width))
    for start in range(0, len(offset), step):
        check()
        kept = np.vstack(
            [kept, np.column_stack([matrix[start : start + step], offset[start : start + step]])]
        )
        if len(kept) > width:
            kept = triangle(kept)
    return kept
