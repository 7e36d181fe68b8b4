import numpy as np
import pytest
from learn_data import run
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import sosdsl

LOGISTIC = run("x", lambda x: [x * (1 - x / 10)], [0.5], np.linspace(0, 8, 30))
DECAY = run("x", lambda x: [-x], [3], np.linspace(0, 4, 30))
EPIDEMIC = """
state S, I in [0, 1]
param beta, gamma >= 0
hidden S
initial S = 1 - I
S' = -beta*S*I
I' = beta*S*I - gamma*I
let R0 = beta/gamma
"""


def outbreak(start, noise):
    return run("_ I", lambda s, i: [-1.7 * s * i, 1.7 * s * i - 0.45 * i], start, np.arange(15.0), noise)


def test_a_hidden_state_with_a_known_start():
    fit = sosdsl.parse(EPIDEMIC).fit(outbreak([0.99, 0.01], 0.01))
    assert fit.params == pytest.approx({"beta": 1.7, "gamma": 0.45, "R0": 1.7 / 0.45}, rel=0.03)
    assert sum(fit.initial[0].values()) == pytest.approx(1, abs=1e-12)
    assert fit.score(outbreak([0.6, 0.05], 0)) > 0.999


def test_a_hidden_state_with_params_that_enter_nonlinearly():
    data = run(
        "V _",
        lambda v, w: [3 * (v - v**3 / 3 + w), (0.2 - v - 0.2 * w) / 3],
        [-1, 1],
        np.linspace(0, 20, 100),
    )
    text = "state V, W\nhidden W\nparam a, b, c\nV' = c*(V - V^3/3 + W)\nW' = (a - V - b*W)/c"
    assert sosdsl.parse(text).fit(data).params == pytest.approx({"a": 0.2, "b": 0.2, "c": 3}, abs=0.03)


def test_a_hidden_state_far_larger_than_the_measured_one():
    data = run("x _", lambda x, v: [v, -4e4 * x - 3 * v], [2.5, 0], np.linspace(0, 0.4, 100))
    fit = sosdsl.parse("state x, v\nhidden v\nparam k, c\nx' = v\nv' = -k*x - c*v").fit(data)
    assert fit.params == pytest.approx({"k": 4e4, "c": 3}, rel=0.03)


def test_a_param_that_only_sets_a_start():
    data = run("x _", lambda x, y: [y - 0.3 * x, -2 * y], [0, 7], np.linspace(0, 8, 30))
    text = "state x, y\nhidden y\nparam k, dose\nx' = y - k*x\ny' = -2*y\ninitial y = dose, x = 0"
    assert sosdsl.parse(text).fit(data).params == pytest.approx({"k": 0.3, "dose": 7}, rel=0.02)


def test_a_hill_exponent_needs_no_guess():
    def switch(x):
        return [0.2 + 4 * x**3 / (8 + x**3) - 0.8 * x]

    runs = [run("x", switch, [start], np.linspace(0, 8, 20), 0.01) for start in (0.1, 1.6, 8)]
    fit = sosdsl.parse("state x >= 0\nparam v, K, n, d >= 0\nx' = 0.2 + v*x^n/(K^n + x^n) - d*x").fit(runs)
    assert fit.params == pytest.approx({"v": 4, "K": 2, "n": 3, "d": 0.8}, rel=0.05)


def test_a_tank_that_drains_to_empty():
    times = np.linspace(0, 6, 30)
    level = np.random.default_rng(0).normal(np.maximum(2 - 0.4 * times, 0) ** 2, 0.02)
    fit = sosdsl.parse("state h >= 0\nparam k\nh' = -k*sqrt(h)").fit({"t": times, "h": level})
    assert fit.params["k"] == pytest.approx(0.8, rel=0.02)


def test_initial_from_data_starts_at_the_first_row():
    fit = sosdsl.parse("state x\nparam k\nx' = -k*x\ninitial from data").fit(DECAY)
    assert fit.initial == [{"x": DECAY["x"][0]}]


def test_a_start_is_held_inside_the_domain_unless_it_is_plainly_outside():
    model = "state x in [0, {}]\nparam k\nx' = -k*x"
    assert sosdsl.parse(model.format(2.98)).fit(DECAY).initial[0]["x"] == 2.98
    assert sosdsl.parse(model.format(2)).fit(DECAY).initial[0]["x"] == pytest.approx(3, rel=0.02)


