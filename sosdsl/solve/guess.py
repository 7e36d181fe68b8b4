"""A quick fit with no constraints, by which to judge what they will cost. No result depends on its digits."""

from collections.abc import Sequence

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.components import merged
from sosdsl.solve.dense import Root, diagonals
from sosdsl.solve.program import Affine

_DAMPING = 1e-12  # of the normal matrix's trace


def free_fit(pieces: Sequence[Affine], size: int) -> Floats:
    """Least squares on these rows. NaN for an unknown that they do not mention."""
    pieces = [piece for piece in pieces if piece.matrix.size]
    labels, unknowns = merged(np.arange(size), (piece.columns for piece in pieces)), np.full(size, np.nan)
    joined: dict[int, list[Affine]] = {}
    for piece in pieces:
        joined.setdefault(labels[piece.columns[0]], []).append(piece)
    for label, own in joined.items():
        columns = np.flatnonzero(labels == label)
        normal, pull = np.zeros((len(columns), len(columns))), np.zeros(len(columns))
        for piece in own:
            places = columns.searchsorted(piece.columns)
            block = ... if np.array_equal(piece.columns, columns) else np.ix_(places, places)
            normal[block] += piece.matrix.T @ piece.matrix
            pull[places] -= piece.offset @ piece.matrix
        if 0 < (trace := normal.trace()) < np.inf:
            diagonals(normal)[...] += _DAMPING * trace
            root = Root(normal[None], factored=False)
            unknowns[columns] = root.divide(root.divide(pull[None], transposed=True), transposed=False)[0]
    return unknowns
