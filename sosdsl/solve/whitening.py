"""Good coordinates for a group of unknowns, and a good point to start from."""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve import lapack
from sosdsl.solve.dense import Root, diagonals, triangle, upper_mask

RANK_CUT = 1e-13  # directions this much weaker than the strongest are rounding, and stay zero
_CHOLESKY_CONDITION = 1e5  # up to here, a Gram matrix has enough digits to whiten with
_DAMPING = 5e-3  # of the first fit
_SOME_ROOM, _AMPLE_ROOM = 30.0, 1e3  # where the objective determines all that it mentions, and all
_MODERATE = 30  # the size of coefficient that is as unremarkable as a value of order one


def whitening(kinds: list[Floats]) -> Floats:
    """A change of variables that makes the columns orthonormal, or zero where they are dependent.

    Each kind of row counts equally.
    """
    width = kinds[0].shape[1]
    grams = [(rows, rows.T @ rows) for rows in kinds if rows.size]
    weighed = [(rows, gram, size) for rows, gram in grams if (size := gram.trace())]
    if not weighed:
        return np.zeros((width, width))
    change = np.asarray(sum(gram / size for _, gram, size in weighed))
    try:
        lapack.cholesky(change)
        lapack.invert(change)
        change *= upper_mask(width)
        if abs(change).max() < _CHOLESKY_CONDITION:
            return change
    except np.linalg.LinAlgError:
        pass
    stacked = np.vstack([*(rows / np.sqrt(size) for rows, _, size in weighed), np.zeros((width, width))])
    _, strengths, directions = np.linalg.svd(triangle(stacked))
    kept = strengths > RANK_CUT * strengths[0]
    return directions.T * np.divide(1, strengths, out=np.zeros(width), where=kept)


def metric(unwhiten: Floats) -> Floats:
    """Weights of u² that count both the values of the rows and the size of the coefficients."""
    return 1 + (unwhiten**2).sum(axis=-2) / _MODERATE**2


def first_fit(kinds: list[Floats], change: Floats) -> tuple[Floats, float]:
    """A lightly damped least-squares u for the objective's [matrix, offset] rows, and the room for u.

    A ridge only slows the solver where the rows determine u, so there the room is large.
    """
    width = len(change)
    kinds = [rows / np.linalg.norm(rows) for rows in kinds if rows[:, :width].any()]
    if not kinds:
        return np.zeros(width), _SOME_ROOM
    rows = np.vstack(kinds)
    whitened, unseen = rows[:, :width] @ change, change[~rows[:, :width].any(axis=0)]
    normal = whitened.T @ whitened
    root = Root((normal + np.diag(_DAMPING / width * metric(change)))[None], factored=False)
    fit = root.divide(root.divide(-(rows[:, -1] @ whitened)[None], transposed=True), transposed=False)[0]
    diagonals(normal)[...] -= 1e-13
    try:
        lapack.cholesky(normal + unseen.T @ unseen / (np.vdot(unseen, unseen) or 1))
    except np.linalg.LinAlgError:
        return fit, 1.0
    return fit, _SOME_ROOM if len(unseen) else _AMPLE_ROOM
