"""Learning what picks the mode: a guard where the state decides it, or else a Markov chain.

Both are fitted to each step's likelihood in each mode, so a step that several modes explain misleads neither.
"""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.switched.runtime import Switching

_SAMPLE = 4000  # steps that a guard learns from
_MOST_COEFFICIENTS = 500
_DECISIVE = 0.8  # a guard must name the right mode of this share of the steps
_RIDGE = 1e-4
_CHAIN_SWEEPS = 30


def learn_switching(v: Floats, log_densities: Floats, joined: np.ndarray) -> Switching:
    """`v` has the states and inputs of each step, and `joined` says if it continues the one before."""
    count, modes = log_densities.shape
    fits = np.exp(np.maximum(log_densities - log_densities.max(axis=1, keepdims=True), -40))
    start, transition, chain_fits = _chain(fits, np.flatnonzero(joined))
    centre, spread = v.mean(axis=0), v.std(axis=0)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)
    size = v.shape[1] + 1
    guard = np.empty((0, size, size))
    sample = np.random.default_rng(0).permutation(count)[:_SAMPLE]
    z = np.column_stack([(v[sample] - centre) / spread, np.ones(len(sample))])
    price = (modes - 1) * np.log(len(sample)) / 2  # of a coefficient in each mode, by Schwarz's criterion
    best = np.log(chain_fits[sample]).sum() - price * (modes if joined.any() else 1)
    linear = (np.arange(size), np.full(size, size - 1))
    for rows, columns in (linear, np.triu_indices(size)) if modes > 1 else ():
        if len(rows) * modes > min(_MOST_COEFFICIENTS, len(sample)):
            break
        features = z[:, rows] * z[:, columns]
        weights, likelihood, right = _logistic(features, fits[sample])
        if likelihood - price * len(rows) > best and right >= max(_DECISIVE, (1 + start.max()) / 2):
            best, guard = likelihood - price * len(rows), np.zeros((modes, size, size))
            guard[:, rows, columns] = weights.T
    return Switching(start, transition, centre, spread, guard)


def _chain(fits: Floats, joined: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """EM for the chances of single modes and of consecutive pairs; and how likely that makes each step."""
    modes = fits.shape[1]
    before, after = fits[joined - 1], fits[joined]
    start, pairs = np.full(modes, 1 / modes), np.ones((modes, modes))
    for _ in range(_CHAIN_SWEEPS):
        # A little is added to each count, since a switch that was never seen is rare, not impossible.
        start = start * (fits.T @ (1 / (fits @ start))) + 0.5
        start /= start.sum()
        pairs = pairs * (before.T @ (after / np.einsum("kj,kj->k", before @ pairs, after)[:, None]))
        pairs += 0.5 * start
    transition = pairs / pairs.sum(axis=1, keepdims=True)
    likelihoods = fits @ start
    past = before * start / likelihoods[joined - 1, None]
    likelihoods[joined] = np.einsum("kj,kj->k", past @ transition, after)
    return start, transition, likelihoods


def _logistic(features: Floats, fits: Floats) -> tuple[Floats, float, float]:
    """Softmax weights, the log-likelihood, and the share of steps whose top-scoring mode fits them."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    shape = (features.shape[1], fits.shape[1])

    def cost(flat: Floats) -> tuple[float, Floats]:
        chances = softmax(features @ flat.reshape(shape), axis=1)
        joint = chances * fits
        likelihoods = joint.sum(axis=1, keepdims=True)
        slope = features.T @ (chances - joint / likelihoods)
        return _RIDGE * flat @ flat / 2 - np.log(likelihoods).sum(), _RIDGE * flat + slope.ravel()

    options = {"maxiter": 300, "ftol": 1e-7}
    found = minimize(cost, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    weights = found.x.reshape(shape)
    scores = features @ weights
    joint = softmax(scores, axis=1) * fits
    right = joint[np.arange(len(fits)), scores.argmax(axis=1)] / joint.sum(axis=1)
    return weights - weights[:, :1], float(np.log(joint.sum(axis=1)).sum()), float(right.mean())
