"""Synthetic handwriting: the letters a to d as splines through jittered points. No person wrote them."""

import numpy as np
from scipy.interpolate import make_interp_spline

POINTS = 30

# Each letter is one stroke on the unit square, as x, y pairs in hundredths.
LETTERS = {
    "a": [65, 55, 45, 62, 27, 45, 33, 24, 52, 28, 65, 55, 66, 35, 76, 20],
    "b": [32, 88, 31, 55, 30, 20, 38, 45, 58, 52, 70, 35, 55, 19, 33, 22],
    "c": [68, 56, 50, 63, 33, 52, 29, 36, 40, 21, 56, 19, 70, 27],
    "d": [63, 47, 43, 53, 27, 37, 37, 20, 58, 32, 68, 87, 66, 45, 73, 20],
}


def at_equal_arc_length(stroke: np.ndarray, count: int = POINTS) -> np.ndarray:
    """Points along the polyline, its ends included, with equal lengths of it between them."""
    along = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(stroke, axis=0), axis=1)))
    wanted = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(wanted, along, coordinate) for coordinate in stroke.T])


def letter_runs(letter: str, count: int, seed: int) -> np.ndarray:
    """(count, POINTS, 2). Each stroke has its own wobble, slant, size and place."""
    rng = np.random.default_rng([ord(letter), seed])
    knots = np.reshape(LETTERS[letter], (-1, 2)) / 100 - 0.5
    strokes = []
    for _ in range(count):
        warp = np.eye(2) + rng.normal(0, 0.08, (2, 2))
        moved = (knots + rng.normal(0, 0.02, knots.shape)) @ warp + rng.normal(0.5, 0.04, 2)
        raw = make_interp_spline(np.linspace(0, 1, len(moved)), moved)(np.linspace(0, 1, 150))
        strokes.append(at_equal_arc_length(raw))
    return np.array(strokes)
