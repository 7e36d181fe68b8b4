"""The question on arrays: do m matrices explain every step x → y within eps·‖x‖ + tau?"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from sosdsl.arrays import Floats, Indices

type Norm = Literal["linf", "l1", "l2"]

_CACHE_SIZED = 1 << 15  # residuals are formed in pieces of this many numbers


@dataclass(frozen=True)
class Tolerance:
    """Matrices must meet `eps` and `bound`; a refutation rules out `eps - gap` and `bound - gap`."""

    tau: Fraction
    eps: Fraction
    gap: Fraction
    bound: Fraction
    norm: Norm


@dataclass(frozen=True)
class Problem:
    """Each step is a column, so that NumPy's inner loops run along the data."""

    x: Floats  # (columns, steps): the states, then the inputs, then 1 if the modes are affine
    y: Floats  # (states, steps): the next states
    tolerance: Tolerance

    @property
    def count(self) -> int:
        return self.x.shape[1]

    @cached_property
    def sizes(self) -> Floats:
        return lengths(self.x, self.tolerance.norm)

    @cached_property
    def squares(self) -> Floats:
        return np.einsum("ik,ik->k", self.x, self.x)

    @cached_property
    def typical_square(self) -> float:
        return float(np.partition(self.squares, self.count // 2)[self.count // 2])

    @cached_property
    def allowed(self) -> Floats:
        """The largest error that each step may have; never zero, so that it can divide."""
        allowed = float(self.tolerance.eps) * self.sizes + float(self.tolerance.tau)
        return np.maximum(allowed, 1e-150)

    def take(self, steps: Indices) -> Problem:
        return Problem(self.x.take(steps, axis=1), self.y.take(steps, axis=1), self.tolerance)

    def pieces(self, modes: int) -> list[slice]:
        width = max(64, _CACHE_SIZED // (modes * len(self.y)))
        return [slice(start, start + width) for start in range(0, self.count, width)]

    def residuals(self, matrices: Floats, piece: slice = slice(None)) -> Floats:
        """y − Aⱼx, as (modes, states, steps)."""
        modes, states, columns = matrices.shape
        predicted = (matrices.reshape(-1, columns) @ self.x[:, piece]).reshape(modes, states, -1)
        return np.subtract(self.y[:, piece], predicted, out=predicted)

    def errors(self, matrices: Floats) -> Floats:
        """‖y − Aⱼx‖, as (modes, steps)."""
        errors = np.empty((len(matrices), self.count))
        for piece in self.pieces(len(matrices)):
            errors[:, piece] = lengths(self.residuals(matrices, piece), self.tolerance.norm)
        return errors

    def strain(self, matrices: Floats) -> Floats:
        """The share of its allowed error that each step takes in its best mode; above 1 it is unexplained."""
        return self.errors(matrices).min(axis=0) / self.allowed


def lengths(vectors: Floats, norm: Norm) -> Floats:
    """The norms of the columns."""
    if norm == "l2":
        return np.sqrt(np.einsum("...ik,...ik->...k", vectors, vectors))
    return np.abs(vectors).max(axis=-2) if norm == "linf" else np.abs(vectors).sum(axis=-2)


def whiten(vectors: Floats, floor: float) -> Floats:
    """The matrix that gives the columns unit second moments, once `floor` is added to each variance."""
    moments = vectors @ vectors.T / vectors.shape[1]
    return np.linalg.inv(np.linalg.cholesky(moments + np.diag(floor + 1e-12 * moments.diagonal())))


def largest(values: Floats, count: int) -> Indices:
    """The places of the `count` largest values, in no order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]
