"""What the optimiser needs to know of the data, whether they are rates or trajectories."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.learn.field import Field
from sosdsl.learn.losses import Loss
from sosdsl.learn.noise import Noise, persistence, unequal_variances
from sosdsl.solve.program import Affine

_ROUNDING = 1e-5  # of a state's size


@dataclass(frozen=True)
class Linearised:
    """The residuals, in noise levels, as functions of a step along some directions.

    Each part has one noise level. The first are the measurements of each state.
    """

    parts: tuple[Affine, ...]
    counts: Floats  # for each part, its rows less those spent on the fitted paths
    volume: float  # −2 log-likelihood is the sum of squares plus this


class Misfit(Protocol):
    """The data against the field at one value of the unknowns. Methods return changed copies."""

    @property
    def field(self) -> Field: ...

    @property
    def unknowns(self) -> Floats: ...

    @property
    def noise(self) -> Noise: ...

    @property
    def levels(self) -> Floats: ...

    @property
    def cost(self) -> float:
        """The weighted sum of squares; infinite where the model cannot be evaluated."""

    def residuals(self) -> Floats:
        """(rows, states): model less measurement in the user's units, NaN where unmeasured."""

    def at(self, unknowns: Floats) -> Self: ...

    def moved_to(self, field: Field, unknowns: Floats) -> Self:
        """The same model in another layout."""

    def linearised(self, directions: Floats) -> Linearised:
        """Along the columns of `directions`, which has a row for each unknown."""

    def retuned(self, squares: Floats, spare: Floats) -> tuple[Self, float]:
        """With the noise that each part's squares and spare rows imply, and its largest change in log."""

    def reweighed(self, loss: Loss) -> Self: ...

    def with_noise(self, noise: Noise) -> Self: ...


def about_the_fit[M: Misfit](misfit: M) -> M:
    """With `noise relative` taken relative to the fitted values."""
    return misfit if misfit.noise.shape is None else misfit.with_noise(misfit.noise.about(misfit.residuals()))


def relative_variances(misfit: Misfit) -> Floats:
    return unequal_variances(standardised(misfit), misfit.noise.measured + misfit.residuals())


def persistences(misfit: Misfit) -> Floats:
    """For each state. One that is fitted to within rounding has no errors to speak of."""
    noisy = misfit.levels > _ROUNDING * misfit.noise.sizes
    return np.where(noisy, [persistence(column) for column in standardised(misfit).T], 1.0)


def standardised(misfit: Misfit) -> Floats:
    """The residuals in noise levels."""
    shape = misfit.noise.shape
    return misfit.residuals() / (misfit.levels if shape is None else misfit.levels * shape)
