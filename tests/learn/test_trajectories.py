import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learn_data import PREDATOR_TERMS, predators, run, solved, terms
from scipy.optimize import least_squares, minimize

import sosdsl

PREY = "param a, b, c, d\nx' = x*(a - b*y)\ny' = y*(c*x - d)"
TIMES = np.linspace(0, 15, 60)


def assert_terms(fit, expected, rel):
    for name, own in expected.items():
        assert terms(fit.equations[name]) == pytest.approx(own, rel=rel)


def test_params_starts_and_errors_match_least_squares_on_simulations():
    data = run("x y", predators, [1, 1], TIMES[::3], noise=0.1)
    measured = np.column_stack([data["x"], data["y"]])

    def residuals(p):
        states = solved(lambda x, y: [x * (p[0] - p[1] * y), y * (p[2] * x - p[3])], p[4:], data["t"])
        return (states - measured).ravel()

    best = least_squares(residuals, [1, 0.5, 0.4, 0.8, 1, 1], diff_step=1e-6)
    covariance = np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / (40 - 6)
    fit = sosdsl.parse(f"state x, y\n{PREY}\nnoise equal").fit(data)
    assert [*fit.params.values(), *fit.initial[0].values()] == pytest.approx(best.x, rel=1e-3)
    assert [*fit.stderr.values()] == pytest.approx(np.sqrt(covariance.diagonal())[:4], rel=0.03)


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(-6, 9), st.integers(-6, 9), st.integers(-5, 5))
def test_units_change_nothing(first, second, clock):
    a, b, c = 10.0**first, 10.0**second, 10.0**clock
    data = run("x y", predators, [1, 1], TIMES)
    fit = sosdsl.parse("state x, y").fit({"t": c * TIMES, "x": a * data["x"], "y": b * data["y"]})
    assert fit.f([3 * a, 5 * b]) * c / [a, b] == pytest.approx(predators(3, 5), rel=0.03)


def test_clean_data_give_the_field_itself():
    assert_terms(
        sosdsl.parse("state x, y").fit(run("x y", predators, [1, 1], TIMES, 0)), PREDATOR_TERMS, 1e-5
    )


def test_fits_repeat_exactly():
    model, data = sosdsl.parse("state x, y"), run("x y", predators, [1, 1], TIMES)
    assert model.fit(data).equations == model.fit(data).equations


def test_states_measured_at_different_uneven_times_with_a_gap():
    data = run("x y", predators, [1, 1], np.sort(np.random.default_rng(0).uniform(0, 20, 90)))
    data["x"][::2] = data["y"][1::2] = data["x"][30:45] = np.nan
    assert_terms(sosdsl.parse("state x, y").fit(data), PREDATOR_TERMS, 0.03)


def test_many_short_runs():
    random, runs = np.random.default_rng(0), []
    for _ in range(500):
        times = np.sort(random.uniform(0, 2, random.integers(5, 11)))
        logistic = 1 / (1 + (1 / random.uniform(0.1, 2) - 1) * np.exp(-times))
        runs.append({"t": times, "x": random.normal(logistic, 0.03)})
    fit = sosdsl.parse("state x").fit(runs)
    assert_terms(fit, {"x": {"x": 1, "x**2": -1}}, 0.03)
    assert len(fit.initial) == 500
    assert fit.noise["x"] == pytest.approx(0.03, rel=0.05)


def test_a_long_run_is_explored_in_part_and_fitted_whole():
    fit = sosdsl.parse("state x, y\ndegree 2").fit(
        run("x y", predators, [1, 1], np.linspace(0, 30, 6000), 0.1)
    )
    assert_terms(fit, PREDATOR_TERMS, 0.01)


def test_ten_points():
    fit = sosdsl.parse("state x").fit(run("x", lambda x: [x * (1 - x / 10)], [0.5], np.linspace(0, 8, 10)))
    assert fit.f([[2], [5], [8]])[:, 0] == pytest.approx([1.6, 2.5, 1.6], rel=0.1)


