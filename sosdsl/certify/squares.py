"""What a group of squares adds up to, and whether it is nonnegative. All arithmetic is in whole numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from operator import add

import numpy as np
from flint import fmpq_mat, fmpq_mpoly, fmpz, fmpz_mat
from numpy.typing import NDArray

from sosdsl.algebra.monomials import Monomial
from sosdsl.algebra.ring import terms_of
from sosdsl.certify.certificate import Squares
from sosdsl.clauses.space import Space


def is_nonnegative(squares: Squares, space: Space) -> bool:
    """Whether it is well formed for this set, with no Gram matrix that has a negative eigenvalue."""
    count, size = len(squares.multipliers), len(squares.basis)
    if not (
        squares.unit >= 0
        and squares.factors.shape == (count, size, size)
        and {len(monomial) for poly in squares.basis for monomial in poly} == {len(space.box)}
        and set().union(*squares.multipliers) <= set(range(len(space.nonnegative)))
        and all(0 <= k < count and 0 <= a <= b < size for k, a, b in squares.corrections)
    ):
        return False
    grams = {}
    for (k, a, b), value in squares.corrections.items():
        if k not in grams:
            factor = fmpz_mat(squares.factors[k].tolist())
            grams[k] = fmpq_mat(factor * factor.transpose()) * squares.unit
        grams[k][a, b] = grams[k][b, a] = grams[k][a, b] + value
    # A symmetric G has no negative eigenvalue exactly when det(t·I + G) has no negative coefficient.
    return all(min((-gram).numer_denom()[0].charpoly().coeffs()) >= 0 for gram in grams.values())


def expanded(squares: Squares, space: Space) -> fmpq_mpoly:
    """With z = Bw for monomials w, the sum of squares ‖Lᵀz‖² is wᵀ(BᵀL)(BᵀL)ᵀw."""
    ring, unit, spread = space.ring, squares.unit, None
    monomials = tuple({monomial: None for poly in squares.basis for monomial in poly})
    if list(squares.basis) != [{monomial: 1} for monomial in monomials]:
        rows = [[poly.get(monomial, 0) for poly in squares.basis] for monomial in monomials]
        spread, denominator = fmpq_mat(rows).numer_denom()
        unit = unit / denominator**2
    plan = _plan(space, squares.multipliers, monomials)
    sums_of_squares = plan.pairs.collect(_grams(squares.factors, spread))
    coefficients = plan.terms.collect((plan.weights[:, None] * sums_of_squares[plan.owners]).ravel())
    total = ring.from_dict(dict(zip(plan.terms.monomials, coefficients.tolist(), strict=True)))
    total *= unit / plan.denominator
    for (k, a, b), value in squares.corrections.items():
        pair = ring.from_dict(squares.basis[a]) * ring.from_dict(squares.basis[b])
        total.iadd(space.product(squares.multipliers[k]) * pair * (value if a == b else 2 * value))
    return total


def _grams(factors: NDArray[np.int64], spread: fmpz_mat | None) -> np.ndarray:
    """A row with the entries of each (BL)(BL)ᵀ, in integers that cannot overflow."""
    if spread is None and factors.shape[1] == 1:
        entries: Iterable[fmpz] = (x * x for x in map(fmpz, factors.ravel().tolist()))
    else:
        roots = (fmpz_mat(rows) if spread is None else spread * fmpz_mat(rows) for rows in factors.tolist())
        entries = chain.from_iterable((root * root.transpose()).entries() for root in roots)
    return np.fromiter(entries, object).reshape(len(factors), -1)


class _Products:
    """Each monomial of one list times each of another, and how to add up those that are equal."""

    def __init__(self, left: Sequence[Monomial], right: Sequence[Monomial]) -> None:
        places: dict[Monomial, list[int]] = {}
        for place, product in enumerate(tuple(map(add, a, b, strict=True)) for a in left for b in right):
            places.setdefault(product, []).append(place)
        self.monomials = list(places)
        self._order = np.array([place for equal in places.values() for place in equal])
        self._starts = np.cumsum([0, *map(len, places.values())])[:-1]

    def collect(self, coefficients: np.ndarray) -> np.ndarray:
        return np.add.reduceat(coefficients[..., self._order], self._starts, axis=-1)


@dataclass(frozen=True)
class _Plan:
    """Term t of all the multipliers belongs to number `owners[t]`, and is `weights[t] / denominator`."""

    pairs: _Products  # the basis monomials with each other
    terms: _Products  # the multipliers' monomials with those
    owners: list[int]
    weights: np.ndarray
    denominator: fmpz


@lru_cache(maxsize=128)
def _plan(space: Space, multipliers: tuple[tuple[int, ...], ...], monomials: tuple[Monomial, ...]) -> _Plan:
    polys = [terms_of(space.product(multiplier)) for multiplier in multipliers]
    pairs = _Products(monomials, monomials)
    terms = _Products([monomial for poly in polys for monomial in poly], pairs.monomials)
    owners = [k for k, poly in enumerate(polys) for _ in poly]
    weights, denominator = fmpq_mat([[value for poly in polys for value in poly.values()]]).numer_denom()
    return _Plan(pairs, terms, owners, np.fromiter(weights.entries(), object), denominator)
