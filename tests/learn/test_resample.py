import numpy as np
import pytest
from learn_data import predators, run

import sosdsl
from sosdsl.learn.resample import Resampler

TIMES = np.linspace(0, 8, 40)
X = np.linspace(0, 2, 40)


@pytest.mark.parametrize(
    "data",
    [
        run("x", lambda x: [x * (1 - x / 10)], [0.5], TIMES),
        {"x": X, "x'": np.random.default_rng(0).normal(X * (1 - X / 10), 0.02)},
    ],
)
def test_refits_spread_as_the_standard_errors_say(data):
    fit = sosdsl.parse("state x\nparam r, K\nx' = r*x*(1 - x/K)").fit(data)
    resampler = Resampler(fit.result)
    values = np.array([resampler.refit(seed).params["r"] for seed in range(60)])
    assert values.std() == pytest.approx(fit.stderr["r"], rel=0.3)
    assert values.mean() == pytest.approx(fit.params["r"], abs=fit.stderr["r"] / 2)


def test_a_refit_keeps_the_terms_obeys_the_clauses_and_follows_its_seed():
    fit = sosdsl.parse("state x, y in [0, 7]\ndiff(x', y) <= 0").fit(run("x y", predators, [1, 1], 2 * TIMES))
    first, second, again = (Resampler(fit.result).refit(seed).proof for seed in (1, 2, 1))
    assert first.verification.ok
    assert ((first.values != 0) == (fit.result.proof.values != 0)).all()
    assert first.coefficients == again.coefficients != second.coefficients


def test_refits_spread_where_the_data_say_nothing():
    near = np.linspace(0.9, 1.1, 20)
    data = {"x": near, "x'": np.random.default_rng(0).normal(np.exp(near), 0.002)}
    resampler = Resampler(sosdsl.parse("state x in [0, 3]\ndegree 4").fit(data).result)
    rates = [resampler.refit(seed).equations["x"] for seed in range(20)]
    inside, outside = (np.std([float(rate.subs("x", x)) for rate in rates]) for x in (1, 3))
    assert outside > 30 * inside


def test_known_equations_cannot_be_resampled():
    with pytest.raises(sosdsl.Error, match="nothing to resample"):
        Resampler(sosdsl.parse("state x\nx' = -x").fit().result)
