"""A primal-dual pair of cone points, held as its Nesterov-Todd scaling: X = RΛRᵀ and S = R⁻ᵀΛR⁻¹, Λ diagonal.

Steps are taken where both points are Λ, so small eigenvalues keep their digits, and R√Λ is a factor of X.
"""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.layout import Layout


class Scaling:
    def __init__(self, layout: Layout, root: Floats, centre: Floats) -> None:
        self._numbers = layout.sizes[1]
        self._matrices = [
            (span, (len(root), -1, size, size)) for size, span in layout.sizes.items() if size > 1
        ]
        self._unit = layout.unit
        # For each entry (i, j) of a block, the places of (i, i) and (j, j).
        self._left, self._right = np.arange(layout.length), np.arange(layout.length)
        for span, (*_, size) in self._matrices:
            corners = np.arange(span.start, span.stop, size**2)[:, None, None]
            steps = np.arange(size) * (size + 1)
            self._left[span] = (corners + steps[:, None] + 0 * steps).ravel()
            self._right[span] = (corners + 0 * steps[:, None] + steps).ravel()
        self._set(root, centre)

    def _set(self, root: Floats, centre: Floats) -> None:
        self.root, self.centre = root, centre  # R and Λ, laid out like x
        self._ratios = root[:, self._numbers] ** 2
        self._roots = [root[:, span].reshape(shape) for span, shape in self._matrices]
        left, right = centre.take(self._left, axis=1), centre.take(self._right, axis=1)
        self._means, self._relative = (left + right) / 2, 1 / np.sqrt(left * right)
        self._column_lengths = np.sqrt(right)

    @property
    def factors(self) -> Floats:
        return self.root * self._column_lengths

    def unscale_primal(self, scaled: Floats) -> Floats:
        """R·scaled·Rᵀ."""
        plain = np.empty_like(scaled)
        np.multiply(scaled[:, self._numbers], self._ratios, out=plain[:, self._numbers])
        for (span, shape), root in zip(self._matrices, self._roots, strict=True):
            np.matmul(root @ scaled[:, span].reshape(shape), root.mT, out=plain[:, span].reshape(shape))
        return plain

    def scale_dual(self, plain: Floats) -> Floats:
        """Rᵀ·plain·R, exactly symmetric: `move` reads one triangle, and the constraints read both."""
        scaled = np.empty_like(plain)
        np.multiply(plain[:, self._numbers], self._ratios, out=scaled[:, self._numbers])
        for (span, shape), root in zip(self._matrices, self._roots, strict=True):
            product = root.mT @ (plain[:, span].reshape(shape) @ root)
            np.add(product, product.mT, out=scaled[:, span].reshape(shape))
        scaled[:, self._numbers.stop :] /= 2
        return scaled

    def corrector(self, target: Floats, primal: Floats, dual: Floats) -> Floats:
        """The sum of the two steps that brings XS to target·I, to second order along the predicted steps."""
        product = primal * dual
        for span, shape in self._matrices:
            half = primal[:, span].reshape(shape) @ dual[:, span].reshape(shape)
            product[:, span] = (half + half.mT).reshape(len(primal), -1) / 2
        return (target[:, None] * self._unit - product) / self._means - self.centre

    def extremes(self, steps: Floats) -> tuple[Floats, Floats]:
        """The least and greatest eigenvalue of each part's step, relative to Λ."""
        relative = steps * self._relative
        found = [relative[..., self._numbers]]
        for span, shape in self._matrices:
            blocks = relative[..., span].reshape(*steps.shape[:-2], *shape)
            found.append(np.asarray(np.linalg.eigvalsh(blocks), float).reshape(*steps.shape[:-1], -1))
        values = np.concatenate(found, axis=-1)
        return values.min(axis=-1), values.max(axis=-1)

    def move(self, primal_step: Floats, dual_step: Floats) -> None:
        """With Λ + primal_step = LLᵀ and Lᵀ(Λ + dual_step)L = UΛ₊²Uᵀ, the new R is RLU/√Λ₊."""
        primal, dual = self.centre + primal_step, self.centre + dual_step
        root, centre = np.empty_like(primal), np.zeros_like(primal)
        numbers = self._numbers
        root[:, numbers] = self.root[:, numbers] * np.sqrt(np.sqrt(primal[:, numbers] / dual[:, numbers]))
        centre[:, numbers] = np.sqrt(primal[:, numbers] * dual[:, numbers])
        for (span, shape), old in zip(self._matrices, self._roots, strict=True):
            lower = np.linalg.cholesky(primal[:, span].reshape(shape))
            squares, vectors = np.linalg.eigh(lower.mT @ dual[:, span].reshape(shape) @ lower)
            values = np.sqrt(squares)
            np.matmul(old @ lower, vectors / np.sqrt(values)[..., None, :], out=root[:, span].reshape(shape))
            centre[:, span].reshape(*shape[:2], shape[2] ** 2)[..., :: shape[2] + 1] = values
        self._set(root, centre)
