"""Monomials as tuples of exponents."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from sosdsl.arrays import Floats

Monomial = tuple[int, ...]


@lru_cache(maxsize=256)
def monomials(variables: int, highest: int, lowest: int = 0) -> tuple[Monomial, ...]:
    """In order of rising degree. Fit files rely on this order."""
    return tuple(
        tuple(factors.count(variable) for variable in range(variables))
        for degree in range(lowest, highest + 1)
        for factors in combinations_with_replacement(range(variables), degree)
    )


def vandermonde(points: Floats, exponents: Iterable[Monomial]) -> Floats:
    """The value of each monomial (columns) at each point (rows)."""
    listed = list(exponents)
    powers = np.array(listed, dtype=np.intp).reshape(len(listed), points.shape[1])
    values = np.ones((len(powers), len(points)))
    for coordinate, power in zip(points.T, powers.T, strict=True):
        if power.any():
            table = np.ones((power.max() + 1, len(points)))
            for degree in range(1, len(table)):
                np.multiply(table[degree - 1], coordinate, out=table[degree])
            values *= table[power]
    return values.T
