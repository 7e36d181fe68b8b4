"""Exact bounds on a polynomial over a box."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb

from flint import fmpq, fmpq_mpoly

from sosdsl.algebra.ring import terms_of

type Box = Sequence[tuple[fmpq, fmpq]]


def quick_lower_bound(poly: fmpq_mpoly, box: Box) -> fmpq:
    """From the monomials, each at its largest."""
    reach = [max(-low, high) for low, high in box]
    if any(end != 1 for end in reach):
        poly = poly.compose(*[end * x for end, x in zip(reach, poly.context().gens(), strict=True)])
    return _constant_less_rest(poly)


def lower_bound(poly: fmpq_mpoly, box: Box) -> fmpq:
    """The quick bound if that is nonnegative; else the better of it and Chebyshev's, which is far tighter."""
    quick = quick_lower_bound(poly, box)
    if quick >= 0 or not box:
        return quick
    sides = zip(box, poly.context().gens(), strict=True)
    centred = poly.compose(*[(low + high + (high - low) * x) / 2 for (low, high), x in sides])
    return max(quick, _constant_less_rest(_in_chebyshev_basis(centred)))


def _constant_less_rest(poly: fmpq_mpoly) -> fmpq:
    """A lower bound when every basis function lies in [-1, 1]."""
    constant = poly[(0,) * poly.context().nvars()]
    return constant + abs(constant) - sum(map(abs, poly.coeffs()))


def _in_chebyshev_basis(poly: fmpq_mpoly) -> fmpq_mpoly:
    """The same polynomial, with each exponent k now standing for the Chebyshev polynomial T_k."""
    terms = terms_of(poly)
    for axis in range(poly.context().nvars()):
        converted: dict[tuple[int, ...], fmpq] = {}
        for monomial, coefficient in terms.items():
            for order, weight in _power_in_chebyshev(monomial[axis]):
                key = (*monomial[:axis], order, *monomial[axis + 1 :])
                converted[key] = converted.get(key, fmpq(0)) + weight * coefficient
        terms = converted
    return poly.context().from_dict(terms)


@lru_cache(maxsize=256)
def _power_in_chebyshev(power: int) -> list[tuple[int, fmpq]]:
    """cosⁿt = 2⁻ⁿ·Σ C(n, j)·cos((n − 2j)t)."""
    return [(abs(power - 2 * j), fmpq(comb(power, j), 2**power)) for j in range(power + 1)]
