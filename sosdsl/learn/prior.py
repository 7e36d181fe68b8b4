"""Normal priors on the terms, and the choice of their variances by marginal likelihood.

A cost is −2 log of a probability. Problems are arrays [A | b], for the residuals A·u + b in noise levels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.learn.squares import inverse

# The variance of an unknown that is not shrunk. It is centred on the present value, so it biases nothing.
UNSHRUNK = 1e8
_QR_BLOCK = 16


@dataclass(frozen=True)
class Prior:
    variances: Floats  # for each direction; 0 prunes it
    costs: Floats  # for each group, of having made this choice

    @property
    def shrunk(self) -> np.ndarray:
        return self.variances < UNSHRUNK

    @property
    def terms(self) -> bytes:
        """A key for the directions that are kept."""
        return (self.variances > 0).tobytes()

    def cost_at(self, position: Floats) -> float:
        counted = self.shrunk & (self.variances > 0)
        return float((position[counted] ** 2 / self.variances[counted]).sum())


@dataclass(frozen=True)
class Posterior:
    """Normal, with covariance root·rootᵀ."""

    mean: Floats
    root: Floats
    squares: float  # of the residuals and the prior, at the mean
    volume: float  # the evidence's cost is `squares` plus this


def with_prior(problem: Floats, variances: Floats) -> Floats:
    """The problem's triangle, with a row for the prior on each of its first columns."""
    rows = np.zeros((problem.shape[1], problem.shape[1]))
    np.fill_diagonal(rows[: len(variances)], variances**-0.5)
    return lapack.dtpqrt(0, min(_QR_BLOCK, len(rows)), rows, problem)[0] if len(problem) else rows


def posterior(problem: Floats, variances: Floats) -> Posterior:
    factor = with_prior(problem, variances)
    root = inverse(factor[:-1, :-1])
    volume = np.log(variances * factor.diagonal()[:-1] ** 2).sum()
    return Posterior(-root @ factor[:-1, -1], root, float(factor[-1, -1] ** 2), float(volume))


@dataclass(frozen=True)
class Tuned:
    variances: Floats
    posterior: Posterior
    cost: float  # of the variances

    @property
    def evidence(self) -> float:
        return self.posterior.squares + self.posterior.volume + self.cost


_LARGEST_MOVE = 4.0  # in the logarithm of a variance


def tune(problem: Floats, usual: Floats, features: Floats, deadline: Deadline) -> Tuned:
    """The likeliest variances exp(usual + features·θ) for standard normal θ, by Fisher scoring."""
    shrunk = usual < np.log(UNSHRUNK) - 1e-9

    def at(theta: Floats) -> Tuned:
        deadline.check()
        variances = np.where(shrunk, np.exp((usual + features @ theta).clip(-60, 18)), UNSHRUNK)
        return Tuned(variances, posterior(problem, variances), float(theta @ theta))

    theta, identity = np.zeros(features.shape[1]), np.eye(features.shape[1])
    best, curvature = at(theta), identity
    for _ in range(20):
        spreads = np.sqrt(best.variances)
        root, mean = best.posterior.root / spreads[:, None], best.posterior.mean / spreads
        learned = np.eye(len(mean)) - root @ root.T
        slope = features.T @ (learned.diagonal() - mean**2) / 2 + theta
        curvature = features.T @ (learned * (learned + np.outer(mean, mean))) @ features / 4 + identity
        move = -lapack.dposv(curvature, slope)[1]
        if -slope @ move < 0.1:
            break
        move *= min(1.0, _LARGEST_MOVE / max(abs(features @ move).max(), 1e-9))
        while (moved := at(theta + move)).evidence > best.evidence and abs(move).max() > 0.05:
            move /= 3
        if moved.evidence > best.evidence:
            break
        best, theta = moved, theta + move
    return Tuned(best.variances, best.posterior, best.cost + float(np.linalg.slogdet(curvature)[1]))