def test_an_absent_species_stays_absent():
    def rivals(x, y):
        return [x * (1 - x - 0.5 * y), y * (2 - y - 0.3 * x)]

    runs = [run("x y", rivals, start, np.linspace(0, 12, 25)) for start in ([0.1, 0], [0.1, 0.05])]
    fit = sosdsl.parse("state x, y >= 0\nx' = x*poly(1)\ny' = y*poly(1)").fit(runs)
    assert fit.initial[0]["y"] == 0
    assert fit.f([0.5, 1]) == pytest.approx(rivals(0.5, 1), abs=0.03)


def test_a_param_at_its_bound_is_flagged():
    fit = sosdsl.parse("state x\nparam r in [0, 0.8]\nparam K\nx' = r*x*(1 - x/K)").fit(LOGISTIC)
    assert fit.params["r"] == pytest.approx(0.8)
    assert fit.flags == {"r": "at its bound"}


@pytest.mark.parametrize("combined", ["a*b", "a + b"])
def test_only_the_combination_of_redundant_params_is_identified(combined):
    fit = sosdsl.parse(f"state x\nparam a, b\nlet k = {combined}\nx' = -k*x").fit(DECAY)
    alone = sosdsl.parse("state x\nparam k\nx' = -k*x").fit(DECAY)
    assert fit.flags == {"a": "not identifiable", "b": "not identifiable"}
    assert (fit.params["k"], fit.stderr["k"]) == pytest.approx(
        (alone.params["k"], alone.stderr["k"]), rel=1e-2
    )


def test_the_score_is_the_mean_of_each_runs_r_squared():
    fit, times = sosdsl.parse("state x\nx' = -x").fit(), np.linspace(0, 2, 9)
    other = np.exp(-1.5 * times)
    expected = 1 - np.mean((other - np.exp(-times)) ** 2) / other.var()
    runs = [{"t": times, "x": other}, {"t": times, "x": 5 * np.exp(-times)}]
    assert fit.score(runs) == pytest.approx((expected + 1) / 2)


def test_the_score_finds_a_hidden_start_far_above_the_measured_state():
    times = np.linspace(0, 15, 40)
    model = sosdsl.parse("state gut, blood\nhidden gut\ngut' = -gut/5\nblood' = gut/5 - 9*blood")
    runs = [{"t": times, "blood": dose * (np.exp(-times / 5) - np.exp(-9 * times))} for dose in (1, 3)]
    assert model.fit().score(runs) == pytest.approx(1, abs=1e-4)


def test_a_run_that_blows_up_scores_minus_infinity():
    assert sosdsl.parse("state x\nx' = x^2").fit().score({"t": [0, 1, 2], "x": [2, 3, 4]}) == -np.inf


def test_an_oral_dose_is_fitted_and_its_twin_is_named():
    times = np.array([0, 0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24])
    clean = 500 / 30 * 1.5 / 1.35 * (np.exp(-0.15 * times) - np.exp(-1.5 * times))
    text = (
        "state g, c\nparam ka, ke, V >= 0\ng' = -ka*g\nc' = ka*g/V - ke*c\nhidden g\ninitial g = 500, c = 0"
    )
    fit = sosdsl.parse(text).fit(
        {"t": times, "c": np.random.default_rng(0).normal(clean, 0.05)}, time_limit=60
    )
    assert sorted([fit.params["ka"], fit.params["ke"]]) == pytest.approx([0.15, 1.5], rel=0.03)
    assert fit.params["ke"] * fit.params["V"] == pytest.approx(4.5, rel=0.03)
    assert any("fit as well with ka" in note for note in fit.notes)


@pytest.mark.parametrize("seed", range(4))
def test_a_param_that_the_rates_see_only_in_a_ratio_is_guessed_from_the_start(seed):
    times = np.linspace(0, 24, 10)
    measured = np.random.default_rng(seed).normal(500 / 30 * np.exp(-times / 6), 0.3)
    fit = sosdsl.parse("state c\nparam CL, V >= 0\nc' = -CL/V*c\ninitial c = 500/V").fit(
        {"t": times, "c": measured}
    )
    assert fit.params == pytest.approx({"CL": 5, "V": 30}, rel=0.07)


def test_large_relative_noise_leaves_no_bias():
    model, times = sosdsl.parse("state x\nparam a, b\nx' = a - b*x\nnoise relative"), np.linspace(0, 5, 2000)
    states, errors = 2 - np.exp(-times), np.random.default_rng(0).normal(1, 0.2, 2000)
    to_states = model.fit({"t": times, "x": states * errors}).params
    assert to_states["a"] / to_states["b"] == pytest.approx(2, rel=0.02)
    to_rates = model.fit({"x": states, "x'": (2 - states) * errors}).params
    assert to_rates == pytest.approx({"a": 2, "b": 1}, rel=0.02)


