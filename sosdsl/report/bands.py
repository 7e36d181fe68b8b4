"""Intervals from the values of many refits."""

from typing import NamedTuple

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.errors import Error

LEVEL = 0.9
FEWEST_DRAWS = 19  # whose whole range holds that share


class Band(NamedTuple):
    low: Floats
    median: Floats
    high: Floats


def band_of(draws: Floats, level: float = LEVEL) -> Band:
    """Over the first axis. A NaN, as after a blow-up, counts against both ends, so it never narrows a band.

    The k-th smallest of n draws has k/(n + 1) of the distribution below it, on average.
    """
    if not 0 < level < 1:
        raise Error(f"the level is a share between 0 and 1, such as 0.9, not {level}")
    count, lost = len(draws), np.isnan(draws)
    rank = max(0, int((1 - level) / 2 * (count + 1) + 1e-9) - 1)
    downward, upward = (np.sort(np.where(lost, end, draws), axis=0) for end in (-np.inf, np.inf))
    kept, ordered = count - lost.sum(axis=0, keepdims=True), np.sort(draws, axis=0)
    middle = sum(
        np.take_along_axis(ordered, place.clip(0), 0)[0] / 2 for place in ((kept - 1) // 2, kept // 2)
    )
    return Band(downward[rank], np.where(2 * kept[0] > count, middle, np.nan), upward[count - 1 - rank])