def test_coarsely_sampled_chaos():
    def lorenz(x, y, z):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    fit = sosdsl.parse("state x, y, z").fit(run("x y z", lorenz, [1, 3, 20], np.linspace(0, 12, 100)))
    expected = {"x": {"x": -10, "y": 10}, "y": {"x": 28, "y": -1, "x*z": -1}, "z": {"x*y": 1, "z": -8 / 3}}
    assert_terms(fit, expected, 0.06)


def test_a_chaotic_map_with_missing_steps():
    states = [(0.1, 0.1)]
    for _ in range(80):
        states.append((1 - 1.4 * states[-1][0] ** 2 + states[-1][1], 0.3 * states[-1][0]))
    x, y = np.random.default_rng(0).normal(states, [0.01, 0.003]).T
    kept = np.arange(81) % 17 != 9
    fit = sosdsl.parse("state x, y\ntime discrete").fit(
        {"t": np.arange(81)[kept], "x": x[kept], "y": y[kept]}
    )
    assert_terms(fit, {"x": {"1": 1, "x**2": -1.4, "y": 1}, "y": {"x": 0.3}}, 0.02)


def test_inputs_are_held_between_samples():
    inputs, x = np.random.default_rng(0).uniform(-1, 1, 40), [0.0]
    for u in inputs[:-1]:
        x.append(1.5 * u + (x[-1] - 1.5 * u) * np.exp(-2 * 0.5))
    data = {"t": 0.5 * np.arange(40), "u": inputs, "x": np.random.default_rng(1).normal(x, 0.005)}
    fit = sosdsl.parse("state x\ninput u in [-1, 1]").fit(data)
    assert_terms(fit, {"x": {"x": -2, "u": 3}}, 0.02)
    assert fit.score(data) > 0.999


@pytest.mark.parametrize("loss", ["huber", "l1"])
def test_robust_losses_shrug_off_outliers(loss):
    data = run("x y", predators, [1, 1], TIMES)
    data["x"][[7, 30, 44]] += 3
    assert_terms(sosdsl.parse(f"state x, y\nloss {loss}").fit(data), PREDATOR_TERMS, 0.03)


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_linf_on_counts_reaches_the_minimax_curve(seed):
    times = np.linspace(0, 10, 40)

    def curve(r, K, start):
        return K / (1 + (K / start - 1) * np.exp(-r * times))

    counts = np.random.default_rng(seed).poisson(curve(1, 200, 5))
    within = {"type": "ineq", "fun": lambda p: p[3] + np.outer([1, -1], curve(*p[:3]) - counts).ravel()}
    best = minimize(lambda p: p[3], [1, 200, 5, 50], constraints=within, method="SLSQP")
    fit = sosdsl.parse("state x\nparam r, K\nx' = r*x*(1 - x/K)\nloss linf").fit({"t": times, "x": counts})
    found = curve(*fit.params.values(), fit.initial[0]["x"])
    assert abs(found - counts).max() == pytest.approx(best.fun, rel=0.005)


def test_linf_on_a_trajectory_is_the_minimax_line():
    data = {"t": np.arange(5.0), "x": [0, 1, 2.4, 3, 4]}
    fit = sosdsl.parse("state x\nparam v\nx' = v\nloss linf\nnoise equal").fit(data)
    assert fit.result.estimate.objective == pytest.approx(0.2, rel=0.02)


def test_relative_noise_follows_a_decay_over_many_decades():
    times = np.linspace(0, 14, 30)
    x = 100 * np.exp(-times) * np.random.default_rng(0).normal(1, 0.05, 30)
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x\nnoise relative").fit({"t": times, "x": x})
    assert fit.params["k"] == pytest.approx(-np.polyfit(times, np.log(x), 1)[0], rel=1e-3)
    assert fit.noise["x"] == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("rate", [0.15, 0.5, 1.2])
