"""Every loss as a sequence of weighted sums of squares."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.polynomial import Polynomial

from sosdsl.arrays import Floats

type Loss = str | sp.Expr

_HUBER = 1.345  # noise levels; 95% as efficient as least squares on normal noise
_HUBER_VARIANCE = 0.7102  # of a standard normal clipped at that threshold
_SMALLEST_RESIDUAL = 1e-4  # noise levels; where the corner of l1 is rounded
_POWER_GROWTH, _HIGHEST_POWER = 1.3, 500.0


@dataclass(frozen=True)
class Weights:
    """Near the present residuals r the loss acts as Σ (roots·(r + shifts))², with r in noise levels."""

    roots: Floats
    shifts: Floats
    inflation: Floats  # for each state, that sum over the one from which its noise level follows
    power: float = 2.0  # of the residuals, on the way to `linf`


def searching_loss(loss: Loss) -> Loss:
    """The smooth loss under which noise, terms and standard errors are found."""
    return "huber" if loss in ("l1", "huber") else "l2"


def least_steps(loss: Loss) -> int:
    """Until the weights stand for the loss itself."""
    return math.ceil(math.log(_HIGHEST_POWER, _POWER_GROWTH)) if loss == "linf" else 0


def weigh(loss: Loss, residuals: Floats, units: Floats, previous: Weights | None) -> Weights | None:
    """`residuals` is (rows, states) in noise levels, NaN where unmeasured; the loss sees residuals/units."""
    if loss == "l2":
        return None
    seen = np.isfinite(residuals)
    residuals = np.where(seen, residuals, 0.0)
    sizes = np.maximum(abs(residuals), _SMALLEST_RESIDUAL)
    shifts, inflation = np.zeros_like(residuals), np.ones(residuals.shape[1])
    if loss == "huber":
        weights = np.minimum(1, _HUBER / sizes)
        inflation = _HUBER_VARIANCE * (weights * sizes**2).sum(axis=0) / ((weights * sizes) ** 2).sum(axis=0)
    elif loss == "l1":
        weights = np.sqrt(2) / sizes
    elif loss == "linf":  # Newton's method on Σ|r|ᵖ, while p grows
        power = min(_POWER_GROWTH * (2.0 if previous is None else previous.power), _HIGHEST_POWER)
        curvatures = (sizes / sizes.max()) ** (power - 2)
        weights = np.maximum(curvatures, 1e-3 * curvatures[seen].mean())
        shifts = residuals * curvatures / ((power - 1) * weights) - residuals
        return Weights(np.sqrt(weights * (power - 1) / weights[seen].mean()), shifts, inflation, power)
    else:  # Newton's method, with the curvature kept from vanishing
        slope, weighed = _polynomial(loss).deriv(), residuals / units
        weights = slope.deriv()(weighed)
        weights = np.maximum(weights, 1e-3 * weights[seen].mean() + 1e-300)
        shifts = units * slope(weighed) / weights - residuals
        weights /= units**2
        weights /= weights[seen].mean()
    return Weights(np.sqrt(weights), shifts, inflation)


def total(loss: Loss, residuals: Floats, units: Floats) -> float:
    """The value of the loss, with arguments as in `weigh`."""
    seen = np.isfinite(residuals)
    weighed = (residuals / units)[seen]
    if loss == "huber":
        corners = np.broadcast_to(_HUBER / units, residuals.shape)[seen]
        return float((weighed**2 - np.maximum(abs(weighed) - corners, 0) ** 2).sum())
    if loss == "l2":
        return float(weighed @ weighed)
    if loss == "l1":
        return float(abs(weighed).sum())
    return float(abs(weighed).max(initial=0) if loss == "linf" else _polynomial(loss)(weighed).sum())


def _polynomial(loss: sp.Expr) -> Polynomial:
    return Polynomial([float(value) for value in reversed(sp.Poly(loss, sp.Symbol("r")).all_coeffs())])
