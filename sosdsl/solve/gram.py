"""The map 𝒜 from scaled Gram blocks to the constraints' rows, and each identity's Schur matrix M = 𝒜𝒜ᵀ.

Matched at points, a block with scaled basis V and multiplier g adds (ggᵀ)∘(VVᵀ)∘(VVᵀ) to M.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.solve.dense import times, transposed_times, triangle
from sosdsl.solve.layout import Family, Term
from sosdsl.solve.scaling import Scaling

_CACHED_ENTRIES = 1 << 17  # work is cut into pieces whose temporaries stay in cache
# size² × points up to which one product over all blocks' entries beats one for each block
_SPELLED_OUT = 3300


class GramMap:
    def __init__(self, scaling: Scaling) -> None:
        self.scaling, self.layout = scaling, scaling.layout
        self._matrix: Floats | None = None
        if self.layout.merged:
            self._matrix = np.concatenate(
                [_all_entries(term, scaling.root) for term in self.layout.merged], axis=1
            )

    def apply(self, scaled: Floats) -> Floats:
        layout = self.layout
        if self._matrix is not None:
            pieces = [transposed_times(self._matrix, scaled[:, layout.slacks :])]
        else:
            x = self.scaling.unscale_primal(scaled)
            pieces = [
                np.reshape(sum(term.apply(x[:, term.span]) for term in family.terms), (len(x), -1))
                for family in layout.families
            ]
        if layout.slacks:
            pieces.append(
                self._by_row(scaled[:, : layout.slacks] * self.scaling.ratios[:, : layout.slacks], -1)
            )
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)

    def adjoint(self, rows: Floats) -> Floats:
        """Exactly symmetric: a step is taken from one triangle of each block, and `apply` reads both."""
        half = self._adjoint(0.5 * rows)
        return half + half.take(self.layout.mirror, axis=1)

    def _adjoint(self, rows: Floats) -> Floats:
        layout = self.layout
        x = np.empty((len(rows), layout.length))
        if layout.slacks:
            singles = layout.inequalities + layout.absolutes
            x[:, :singles] = rows[:, layout.points :]
            x[:, singles : layout.slacks] = -rows[:, layout.points + layout.inequalities :]
        if self._matrix is not None:
            x[:, layout.slacks :] = times(self._matrix, rows[:, : layout.points])
            if layout.slacks:
                x[:, : layout.slacks] *= self.scaling.ratios[:, : layout.slacks]
            return x
        for family in layout.families:
            values = rows[:, family.rows].reshape(-1, family.points)
            for term in family.terms:
                x[:, term.span] = term.adjoint(values).reshape(len(rows), -1)
        return self.scaling.scale_dual(x)

    def _by_row(self, slacks: Floats, sign: int) -> Floats:
        """Adds each negative part, times `sign`, to its positive part, in place."""
        singles = self.layout.inequalities + self.layout.absolutes
        slacks[:, self.layout.inequalities : singles] += sign * slacks[:, singles:]
        return slacks[:, :singles]

    def diagonal_schur(self) -> Floats:
        """M on the rows after the identities, where it is diagonal."""
        return self._by_row(self.scaling.ratios[:, : self.layout.slacks] ** 2, 1)

    def schur(self, factored: bool, apart: bool) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows, each with its (parts, identities, points, points) matrices M, or their roots by QR.

        Tiny identities come as one, unless they are wanted `apart`.
        """
        if self._matrix is not None and not apart:
            whole = triangle(self._matrix) if factored else self._matrix.mT @ self._matrix
            yield slice(0, self.layout.points), whole[:, None]
        else:
            for family in self.layout.families:
                yield family.rows, _schur(family, self.scaling.root, factored)


def _all_entries(term: Term, root: Floats) -> Floats:
    """(parts, entries, points): what each entry of each scaled block adds at each point."""
    if term.size == 1:
        return root[:, term.span, None] ** 2 * term.products
    basis = root[:, term.span].reshape(len(root), -1, term.size, term.size).mT @ term.basis
    entries = basis[:, :, None] * basis[:, :, :, None] * term.weights[:, None, None]
    return entries.reshape(len(root), -1, entries.shape[-1])


def _schur(family: Family, root: Floats, factored: bool) -> Floats:
    count, points = len(root) * family.count, family.points
    roots = [root[:, term.span].reshape(count, -1, term.size, term.size) for term in family.terms]
    entries = sum(term.weights.size * term.size**2 for term in family.terms) // 2
    step = max(1, _CACHED_ENTRIES // max(entries, points**2))
    found = np.zeros((count, points, points))
    for start in range(0, count, step):
        rows = []
        for term, some in zip(family.terms, roots, strict=True):
            if factored or term.size**2 * min(points, 200) <= _SPELLED_OUT:
                rows.append(_distinct_entries(term, some[start : start + step]))
            else:
                _add_kernels(term, some[start : start + step], found[start : start + step])
        if rows:
            stacked = rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)
            found[start : start + step] += triangle(stacked) if factored else stacked.mT @ stacked
    return found.reshape(len(root), -1, points, points)


@cache
def _triangle_places(size: int) -> tuple[Indices, Indices, Floats]:
    first, second = np.triu_indices(size)
    return first, second, np.where(first == second, 1, np.sqrt(2))[:, None]


def _distinct_entries(term: Term, roots: Floats) -> Floats:
    """A row for each entry of each scaled block's upper triangle, such that M = rowsᵀ·rows."""
    if term.size == 1:
        return roots[..., 0] ** 2 * term.products
    first, second, twice = _triangle_places(term.size)
    basis = roots.mT @ term.basis
    rows = (basis * term.weights[:, None]).take(first, axis=2)
    rows *= basis.take(second, axis=2)
    rows *= twice
    return rows.reshape(len(roots), -1, rows.shape[-1])


def _add_kernels(term: Term, roots: Floats, total: Floats) -> None:
    """Adds the blocks' share of M to the upper triangle of `total`, one strip of rows at a time."""
    basis = roots.mT @ term.basis
    basis *= np.sqrt(abs(term.weights))[:, None]
    signed = basis * np.sign(term.weights)[:, None] if term.weights.min() < 0 else None
    points = basis.shape[-1]
    step = min(max(16, points // 4), max(8, _CACHED_ENTRIES // (len(roots) * term.weights.size)))
    for start in range(0, points, step):
        strip = slice(start, start + step)
        kernel = basis[..., strip].mT.copy() @ basis[..., start:]
        other = kernel if signed is None else signed[..., strip].mT.copy() @ signed[..., start:]
        total[:, strip, start:] += np.einsum("kbpq,kbpq->kpq", kernel, other)
