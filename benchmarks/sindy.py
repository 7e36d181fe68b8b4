"""PySINDy as an expert would tune it: the best of 24 settings, by BIC of the simulated training run."""

import itertools
import warnings

import numpy as np
import pysindy as ps

from benchmarks.textbook import integrate

SETTINGS = list(itertools.product((1, 2, 3), (0.003, 0.03, 0.1, 0.3), (7, 21)))


def fit_setting(times, states, setting, rates=None):
    """The field, as a function of states along the first axis, and its number of terms."""
    degree, threshold, window = setting
    window = min(window, (min(map(len, times)) - 1) // 2 * 2 + 1)
    smoother = ps.SmoothedFiniteDifference(
        smoother_kws={"window_length": window, "polyorder": min(3, window - 1)}
    )
    library = ps.PolynomialLibrary(degree)
    model = ps.SINDy(ps.STLSQ(threshold=threshold), library, smoother)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(states, t=times, x_dot=rates)
    coefficients, powers = model.coefficients(), model.feature_library.powers_

    def field(x):
        return coefficients @ (x.T[..., None, :] ** powers).prod(axis=-1).T

    return field, np.count_nonzero(coefficients)


def tuned_field(times, states, rates=None):
    """`times`, `states` and `rates` are lists with an array for each run."""
    scale = np.vstack(states).std(axis=0)

    def bic(fitted):
        field, terms = fitted
        paths = [integrate(field, run[0], own, 1e-5, 10_000) for own, run in zip(times, states, strict=True)]
        if any(path is None for path in paths):
            return np.inf
        residuals = (np.vstack(paths) - np.vstack(states)) / scale
        return residuals.size * np.log(np.mean(residuals**2)) + terms * np.log(residuals.size)

    return min((fit_setting(times, states, setting, rates) for setting in SETTINGS), key=bic)[0]