def test_relative_noise_on_a_few_samples_matches_the_line_through_their_logarithms(rate):
    times = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 72])
    values = 100 * np.exp(-rate * times) * (1 + 0.05 * np.random.default_rng(0).normal(size=11))
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x\nnoise relative").fit({"t": times, "x": values})
    assert fit.params["k"] == pytest.approx(-np.polyfit(times, np.log(values), 1)[0], abs=2e-4)
    assert [refit.params["k"] for refit in fit.bootstrap(2)] == pytest.approx([rate] * 2, abs=3e-3)


def test_relative_noise_finds_sharp_cycles_from_seven_samples_in_each():
    data = run("x y", lambda x, y: [x * (1 - 0.1 * y), y * (0.05 * x - 0.6)], [1, 1], np.arange(0, 40, 2), 0)
    errors = np.random.default_rng(0).lognormal(0, 0.05, (2, 20))
    data |= {"x": data["x"] * errors[0], "y": data["y"] * errors[1]}
    fit = sosdsl.parse("state x, y >= 0\nnoise relative").fit(data)
    assert terms(fit.equations["x"]) == pytest.approx({"x": 1, "x*y": -0.1}, rel=0.05)


def test_relative_noise_finds_a_viral_infection_with_its_cells_hidden():
    def field(target, infected, virus):
        return [-3e-5 * target * virus, 3e-5 * target * virus - 3 * infected, 0.012 * infected - 3 * virus]

    data = run("_ _ V", field, [4e8, 0, 0.1], np.arange(0, 8.1, 0.5), 0)
    data["V"] = data["V"] * (1 + 0.05 * np.random.default_rng(0).normal(size=17))
    text = "state T, I, V >= 0\nparam b, d, p >= 0\nhidden T, I\ninitial T = 4e8, I = 0\nnoise relative\n"
    fit = sosdsl.parse(text + "T' = -b*T*V\nI' = b*T*V - d*I\nV' = p*I - 3*V").fit(data)
    assert fit.params == pytest.approx({"b": 3e-5, "d": 3, "p": 0.012}, rel=0.1)


def test_pure_noise_gives_no_dynamics_and_no_score():
    data = {"t": TIMES} | dict(zip("xy", np.random.default_rng(0).normal(size=(2, 60)), strict=True))
    fit = sosdsl.parse("state x, y").fit(data)
    assert fit.score(data) < 0.05
    assert fit.noise == pytest.approx({"x": 1, "y": 1}, rel=0.2)


@pytest.mark.parametrize(("rows", "seed", "equations"), [(30, 8, ""), (10, 5, PREY), (10, 12, PREY)])
def test_noise_whose_paths_are_found_only_once_still_gets_its_score(rows, seed, equations):
    noise = np.random.default_rng(seed).normal(size=(2, rows))
    data = {"t": np.arange(rows), "x": noise[0], "y": noise[1]}
    assert sosdsl.parse(f"state x, y\n{equations}").fit(data).score(data) < 0.3


def test_a_false_clause_is_obeyed_and_doubted():
    model = sosdsl.parse("state x, y in [0, 7]\ndegree 2\nequilibrium (0, 0)\nwrong: diff(x', y) >= 0")
    fit = model.fit(run("x y", predators, [1, 1], TIMES))
    assert fit.jacobian(np.random.default_rng(0).uniform(0, 7, (500, 2)))[:, 0, 1].min() > -1e-8
    assert len(fit.doubts) == 1
    assert "`wrong`" in fit.doubts[0]


def test_the_time_limit_ends_a_fit():
    with pytest.raises(sosdsl.Undecided, match="time limit"):
        sosdsl.parse("state x, y").fit(run("x y", predators, [1, 1], TIMES), time_limit=1e-3)


def test_runs_of_one_row_are_refused():
    with pytest.raises(sosdsl.Error, match="two times"):
        sosdsl.parse("state x").fit([{"t": [0], "x": [1]}, {"t": [1], "x": [2]}])
