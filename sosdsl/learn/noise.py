"""How noisy each state is, as the `noise` line says or as the residuals show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.language.model import Model

# In units of each state's size. Below the floor, rounding and discretisation would pass for signal.
_FLOOR = 1e-7
_USUAL = 0.05
_MOST_OFF = 10.0  # the factor by which a fitted value is believed over its measurement
_PLAIN_TREND = 6.0  # χ² of two degrees of freedom passes this once in 20 times
_LEAST_ROWS, _MOST_CORRELATED_ROWS = 10, 1 << 16
# With few spare measurements a level leans on those of the other states, and these on the usual level:
# the precisions of two normal priors on its logarithm.
_LIKE_OTHERS, _LIKE_USUAL = 1.0, 0.1


@dataclass(frozen=True)
class Noise:
    """The standard deviation of a measurement is its state's level, times its entry of `shape` if any."""

    sizes: Floats
    given: Floats  # NaN where the level is to be estimated
    shared: bool
    shape: Floats | None
    measured: Floats

    @classmethod
    def of(cls, model: Model, measured: Floats, sizes: Floats) -> Noise:
        noise = model.learning.noise
        given = noise if isinstance(noise, dict) else {}
        levels = np.array([given.get(state, np.nan) for state in model.state_symbols], dtype=float)
        if noise == "relative":
            return cls(
                np.ones(len(sizes)), levels, True, np.column_stack([*map(magnitudes, measured.T)]), measured
            )
        return cls(sizes, levels, noise == "equal", None, measured)

    @cached_property
    def usual(self) -> Floats:
        """The geometric mean of each state's `shape`."""
        if self.shape is None:
            return np.ones(len(self.sizes))
        return np.exp(np.ma.masked_array(np.log(self.shape), np.isnan(self.measured)).mean(axis=0).filled(0))

    def levels(self, squares: Floats, spare: Floats) -> Floats:
        """From each state's sum of squared residuals, and its measurements less those spent on the fit."""
        spare, sizes = np.maximum(spare, 0.0), self.sizes
        if self.shared:
            sizes = np.full(len(sizes), sizes[spare > 0].max() if spare.any() else sizes.max())
            squares, spare = np.full(len(sizes), squares.sum()), np.full(len(sizes), spare.sum())
        seen = np.log(np.maximum(np.sqrt(squares / np.maximum(spare, 1e-9)) / sizes, _FLOOR))
        trust = 2 * spare  # the precision of `seen`
        votes = trust / (1 + trust / _LIKE_OTHERS)
        common = (votes @ seen + _LIKE_USUAL * np.log(_USUAL)) / (votes.sum() + _LIKE_USUAL)
        pull = np.clip(common - seen, -2, 2) + seen  # a state that is plainly unlike the others stays so
        pull = np.where(trust > 1, pull, common)
        estimated = sizes * np.exp((trust * seen + _LIKE_OTHERS * pull) / (trust + _LIKE_OTHERS))
        return np.where(np.isnan(self.given), estimated, self.given)

    def about(self, residuals: Floats) -> Noise:
        """Relative to the fitted values. Relative to the measured ones, low readings would count for more."""
        own = np.column_stack([*map(magnitudes, self.measured.T)])
        fitted = np.where(np.isnan(residuals) | (self.measured == 0), own, abs(self.measured + residuals))
        return replace(self, shape=fitted.clip(own / _MOST_OFF, own * _MOST_OFF))

    def units(self, levels: Floats) -> Floats:
        """What residuals are divided by before the loss sees them: `equal` leaves them as they are."""
        return np.ones(len(levels)) if self.shared else levels


def magnitudes(values: Floats) -> Floats:
    """A zero counts as the smallest other value. Near a change of sign a value says nothing of its size."""
    sizes = np.nan_to_num(abs(values))
    if not sizes.any():
        return np.ones(len(values))
    crosses = np.nanmin(values) < 0 < np.nanmax(values)
    return np.maximum(sizes, 0.01 * sizes.max() if crosses else sizes[sizes > 0].min())


def unequal_variances(residuals: Floats, fitted: Floats) -> Floats:
    """Each residual's variance over its state's mean: 1, unless it plainly varies with the fitted value."""
    variances = np.ones(residuals.shape)
    for state, seen in enumerate(np.isfinite(residuals).T):
        sizes, values = abs(residuals[seen, state]), abs(fitted[seen, state])
        if len(sizes) < 8 or not values.any():
            continue
        # Glejser's test, on the shapes of counting noise and of relative noise.
        design = (values[:, None] / values.max()) ** [0, 0.5, 1]
        trend = design @ np.linalg.lstsq(design, sizes)[0]
        if trend.var() * (len(sizes) - 3) > _PLAIN_TREND * (sizes - trend).var():
            variances[seen, state] = trend**2 / np.mean(trend**2)
    return variances


def redundancy(residuals: Floats) -> float:
    """The geometric mean of the persistence of the states that have enough rows to show any."""
    found = [
        persistence(column) for column in residuals.T if np.count_nonzero(abs(column) > 0) >= _LEAST_ROWS
    ]
    return float(np.exp(np.log(found).mean())) if found else 1.0


def persistence(residuals: Floats) -> float:
    """How many neighbouring rows say no more than one would: one state's integrated autocorrelation.

    It is 1 for white noise. Where the model is only roughly right, errors persist from row to row.
    """
    values = residuals[np.isfinite(residuals)][:_MOST_CORRELATED_ROWS]
    if len(values) < _LEAST_ROWS or not values.any():
        return 1.0
    # Clipped, so that a burst of outliers does not pass for persistence.
    reach = 2 * np.quantile(abs(values), 0.7) or np.inf
    values = values.clip(-reach, reach)
    sums = np.fft.irfft(abs(np.fft.rfft(values, 2 * len(values))) ** 2)[: len(values)]
    correlations = sums / sums[0]
    if correlations[1] <= 2.5 / np.sqrt(len(values)):
        return 1.0
    total = 1 + 2 * correlations[1 : (np.append(correlations, 0) <= 0).argmax()].sum()
    return float(min(total, len(values) / 5))
