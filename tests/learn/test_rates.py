import numpy as np
import pytest
from learn_data import PREDATOR_TERMS, predators, terms
from scipy.optimize import curve_fit, linprog, minimize

import sosdsl

LINE = "state x in [0, 4]\nparam a, b\nx' = a + b*x\n"


def line(rows=40, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 4, rows)
    return {"x": x, "x'": 1 - 2 * x + 0.3 * random.standard_t(3, rows)}


def predator_rates(rows=40, noise=0.02):
    random = np.random.default_rng(0)
    points = random.uniform(0, 3, (2, rows))
    rates = np.array(predators(*points)) + noise * random.normal(size=points.shape)
    return dict(zip(["x", "y", "x'", "y'"], [*points, *rates], strict=True))


def test_least_squares_over_many_chunks_with_gaps_matches_polyfit():
    data = line(10_000)
    data["x'"][::7] = np.nan
    seen = np.isfinite(data["x'"])
    expected, covariance = np.polyfit(data["x"][seen], data["x'"][seen], 1, cov=True)
    fit = sosdsl.parse(LINE + "noise equal").fit(data)
    assert [fit.params["b"], fit.params["a"]] == pytest.approx(expected, rel=1e-6)
    assert [fit.stderr["b"], fit.stderr["a"]] == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)
    residuals = np.polyval(expected, data["x"]) - data["x'"]
    assert fit.misfit["x"] == pytest.approx(np.sqrt(np.nanmean(residuals**2)))


@pytest.mark.parametrize("loss", ["l1", "linf"])
def test_cornered_losses_match_a_linear_program(loss):
    data = line()
    design, slack = np.vander(data["x"], 2), np.eye(40) if loss == "l1" else np.ones((40, 1))
    rows, costs = np.block([[design, -slack], [-design, -slack]]), [0, 0, *np.ones(slack.shape[1])]
    expected = linprog(costs, rows, np.concatenate([data["x'"], -data["x'"]]), bounds=(None, None))
    fit = sosdsl.parse(LINE + f"noise equal\nloss {loss}").fit(data)
    assert fit.result.estimate.objective == pytest.approx(expected.fun, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "function"),
    [
        ("r^4 + r^2", lambda r: r**4 + r**2),
        ("r^6", lambda r: r**6),
        ("r^2 + r", lambda r: r**2 + r),
        ("huber", lambda r: r**2 - np.maximum(abs(r) - 1.345, 0) ** 2),
    ],
)
def test_smooth_losses_match_a_direct_minimisation_under_a_binding_clause(loss, function):
    data = line()

    def total(slope):  # the clause holds the intercept at 0.5
        return function((0.5 + slope * data["x"] - data["x'"]) / 0.3).sum()

    fit = sosdsl.parse(LINE + f"noise {{x: 0.3}}\nloss {loss}\nx' <= 0.5").fit(data)
    expected = minimize(total, [-2.0], method="Nelder-Mead", tol=1e-10)
    assert [fit.params["a"], fit.params["b"]] == pytest.approx([0.5, expected.x[0]], rel=1e-3)
    assert fit.result.estimate.objective == pytest.approx(expected.fun, rel=1e-4)


def test_noise_auto_weighs_each_state_by_its_own_level():
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, 200)
    data = {"x": x, "y": x, "x'": random.normal(3 * x, 0.001), "y'": random.normal(3 * x, 1)}
    fit = sosdsl.parse("state x, y\nparam k\nx' = k*x\ny' = k*y").fit(data)
    assert fit.noise == pytest.approx({"x": 0.001, "y": 1}, rel=0.15)
    assert fit.params["k"] == pytest.approx(3, abs=2e-4)


def test_nonlinear_params_and_their_errors_match_curve_fit():
    def rate(s, vmax, km):
        return -vmax * s / (km + s)

    s = np.geomspace(1e-4, 1e-1, 25)
    measured = np.random.default_rng(0).normal(rate(s, 700, 3e-3), 10)
    expected, covariance = curve_fit(rate, s, measured, [700, 3e-3])
    model = sosdsl.parse("state s >= 0\nparam vmax, km\ns' = -vmax*s/(km + s)\nlet slope = vmax/km")
    fit = model.fit({"s": s, "s'": measured})
    gradient = np.array([1, -expected[0] / expected[1]]) / expected[1]
    assert [fit.params["vmax"], fit.params["km"]] == pytest.approx(expected, rel=1e-4)
    errors = [*np.sqrt(covariance.diagonal()), np.sqrt(gradient @ covariance @ gradient)]
    assert [*fit.stderr.values()] == pytest.approx(errors, rel=0.02)


