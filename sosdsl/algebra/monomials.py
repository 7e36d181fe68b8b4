"""Monomials as tuples of exponents."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from sosdsl.arrays import Floats

type Monomial = tuple[int, ...]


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
    count, variables = points.shape
    listed = exponents if isinstance(exponents, np.ndarray) else list(exponents)
    powers = np.asarray(listed, dtype=np.intp).reshape(len(listed), variables)
    if not powers.any():
        return np.ones((count, len(powers)))
    table = np.empty((powers.max() + 1, variables, count))
    table[0], table[1] = 1, points.T
    for power in range(2, len(table)):
        np.multiply(table[power - 1], table[1], out=table[power])
    # Each monomial's rows of the table, with those of power 0 last: most are, and need no multiplying.
    factors = np.sort(powers * variables + np.arange(variables), axis=1)[:, ::-1]
    rows = table.reshape(len(table) * variables, count)
    values = rows[factors[:, 0]]
    for column in factors.T[1 : (powers > 0).sum(axis=1).max()]:
        values *= rows[column]
    return values.T
