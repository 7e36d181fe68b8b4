import numpy as np
import pytest
from scipy.optimize import curve_fit, minimize
from scipy.signal import lfilter

import sosdsl


def test_a_randomly_disturbed_run_keeps_its_damping():
    random, decay, x = np.random.default_rng(0), np.exp(-0.1), [0.0]
    for _ in range(1500):
        x.append(decay * x[-1] + random.normal())
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x").fit({"t": 0.1 * np.arange(1501), "x": x})
    lagged = np.dot(x[1:], x[:-1]) / np.dot(x[:-1], x[:-1])
    assert fit.params["k"] == pytest.approx(-10 * np.log(lagged), rel=0.2)
    assert any("disturbed at random" in note for note in fit.notes)


def test_a_long_disturbed_run_is_fitted_whole():
    x = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=8000))
    fit = sosdsl.parse("state x\ntime discrete\nparam a\nx' = a*x").fit({"x": x})
    assert fit.params["a"] == pytest.approx(x[1:] @ x[:-1] / (x[:-1] @ x[:-1]), abs=0.005)
    assert fit.stderr["a"] == pytest.approx(np.sqrt((1 - 0.9**2) / 8000), rel=0.1)


def kalman_cost(unknowns, values):
    """−2 log-likelihood of x' = a·x with random kicks, measured with noise."""
    a, kicks, noise = unknowns[0], *np.exp(unknowns[1:])
    mean, variance, cost = 0.0, 1e4, 0.0
    for value in values:
        total = variance + noise
        cost += (value - mean) ** 2 / total + np.log(total)
        mean, variance = (
            a * (mean + variance / total * (value - mean)),
            a**2 * variance * noise / total + kicks,
        )
    return cost


@pytest.mark.parametrize("equation", ["time discrete\nx' = a*x", "x' = (a - 1)*x"])
def test_kicks_and_noise_together_get_the_kalman_filters_estimate(equation):
    kicks, noise = np.random.default_rng(0).normal(size=(2, 1500))
    values = lfilter([1], [1, -0.8], kicks) + noise
    best = minimize(kalman_cost, [0.5, 0, 0], args=(values,)).x[0]
    fit = sosdsl.parse(f"state x\nparam a\n{equation}").fit({"t": np.arange(1500), "x": values})
    assert fit.params["a"] == pytest.approx(best if "discrete" in equation else 1 + np.log(best), abs=0.01)


@pytest.mark.parametrize("rate", [0.5, 1.5, 1.8])
def test_a_population_in_a_random_environment_keeps_its_regulation(rate):
    def ricker(x, r, K):
        return x * np.exp(r * (1 - x / K))

    x = [50.0]
    for luck in np.random.default_rng(1).lognormal(0, 0.2, 80):
        x.append(luck * ricker(x[-1], rate, 100))
    fit = sosdsl.parse("state x\ntime discrete\nparam r, K\nx' = x*exp(r*(1 - x/K))").fit({"x": x})
    assert [*fit.params.values()] == pytest.approx(curve_fit(ricker, x[:-1], x[1:], [1, 100])[0], rel=0.02)
    refits = [refit.params["r"] for refit in fit.bootstrap(10)]
    assert np.std(refits) == pytest.approx(fit.stderr["r"], rel=0.6)
