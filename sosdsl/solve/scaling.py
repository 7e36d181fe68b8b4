"""A primal-dual pair of cone points, held as its Nesterov-Todd scaling: X = RΛRᵀ and S = R⁻ᵀΛR⁻¹, Λ diagonal.

Steps are taken where both points are Λ, so small eigenvalues keep their digits, and R√Λ is a factor of X.
"""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.dense import diagonals
from sosdsl.solve.layout import Layout

_SCREENED_ENTRIES = 1500  # from here, bounding eigenvalues first is cheaper than computing them all


class Scaling:
    def __init__(self, layout: Layout, root: Floats, centre: Floats) -> None:
        """`root` is R and `centre` is Λ, both laid out like x."""
        self.layout, self.root, self.centre = layout, root, centre
        self._numbers = layout.sizes[1]
        self._matrices = [
            (span, (len(root), -1, size, size)) for size, span in layout.sizes.items() if size > 1
        ]
        self.ratios = root[:, self._numbers] ** 2
        self._roots = [root[:, span].reshape(shape) for span, shape in self._matrices]
        self._left, self._right = centre.take(layout.left, axis=1), centre.take(layout.right, axis=1)
        self._relative = 1 / np.sqrt(self._left * self._right)

    @property
    def factors(self) -> Floats:
        return self.root * np.sqrt(self._right)

    def unscale_primal(self, scaled: Floats) -> Floats:
        """R·scaled·Rᵀ."""
        plain = np.empty_like(scaled)
        np.multiply(scaled[:, self._numbers], self.ratios, out=plain[:, self._numbers])
        for (span, shape), root in zip(self._matrices, self._roots, strict=True):
            np.matmul(root @ scaled[:, span].reshape(shape), root.mT, out=plain[:, span].reshape(shape))
        return plain

    def scale_dual(self, plain: Floats) -> Floats:
        """Rᵀ·plain·R."""
        scaled = np.empty_like(plain)
        np.multiply(plain[:, self._numbers], self.ratios, out=scaled[:, self._numbers])
        for (span, shape), root in zip(self._matrices, self._roots, strict=True):
            np.matmul(root.mT, plain[:, span].reshape(shape) @ root, out=scaled[:, span].reshape(shape))
        return scaled

    def corrector(self, target: Floats, primal: Floats, dual: Floats) -> Floats:
        """The sum of the two steps that brings XS to target·I, to second order along the predicted steps."""
        product = primal * dual
        for span, shape in self._matrices:
            np.matmul(
                primal[:, span].reshape(shape),
                dual[:, span].reshape(shape),
                out=product[:, span].reshape(shape),
            )
        product += product.take(self.layout.mirror, axis=1)
        return (2 * target * self.layout.unit - product) / (self._left + self._right) - self.centre

    def predicted_reach(self, primal: Floats) -> Floats:
        """About how far a primal step can go together with the dual step −Λ − primal.

        Both stay in the cone up to 1/(½ + ‖primal/Λ + ½‖), and ‖A‖² is near ‖A⁴‖/‖A²‖ in Frobenius norms.
        """
        shifted = primal * self._relative + 0.5 * self.layout.unit
        found = [abs(shifted[:, self._numbers])]
        for span, shape in self._matrices:
            matrices = shifted[:, span].reshape(shape)
            second = matrices @ matrices
            found.append((_square_norms(second @ second) / (_square_norms(second) + 1e-100)) ** 0.25)
        return 1 / (0.5 + np.concatenate(found, axis=1).max(axis=1, initial=0.5))

    def shrinkage(self, steps: Floats) -> Floats:
        """Minus the least eigenvalue of each (..., part) step, relative to Λ; at least 0.9."""
        relative = steps * self._relative
        least = (relative * self.layout.unit).min(axis=-1, initial=-0.9)
        for span, shape in self._matrices:
            matrices = relative[..., span].reshape(*steps.shape[:-2], *shape)
            if matrices.size < _SCREENED_ENTRIES:
                least = np.minimum(least, np.linalg.eigvalsh(matrices)[..., 0].min(axis=-1))
                continue
            # No eigenvalue is further from the mean eigenvalue than ‖(A − mean)⁴‖^¼.
            bounds = diagonals(matrices).mean(axis=-1)
            power = matrices.copy()
            diagonals(power)[...] -= bounds[..., None]
            power = power @ power
            bounds -= _square_norms(power @ power) ** 0.125
            likeliest = np.take_along_axis(matrices, bounds.argmin(axis=-1)[..., None, None, None], axis=-3)
            least = np.minimum(least, np.linalg.eigvalsh(likeliest)[..., 0, 0])
            # A bound within half a percent is as good as the eigenvalue.
            unsure = bounds < 1.005 * least[..., None]
            bounds[unsure] = np.linalg.eigvalsh(matrices[unsure])[:, 0]
            least = np.minimum(least, bounds.min(axis=-1))
        return -least

    def moved(self, primal_step: Floats, dual_step: Floats) -> Scaling:
        """With Λ + primal_step = LLᵀ and Lᵀ(Λ + dual_step)L = UΛ₊²Uᵀ, the new R is RLU/√Λ₊."""
        primal, dual = self.centre + primal_step, self.centre + dual_step
        root, centre = np.empty(primal.shape), np.zeros(primal.shape)
        numbers = self._numbers
        if numbers.stop:
            root[:, numbers] = self.root[:, numbers] * np.sqrt(np.sqrt(primal[:, numbers] / dual[:, numbers]))
            centre[:, numbers] = np.sqrt(primal[:, numbers] * dual[:, numbers])
        for (span, shape), old in zip(self._matrices, self._roots, strict=True):
            lower = np.linalg.cholesky(primal[:, span].reshape(shape))
            squares, vectors = np.linalg.eigh(lower.mT @ dual[:, span].reshape(shape) @ lower)
            values = np.sqrt(squares)
            np.matmul(old @ lower, vectors / np.sqrt(values)[..., None, :], out=root[:, span].reshape(shape))
            diagonals(centre[:, span].reshape(shape))[...] = values
        return Scaling(self.layout, root, centre)


def _square_norms(matrices: Floats) -> Floats:
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return np.vecdot(flat, flat)
