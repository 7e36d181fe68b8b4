import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from learn_data import run, terms

import sosdsl
from benchmarks.stiff import measure, random_network
from sosdsl.learn.tracks import Tracks

CHAIN = "param fast, slow\na' = -fast*a\nb' = fast*a - slow*b"


def decades(first, last, count=60):
    return np.append(0, np.geomspace(first, last, count))


def chain(fast, times):
    a = np.exp(-fast * times)
    noise = 0.005 * np.random.default_rng(0).normal(size=(2, len(times)))
    return {"t": times, "a": a + noise[0], "b": fast / (fast - 1) * (np.exp(-times) - a) + noise[1]}


@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.floats(2, 9))
def test_params_any_number_of_decades_apart(exponent):
    fit = sosdsl.parse(f"state a, b\n{CHAIN}").fit(chain(10**exponent, decades(0.1**exponent / 10, 4)))
    assert fit.params == pytest.approx({"fast": 10**exponent, "slow": 1}, rel=0.03)


@pytest.mark.parametrize("text", ["state a, b", "state a, b >= 0\ninvariant domain"])
def test_unknown_terms_six_decades_apart(text):
    fit = sosdsl.parse(text).fit(chain(1e6, decades(1e-7, 4)))
    assert terms(fit.equations["a"]) == pytest.approx({"a": -1e6}, rel=0.03)
    assert terms(fit.equations["b"]) == pytest.approx({"a": 1e6, "b": -1}, rel=0.03)


def test_a_burst_of_samples_and_then_a_slow_series():
    times = np.append(np.linspace(0, 4e-5, 25), np.linspace(0.1, 4, 25))
    fit = sosdsl.parse(f"state a, b\n{CHAIN}").fit(chain(1e5, times))
    assert fit.params == pytest.approx({"fast": 1e5, "slow": 1}, rel=0.03)


def test_robertsons_kinetics_and_their_refits():
    def field(a, b, c):
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    text = "state a, b, c\nparam k, m, n\na' = -k*a + n*b*c\nb' = k*a - n*b*c - m*b^2\nc' = m*b^2"
    fit = sosdsl.parse(text).fit(run("a b c", field, [1, 0, 0], decades(1e-5, 1e5)))
    assert fit.params == pytest.approx({"k": 0.04, "m": 3e7, "n": 1e4}, rel=0.03)
    for refit in fit.bootstrap(2):
        assert refit.params == pytest.approx(fit.params, rel=0.05)


def test_a_second_order_decay_whose_tail_is_lost_in_noise():
    data = run("a b", lambda a, b: [-1e5 * a**2, 5e4 * a**2 - 0.3 * b], [1, 0], decades(1e-6, 15))
    fit = sosdsl.parse("state a, b\nparam k, m\na' = -2*k*a^2\nb' = k*a^2 - m*b").fit(data)
    assert fit.params == pytest.approx({"k": 5e4, "m": 0.3}, rel=0.03)


def test_fast_terms_that_cancel_in_the_slow_motion():
    def field(s, c):
        binding = 1e4 * s * (1 - c) - 5e3 * c
        return [-binding, binding - c]

    fit = sosdsl.parse("state s, c").fit(run("s c", field, [3, 0], decades(3e-6, 12, 80), 0.01))
    assert terms(fit.equations["s"]) == pytest.approx({"s": -1e4, "c*s": 1e4, "c": 5e3}, rel=0.05)
    assert fit.score(run("s c", field, [3, 0], np.linspace(0, 12, 50), 0)) > 0.999


def test_a_hidden_compartment_in_fast_exchange():
    def field(a, b):
        return [-3e3 * a + 1e3 * b - 0.4 * a, 3e3 * a - 1e3 * b]

    text = (
        "state a, b >= 0\nhidden b\ninitial b = 0\nparam k, m, n >= 0\na' = m*b - k*a - n*a\nb' = k*a - m*b"
    )
    fit = sosdsl.parse(text).fit(run("a _", field, [10, 0], decades(2e-5, 40)))
    assert fit.params == pytest.approx({"k": 3e3, "m": 1e3, "n": 0.4}, rel=0.05)


def test_printed_equations_keep_a_slow_rate_beside_a_fast_one():
    def field(a, b):
        return [-3e6 * a + 1e6 * b - 0.4 * a, 3e6 * a - 1e6 * b]

    text = "state a, b\nparam k, m, n\na' = m*b - k*a - n*a\nb' = k*a - m*b"
    fit = sosdsl.parse(text).fit(run("a b", field, [10, 0], decades(2e-8, 40)))
    printed = [line.split(" = ")[1] for line in str(fit).splitlines() if "' = " in line]
    assert terms(sp.sympify(" + ".join(printed))) == pytest.approx({"a": -0.4}, rel=0.03)


def test_a_transient_that_no_sample_catches_leaves_the_slow_rate_right():
    data = run("a b", lambda a, b: [-1e4 * (a - b**2), -0.5 * a], [0, 1], np.linspace(0, 10, 60), 0.002)
    fit = sosdsl.parse("state a, b\nparam k, m >= 0\na' = k*(b^2 - a)\nb' = -m*a").fit(data)
    assert fit.params["m"] == pytest.approx(0.5, rel=0.01)
    assert fit.params["k"] > 50


@pytest.mark.parametrize(
    ("seed", "textbook"),
    [
        pytest.param(1013, True, id="a state within rounding of a blow-up below 0"),
        pytest.param(1200, False, id="a growth that long steps would damp"),
        pytest.param(1025, False, id="slow terms too far away for one jump"),
    ],
)
def test_a_reaction_network_is_followed_within_its_noise(seed, textbook):
    distance, _ = measure(random_network(seed), seed, textbook)
    assert distance < 1


def test_logarithmic_samples_of_a_faint_transient_are_one_run():
    network = random_network(1114)
    fit = sosdsl.parse(network.text(textbook=False)).fit(network.table(1114), time_limit=30)
    assert fit.score(network.table(0)) > 0.8


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6).map(np.random.default_rng))
def test_random_times_and_outliers_do_not_pass_for_stiffness(random):
    times = np.sort(random.uniform(0, 30, 300))
    values = np.sin(times) + 0.05 * random.standard_t(2, 300)
    assert not Tracks(times, values[:, None], np.zeros((300, 0)), np.zeros(300, dtype=int), False).stiff


def test_a_few_fast_samples_before_thousands_of_slow_ones():
    fit = sosdsl.parse("state a, b").fit(
        chain(1e4, np.append(np.linspace(0, 5e-4, 15), np.linspace(1e-3, 4, 2000)))
    )
    assert terms(fit.equations["a"]) == pytest.approx({"a": -1e4}, rel=0.03)
    assert terms(fit.equations["b"]) == pytest.approx({"a": 1e4, "b": -1}, rel=0.03)
