import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learn_data import PREDATOR_TERMS, predators, run, terms

import sosdsl

PREDATORS = "state x, y\nparam a, b, c, d\nx' = x*(a - b*y)\ny' = y*(c*x - d)"
TRUTH = {"a": 1, "b": 0.5, "c": 0.4, "d": 0.8}


def two_stretches(gap):
    return np.append(np.linspace(0, 15, 40), np.linspace(15 + gap, 30 + gap, 40))


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.floats(5, 80))
def test_one_solution_crosses_a_gap_of_many_cycles(gap):
    fit = sosdsl.parse(PREDATORS).fit(run("x y", predators, [1, 1], two_stretches(gap)))
    assert fit.params == pytest.approx(TRUTH, rel=0.03)
    assert not fit.notes


def test_short_bursts_of_an_oscillation_are_not_taken_for_transients():
    times = (np.linspace(0, 90, 8)[:, None] + np.linspace(0, 2, 6)).ravel()
    fit = sosdsl.parse(PREDATORS).fit(run("x y", predators, [1, 1], times))
    assert fit.params == pytest.approx(TRUTH, rel=0.03)


def test_terms_are_found_and_refitted_across_rows_that_are_empty():
    data = run("x y", predators, [1, 1], np.linspace(0, 60, 160))
    data["x"][40:120] = data["y"][40:120] = np.nan
    fit = sosdsl.parse("state x, y").fit(data)
    for each in (fit, *fit.bootstrap(2)):
        assert terms(each.equations["x"]) == pytest.approx(PREDATOR_TERMS["x"], rel=0.04)


def test_chaos_is_not_forced_across_a_gap():
    def lorenz(x, y, z):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3]

    times = np.append(np.linspace(0, 2, 70), np.linspace(30, 32, 70))
    text = "state x, y, z\nparam s, r, b\nx' = s*(y - x)\ny' = x*(r - z) - y\nz' = x*y - b*z"
    fit = sosdsl.parse(text).fit(run("x y z", lorenz, [1, 1, 20], times))
    assert fit.params == pytest.approx({"s": 10, "r": 28, "b": 8 / 3}, rel=0.03)
    assert len(fit.initial) == 1
    assert "across the gaps" in fit.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_chaotic_map_with_a_fifth_of_its_cells_empty(seed):
    random, values = np.random.default_rng(seed), [0.3]
    for _ in range(79):
        values.append(3.8 * values[-1] * (1 - values[-1]))
    measured = np.where(random.random(80) < 0.2, np.nan, random.normal(values, 0.02))
    fit = sosdsl.parse("state x\ntime discrete\nparam r\nx' = r*x*(1 - x)").fit({"x": measured})
    assert fit.params["r"] == pytest.approx(3.8, rel=0.01)


@pytest.mark.parametrize("apart", [1e-10, 1e-6, 1e-3])
def test_replicates_entered_a_moment_apart(apart):
    times = (np.linspace(0, 15, 20)[:, None] + apart * np.arange(3)).ravel()
    fit = sosdsl.parse(PREDATORS).fit(run("x y", predators, [1, 1], times))
    assert fit.params == pytest.approx(TRUTH, rel=0.03)
    assert not fit.flags


def test_an_initial_line_holds_only_at_the_start_of_a_long_run():
    data = run("x y", lambda x, y: [y, -4 * x - 0.01 * y], [1, 0], np.linspace(0, 500, 4500))
    fit = sosdsl.parse("state x, y\nparam k, c\nx' = y\ny' = -k*x - c*y\ninitial x = 1, y = 0").fit(data)
    assert fit.params == pytest.approx({"k": 4, "c": 0.01}, rel=0.01)
