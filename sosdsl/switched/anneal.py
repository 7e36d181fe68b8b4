"""A quick guess at the modes: soft reassignment and least squares, from several random starts at once."""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.switched.problem import Problem, whiten

STEPS_PER_UNKNOWN = 8  # a good sample has this many steps for each column of each mode

_RIDGE = 1e-9
_SOFTNESS = 0.1  # errors below this share of the mean count as alike
_HARD_SWEEPS = 3


def guess(
    sample: Problem, modes: int, starts: int, sweeps: int, rng: np.random.Generator, deadline: Deadline
) -> Floats:
    """The matrices of the start that ends with the least squared error."""
    scale = sample.allowed + 1e-9 * np.abs(sample.y).max(axis=0)  # with tau 0, `allowed` can vanish
    x, y = sample.x / scale, sample.y / scale
    (columns, count), states = x.shape, len(y)
    # Whiten x, and what one common matrix leaves of y, so that no strong direction hides the modes.
    whitener = whiten(x, floor=1 / float(sample.tolerance.bound) ** 2 / count)
    x = whitener @ x
    rest = y - (y @ x.T / count) @ x
    rest = whiten(rest, floor=1.0) @ rest
    squares, products = _outer(x, x), _outer(rest, x)
    ridge = _RIDGE * count * np.eye(columns)
    shares = rng.random((starts, modes, count)) ** 4
    for sweep in range(sweeps + _HARD_SWEEPS):
        if 0 < sweep < sweeps and deadline.remaining <= 0:
            continue
        if sweep == sweeps:
            rest, products = y, _outer(y, x)
        weights = (shares / shares.sum(axis=1, keepdims=True)).reshape(-1, count)
        inverses = np.linalg.inv((weights @ squares.T).reshape(-1, columns, columns) + ridge)
        matrices = (weights @ products.T).reshape(-1, states, columns) @ inverses
        residuals = (matrices.reshape(-1, columns) @ x).reshape(-1, states, count)
        residuals -= rest
        errors = np.einsum("kis,kis->ks", residuals, residuals)
        if sweep < sweeps:
            # Each step is judged by the fit without it; otherwise a wrong step bends its mode and stays.
            leverages = weights * (inverses.reshape(len(weights), -1) @ squares)
            errors /= np.maximum(1 - leverages, 1e-6) ** 2
        errors = errors.reshape(starts, modes, count)
        least = errors.min(axis=1, keepdims=True)
        if sweep < sweeps - 1:
            soft = _SOFTNESS * least.mean(axis=2, keepdims=True) + 1e-100
            shares = np.square((least + soft) / (errors + soft))
            if sweep >= 0.7 * sweeps:
                shares *= shares
        else:
            shares = (errors == least).astype(float)
    best = least.sum(axis=(1, 2)).argmin()
    return matrices.reshape(starts, modes, states, columns)[best] @ whitener


def _outer(left: Floats, right: Floats) -> Floats:
    return (left[:, None] * right).reshape(-1, left.shape[1])
