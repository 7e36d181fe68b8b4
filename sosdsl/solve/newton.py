"""The Newton system. Identities meet only in the unknowns, so it shrinks to H = P + ΣAᵀM⁻¹A for each group.

Rows that link groups would fill H in. They are eliminated last instead, through M + AH⁻¹Aᵀ.
"""

from typing import NamedTuple

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve import lapack
from sosdsl.solve.batch import Batch
from sosdsl.solve.dense import Root, diagonals, times, transposed_times, triangle
from sosdsl.solve.gram import GramMap


class Step(NamedTuple):
    unknowns: Floats
    multipliers: Floats
    primal: Floats  # the change in x, scaled


class Newton:
    """Factors the system at one iterate: by Cholesky, or when `careful` by QR, which has twice the digits."""

    def __init__(self, batch: Batch, gram: GramMap, ridge: Floats, careful: bool) -> None:
        self._batch, self._gram, self._ridge, self._careful = batch, gram, ridge, careful
        self._linked = linked = batch.links.shape[2]
        self._roots: list[tuple[slice, Root]] = []
        self._weighted = np.empty(batch.local.shape)  # the rows after the links, times √M⁻¹
        linking = []
        for rows, matrices in gram.schur(careful, apart=bool(linked)):
            if rows.start < linked:
                linking += list(matrices.swapaxes(0, 1))
                continue
            rows, root = slice(rows.start - linked, rows.stop - linked), Root(matrices, careful)
            root.divide_rows(batch.local[:, rows], out=self._weighted[:, rows])
            self._roots.append((rows, root))
        self._singles = slice(batch.layout.points - linked, None)
        if batch.layout.slacks:
            self._row_weights = gram.diagonal_schur() ** -0.5
            singles = self._singles
            np.multiply(batch.local[:, singles], self._row_weights[..., None], out=self._weighted[:, singles])
        self._reduced = self._reduce()
        if linked:
            self._through = np.empty(batch.links.shape)  # √H⁻¹ times the links
            self._reduced.divide_rows(batch.links, out=self._through)
            self._border = self._join(linking)

    def _reduce(self) -> Root:
        batch = self._batch
        reduced = np.zeros(batch.hessian.shape) if self._careful else batch.hessian.copy()
        diagonals(reduced)[...] += batch.by_group(np.sqrt(self._ridge) if self._careful else self._ridge)
        for group in range(batch.squares.shape[1]):
            rows = self._weighted.compress(batch.owners == group, axis=1) if self._linked else self._weighted
            if self._careful:
                stacked = np.concatenate([rows, 2**0.5 * batch.squares[:, group], reduced[:, group]], axis=1)
                reduced[:, group] = triangle(stacked)
            else:
                lapack.add_gram(rows, reduced[:, group])  # a part with several groups is a batch of its own
        return Root(reduced, self._careful)

    def _join(self, linking: list[Floats]) -> Root:
        border = np.zeros((len(self._through), self._linked, self._linked))
        start = 0
        for matrices in linking:
            rows = slice(start, start + matrices.shape[-1])
            border[:, rows, rows], start = matrices, rows.stop
        if self._careful:
            return Root(triangle(np.concatenate([self._through, border], axis=1)), factored=True)
        lapack.add_gram(self._through, border)
        return Root(border, factored=False)

    def _weigh(self, values: Floats, transposed: bool) -> Floats:
        pieces = [root.divide(values[:, rows], transposed) for rows, root in self._roots]
        if self._batch.layout.slacks:
            pieces.append(values[:, self._singles] * self._row_weights)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [values], axis=1)

    def solve(self, primal_residual: Floats, dual_residual: Floats, wanted: Floats | None = None) -> Step:
        """The step that removes both residuals, with Δx + 𝒜ᵀΔy = `wanted` (by default zero), all scaled."""
        batch, linked = self._batch, self._linked
        right = -primal_residual if wanted is None else self._gram.apply(wanted) - primal_residual
        local = self._weigh(right[:, linked:], transposed=True)
        pushed = batch.transposed_times_local(self._weighted, local) - dual_residual
        pushed = self._reduced.divide(pushed, transposed=True)
        if linked:
            linking = self._border.divide(right[:, :linked] - transposed_times(self._through, pushed), True)
            linking = self._border.divide(linking, transposed=False)
            pushed += times(self._through, linking)
        unknowns = self._reduced.divide(pushed, transposed=False)
        multipliers = self._weigh(local - batch.times_local(self._weighted, unknowns), transposed=False)
        if linked:
            multipliers = np.hstack([linking, multipliers])
        dual = self._gram.adjoint(multipliers)
        return Step(unknowns, multipliers, -dual if wanted is None else wanted - dual)

    def leftovers(self, step: Step, primal_residual: Floats, dual_residual: Floats) -> tuple[Floats, Floats]:
        """What rounding made the step leave of each residual."""
        batch = self._batch
        # Through the squares, as the Hessian's rounding would swamp the directions that they do not see.
        curved = transposed_times(batch.squares, times(batch.squares, batch.by_group(step.unknowns)))
        curved = 2 * curved.reshape(step.unknowns.shape)
        return (
            primal_residual + batch.times(step.unknowns) - self._gram.apply(step.primal),
            dual_residual + curved + self._ridge * step.unknowns - batch.transposed_times(step.multipliers),
        )
