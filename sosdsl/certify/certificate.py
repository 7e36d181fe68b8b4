"""Certificates, as exact numbers."""

from dataclasses import dataclass, field

from flint import fmpq

from sosdsl.algebra.monomials import Monomial


@dataclass(frozen=True)
class Gram:
    """The term g·zᵀGz, with G = unit·LLᵀ + C, where L is `factor` and z is the basis of its `Squares`.

    g is the product of the set's constraints numbered in `multiplier`. `correction` holds the upper triangle
    of the symmetric matrix C. Without one, G is positive semidefinite by its form.
    """

    multiplier: tuple[int, ...]
    factor: list[list[int]]
    correction: dict[tuple[int, int], fmpq] = field(default_factory=dict)


@dataclass(frozen=True)
class Squares:
    basis: tuple[dict[Monomial, fmpq], ...]
    unit: fmpq
    grams: tuple[Gram, ...]


# A sum of terms that are each nonnegative on a condition's set. An equality needs none.
Certificate = tuple[Squares, ...]