@pytest.mark.parametrize("settings", ["", "degree 4", "sparse\nprior none", "loss huber", "loss l1"])
def test_the_true_terms_are_found(settings):
    fit = sosdsl.parse(f"state x, y in [0, 3]\n{settings}").fit(predator_rates())
    for name, expected in PREDATOR_TERMS.items():
        assert terms(fit.equations[name]) == pytest.approx(expected, rel=0.03)


def test_without_a_prior_degree_auto_gives_plain_least_squares():
    x = np.linspace(-1, 1, 50)
    rates = np.random.default_rng(0).normal(x**3 - x, 0.02)
    fit = sosdsl.parse("state x\nprior none").fit({"x": x, "x'": rates})
    assert fit.f(x[:, None])[:, 0] == pytest.approx(np.polyval(np.polyfit(x, rates, 3), x), abs=1e-5)
    assert "Degree 3 was chosen from the data." in fit.notes


def test_degree_auto_goes_as_high_as_the_data_ask():
    x = np.linspace(-1, 1, 80)
    fit = sosdsl.parse("state x").fit({"x": x, "x'": np.random.default_rng(0).normal(x**7 - x, 1e-4)})
    assert terms(fit.equations["x"]) == pytest.approx({"x**7": 1, "x": -1}, rel=1e-3)


def test_degree_auto_goes_as_high_as_the_clauses_ask():
    model = sosdsl.parse("state x in [0, 7]\nequilibrium (0), (1), (2), (3), (4), (5), (6)\nx' = 1 at (0.5)")
    fit = model.fit({"x": [0.4, 0.6], "x'": [1.1, 0.9]})
    assert fit.f([[0.5], [6]])[:, 0] == pytest.approx([1, 0], abs=1e-6)


def test_an_inequality_rules_out_a_term_that_the_data_cannot():
    x = np.linspace(0, 1, 20)  # on the diagonal, -x and -y are the same term
    data = {"x": x, "y": x, "y'": np.random.default_rng(0).normal(-x, 0.01)}
    for kept, other in ("xy", "yx"):
        fit = sosdsl.parse(f"state x, y in [0, 1]\nx' = -x\ndiff(y', {other}) >= 0").fit(data)
        assert terms(fit.equations["y"]) == pytest.approx({kept: -1}, rel=0.02)


def test_a_row_where_a_term_has_no_value_is_refused():
    with pytest.raises(sosdsl.Error, match=r"log\(x\) has no value .* x = -1"):
        sosdsl.parse("state x\nparam k\nx' = k*log(x)").fit({"x": [2, -1, 3], "x'": [1, 2, 3]})


def test_known_equations_are_compared_with_their_data():
    fit = sosdsl.parse("state x\nx' = -x").fit({"x": [1, 2], "x'": [-1.5, -1.5]})
    assert fit.misfit == pytest.approx({"x": 0.5})


def test_only_the_false_clause_is_doubted():
    model = sosdsl.parse("state x, y in [0, 3]\nprey: diff(x', y) <= 0\nequilibrium (0, 0)")
    assert model.fit(predator_rates()).doubts == ()
    for settings in ("", "degree 2\nprior none"):
        (doubt,) = model.extend(f"wrong: diff(y', x) <= 0\n{settings}").fit(predator_rates()).doubts
        assert "`wrong` (line 4)" in doubt


def test_a_doubt_gives_the_ratio_of_the_misfits():
    data, model = line(), sosdsl.parse(LINE)
    free, held = model.fit(data), model.extend("equilibrium (2)").fit(data)
    assert held.result.estimate.doubts[0].ratio == pytest.approx(
        held.misfit["x"] / free.misfit["x"], rel=0.01
    )


def test_clauses_that_are_only_wrong_together_are_named_together():
    x = np.linspace(1, 2, 30)
    data = {"x": x, "x'": np.random.default_rng(0).normal(1 + x, 0.05)}
    model = sosdsl.parse("state x in [0, 2]\ndegree 4\nequilibrium (0)\ndiff(x', x, x) >= 0\nx' <= 9")
    (doubt,) = model.fit(data).doubts
    assert "(line 3) and" in doubt
    assert "(line 4) taken together" in doubt
