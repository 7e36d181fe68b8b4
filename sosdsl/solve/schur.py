"""The Schur matrix of each identity: M = 𝒜(W ⊗ W)𝒜ᵀ, where W = RRᵀ scales its Gram blocks.

Matched at points, a block with basis V and multiplier g adds (ggᵀ)∘(VWVᵀ)∘(VWVᵀ).
"""

from functools import cache

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.solve.dense import inverse_root_of_gram, inverse_root_of_rows
from sosdsl.solve.layout import Family, Term

_CACHED_ENTRIES = 1 << 16  # identities are taken a few at a time, so that the temporaries stay in cache
_SPELLED_OUT_SIZE = 7  # up to this size, one product over all entries of the blocks beats one for each block


def inverse_roots(family: Family, root: Floats, careful: bool) -> Floats:
    """(parts, identities, points, points): upper triangular C with CCᵀ = M⁻¹."""
    count, points = len(root) * family.count, family.points
    roots = [root[:, term.span].reshape(count, -1, term.size, term.size) for term in family.terms]
    entries = sum(term.weights.size * term.size**2 for term in family.terms) // 2
    step = max(1, _CACHED_ENTRIES // max(entries, points**2))
    found = np.empty((count, points, points))
    for start in range(0, count, step):
        chosen = [(term, part[start : start + step]) for term, part in zip(family.terms, roots, strict=True)]
        if careful:
            rows = np.concatenate([_entry_rows(*pair) for pair in chosen], axis=1)
            found[start : start + step] = inverse_root_of_rows(rows)
        else:
            found[start : start + step] = sum(_gram(*pair) for pair in chosen)
    return (found if careful else inverse_root_of_gram(found)).reshape(len(root), -1, points, points)


@cache
def _triangle(size: int) -> tuple[Indices, Indices, Floats]:
    first, second = np.triu_indices(size)
    return first, second, np.where(first == second, 1, np.sqrt(2))[:, None]


def _entry_rows(term: Term, roots: Floats) -> Floats:
    """A row for each distinct entry of each scaled block, such that M = rowsᵀ·rows."""
    if term.size == 1:
        return roots[..., 0] ** 2 * term.matrix
    first, second, twice = _triangle(term.size)
    basis = roots.mT @ term.basis
    rows = (basis * term.weights[:, None]).take(first, axis=2)
    rows *= basis.take(second, axis=2)
    rows *= twice
    return rows.reshape(len(roots), -1, rows.shape[-1])


def _gram(term: Term, roots: Floats) -> Floats:
    if term.size <= _SPELLED_OUT_SIZE:
        rows = _entry_rows(term, roots)
        return rows.mT @ rows
    basis = roots.mT @ term.basis
    weighted = basis * np.sqrt(abs(term.weights))[:, None]
    signs = np.sign(term.weights)
    total = np.zeros((len(roots), basis.shape[-1], basis.shape[-1]))
    for block, sign in enumerate(signs):
        kernel = weighted[:, block].mT @ weighted[:, block].copy()
        kernel *= kernel
        if sign.min() < 0:
            kernel *= np.outer(sign, sign)
        total += kernel
    return total
