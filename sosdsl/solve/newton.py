"""The Newton system. Identities meet only in the unknowns, so it shrinks to one matrix P + ΣAᵀM⁻¹A."""

from typing import NamedTuple

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve import schur
from sosdsl.solve.dense import diagonals, inverse_root_of_gram, inverse_root_of_rows, times, transposed_times
from sosdsl.solve.scaling import Scaling
from sosdsl.solve.standard import Batch


class Step(NamedTuple):
    unknowns: Floats
    multipliers: Floats
    primal: Floats  # the change in x, scaled


class Newton:
    """Factors the system at one iterate: by Cholesky, or when `careful` by QR, which is slower."""

    def __init__(self, batch: Batch, hessian: Floats, ridge: Floats, scaling: Scaling, careful: bool) -> None:
        self._batch, self._scaling, self._hessian, self._ridge = batch, scaling, hessian, ridge
        layout = batch.layout
        parts, _, width = batch.matrix.shape
        self._roots = [
            (family.rows, schur.inverse_roots(family, scaling.root, careful)) for family in layout.factored
        ]
        self._weighted = np.empty_like(batch.matrix)
        for rows, root in self._roots:
            shape = (*root.shape[:3], width)
            np.matmul(
                root.mT, batch.matrix[:, rows].reshape(shape), out=self._weighted[:, rows].reshape(shape)
            )
        if layout.slacks:
            singles = layout.inequalities + layout.absolutes
            squares = scaling.root[:, : layout.slacks] ** 4
            squares[:, layout.inequalities : singles] += squares[:, singles:]
            self._row_weights = squares[:, :singles] ** -0.5
            np.multiply(
                batch.matrix[:, layout.points :],
                self._row_weights[..., None],
                out=self._weighted[:, layout.points :],
            )
        if careful:
            pull = np.zeros((parts, width, width))
            diagonals(pull)[...] = np.sqrt(ridge)
            stacked = np.concatenate([self._weighted, np.sqrt(2) * batch.squares, pull], axis=1)
            self._reduced = inverse_root_of_rows(stacked)
        else:
            reduced = self._weighted.mT @ self._weighted
            reduced += hessian
            diagonals(reduced)[...] += ridge
            self._reduced = inverse_root_of_gram(reduced)

    def _weigh(self, values: Floats, transposed: bool) -> Floats:
        """Cᵀ·values or C·values, where CCᵀ = M⁻¹."""
        layout = self._batch.layout
        pieces = [
            ((root.mT if transposed else root) @ values[:, rows].reshape(*root.shape[:3], 1)).reshape(
                len(root), -1
            )
            for rows, root in self._roots
        ]
        if layout.slacks:
            pieces.append(values[:, layout.points :] * self._row_weights)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)

    def solve(self, primal_residual: Floats, dual_residual: Floats, wanted: Floats | None = None) -> Step:
        """The step that removes both residuals, with scaled Δx + 𝒜ᵀΔy = `wanted` (by default zero)."""
        layout, scaling = self._batch.layout, self._scaling
        right = (
            -primal_residual
            if wanted is None
            else layout.apply(scaling.unscale_primal(wanted)) - primal_residual
        )
        right = self._weigh(right, transposed=True)
        pushed = transposed_times(self._weighted, right) - dual_residual
        unknowns = times(self._reduced, transposed_times(self._reduced, pushed))
        multipliers = self._weigh(right - times(self._weighted, unknowns), transposed=False)
        dual = scaling.scale_dual(layout.adjoint(multipliers))
        return Step(unknowns, multipliers, -dual if wanted is None else wanted - dual)

    def leftovers(self, step: Step, primal_residual: Floats, dual_residual: Floats) -> tuple[Floats, Floats]:
        """What rounding made the step leave of each residual."""
        batch = self._batch
        moved = batch.layout.apply(self._scaling.unscale_primal(step.primal))
        curved = times(self._hessian, step.unknowns) + self._ridge * step.unknowns
        return (
            primal_residual + times(batch.matrix, step.unknowns) - moved,
            dual_residual + curved - transposed_times(batch.matrix, step.multipliers),
        )
