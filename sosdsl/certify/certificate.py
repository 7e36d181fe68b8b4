"""Certificates, as exact numbers."""

from dataclasses import dataclass, field

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from sosdsl.algebra.ring import Terms


@dataclass(frozen=True, eq=False)
class Squares:
    """Terms g·zᵀGz with one basis z. Term k has G = unit·LLᵀ + C, where L is `factors[k]`.

    Its g is the product of the set's constraints numbered in `multipliers[k]`. `corrections` holds the upper
    triangles of the symmetric matrices C, by (k, row, column). Without one, G ⪰ 0 by its form.
    """

    basis: tuple[Terms, ...]
    multipliers: tuple[tuple[int, ...], ...]
    unit: fmpq
    factors: NDArray[np.int64]
    corrections: dict[tuple[int, int, int], fmpq] = field(default_factory=dict)


# A sum of terms that are each nonnegative on a condition's set. An equality needs none.
type Certificate = tuple[Squares, ...]