def test_errors_that_persist_are_noted_for_a_textbook_model():
    data = run("x", lambda x: [x * (1 - x / 10)], [0.3], np.linspace(0, 10, 200), 0.01)
    assert not sosdsl.parse("state x\nparam r, K\nx' = r*x*(1 - x/K)").fit(data).notes
    assert "errors persist" in sosdsl.parse("state x\nparam r, K\nx' = r*(K - x)").fit(data).notes[0]


def counted(clean, random):
    return random.poisson(clean)


def persistent(clean, random):
    return clean + lfilter([5], [1, -0.7], random.normal(size=len(clean) + 20))[20:]


@pytest.mark.parametrize("measure", [counted, persistent])
def test_errors_and_refits_match_the_scatter_of_repeated_experiments(measure):
    model, times = sosdsl.parse("state x\nparam k\nx' = -k*x"), np.linspace(0, 8, 150)
    tables = [
        {"t": times, "x": measure(500 * np.exp(-times), np.random.default_rng(seed))} for seed in range(400)
    ]
    rates = [
        curve_fit(lambda t, x0, k: x0 * np.exp(-k * t), times, table["x"], [500, 1])[0][1] for table in tables
    ]
    fits = [model.fit(table) for table in tables[:10]]
    assert np.mean([fit.stderr["k"] for fit in fits]) == pytest.approx(np.std(rates), rel=0.25)
    spreads = [np.std([refit.params["k"] for refit in fit.bootstrap(12)], ddof=1) for fit in fits[:6]]
    assert np.mean(spreads) == pytest.approx(np.std(rates), rel=0.35)


def test_each_state_widens_only_the_errors_that_it_determines():
    times, random = np.linspace(0, 8, 150), np.random.default_rng(0)
    clean = 500 * np.exp(-times)
    data = {"t": times, "x": persistent(clean, random), "y": random.normal(clean, 5)}
    both = sosdsl.parse("state x, y\nparam j, k\nx' = -j*x\ny' = -k*y").fit(data)
    for state, param in ("xj", "yk"):
        alone = sosdsl.parse(f"state {state}\nparam {param}\n{state}' = -{param}*{state}").fit(data)
        assert both.stderr[param] == pytest.approx(alone.stderr[param], rel=0.02)


def test_a_dose_at_time_0_needs_its_row():
    model = sosdsl.parse("state a, c\nparam k\nhidden a\ninitial a = 1, c = 0\na' = -k*a\nc' = k*a")
    times = np.array([0.25, 0.5, 1, 2, 4, 8])
    with pytest.raises(sosdsl.Error, match="add a row for that time"):
        model.fit({"t": times, "c": 1 - np.exp(-1.2 * times)})
    fit = model.fit({"t": [0, *times], "c": [np.nan, *(1 - np.exp(-1.2 * times))]})
    assert fit.params["k"] == pytest.approx(1.2, rel=1e-4)
    assert model.fit({"t": times, "c": 1 - np.exp(-1.2 * (times - 0.25))}).params == pytest.approx(
        fit.params, rel=1e-4
    )


def test_noise_in_the_first_rows_of_many_runs_is_no_missing_time_0():
    times, random = np.arange(1.0, 6), np.random.default_rng(0)
    runs = [{"t": times, "x": random.normal(np.exp(-0.2 * (times - 1)), 0.08)} for _ in range(100)]
    fit = sosdsl.parse("state x\nparam k\ninitial x = 1\nx' = -k*x").fit(runs)
    assert fit.params["k"] == pytest.approx(0.2, rel=0.05)


def test_exact_data_do_not_make_the_model_approximate():
    data = run("x", lambda x: [x * (1 - x / 10)], [0.3], np.linspace(0, 10, 200), 0)
    assert not sosdsl.parse("state x\nparam r, K\nx' = r*x*(1 - x/K)").fit(data).notes


@pytest.mark.parametrize("frequency", [1.3, 3.4, 7.1])
def test_the_frequency_of_a_forcing_needs_no_guess(frequency):
    data = run(
        "x s", lambda x, s: [2 * np.sin(frequency * s) - x / 2, 1], [0, 0], np.linspace(0, 20, 150), 0.002
    )
    fit = sosdsl.parse("state x, s\nparam k, A, w >= 0\nx' = A*sin(w*s) - k*x\ns' = 1").fit(data)
    assert fit.params == pytest.approx({"k": 0.5, "A": 2, "w": frequency}, rel=0.05)
