"""The integrators against closed forms and SciPy. They are interpreted here, which needs no compilation."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from codegen.systems import METHODS, ROBERTSON, dynamics, interpreted, u, v, x, y, z
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.special import beta, i0e

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.runtime.runge_kutta import RungeKutta
from sosdsl.codegen.runtime.stops import BlowUpWarning

each_method = pytest.mark.parametrize("method", METHODS)


@each_method
@pytest.mark.parametrize("rtol", [1e-4, 1e-8, 1e-11])
def test_error_follows_the_tolerance(method, rtol):
    t = np.linspace(0, 6, 41)
    found = interpreted(dynamics(y, -x, z * (1 - z)), method).simulate([1, 0, 0.1], t, rtol=rtol)
    assert_allclose(found.T, [np.cos(t), -np.sin(t), 1 / (1 + 9 * np.exp(-t))], rtol=0, atol=3 * rtol)


@each_method
def test_functions_and_quotients(method):
    t = np.linspace(0, 2, 9)
    found = interpreted(dynamics(sp.sin(x), sp.exp(-y), -z * sp.log(z)), method).simulate([1, 0, 3], t)
    assert_allclose(found.T, [2 * np.arctan(np.tan(0.5) * np.exp(t)), np.log(1 + t), 3 ** np.exp(-t)], 3e-8)
    found = interpreted(dynamics(sp.tanh(x), 1 / y, z**-0.5), method).simulate([1, 1, 1], t)
    exact = [np.arcsinh(np.sinh(1) * np.exp(t)), np.sqrt(1 + 2 * t), (1 + 1.5 * t) ** (2 / 3)]
    assert_allclose(found.T, exact, 3e-8)
    found = interpreted(dynamics(sp.cos(x), y**-1.25, 2**-z), method).simulate([0, 1, 0], t)
    assert_allclose(
        found.T, [np.arctan(np.sinh(t)), (1 + 2.25 * t) ** (4 / 9), np.log2(1 + np.log(2) * t)], 3e-8
    )


@each_method
@pytest.mark.parametrize(("size", "period"), [(1e-9, 1e-12), (1e-9, 1e9), (1e9, 1e-12), (1e9, 1e30)])
def test_units_change_nothing(method, size, period):
    system = dynamics(y / period, (-x - x**3 / size**2) / period, size=size)
    t = np.linspace(0, 3, 5)
    exact = solve_ivp(
        lambda t, s: [s[1], -s[0] - s[0] ** 3], (0, 3), [1, 0], "DOP853", t, rtol=1e-13, atol=1e-13
    )
    assert_allclose(interpreted(system, method).simulate([size, 0], t * period) / size, exact.y.T, atol=5e-8)


@pytest.mark.parametrize(("size", "start"), [(1.0, 1e-9), (1e9, 1.0)])
def test_a_start_far_below_the_typical_size(size, start):
    found = interpreted(dynamics(y, -x, size=size)).simulate([start, 0], [0, 10])
    assert_allclose(found[1] / start, [np.cos(10), -np.sin(10)], atol=1e-7)


def test_an_explicit_atol_is_absolute():
    model, t = interpreted(dynamics(y, -x, size=1e-9), METHODS[0]), [0, 30]
    errors = [
        abs(model.simulate([1e-9, 0], t, atol=a)[1, 0] - 1e-9 * np.cos(30)) for a in (1e-11, [0, 1e-19])
    ]
    assert errors[1] < 1e-16 < 1e-14 < errors[0] < 1e-10


def test_a_population_recovers_from_a_deep_trough():
    logs = solve_ivp(
        lambda t, s: [1 - np.exp(s[1]), np.exp(s[0]) - 1], (0, 60), [np.log(40), 0], rtol=1e-12, atol=1e-12
    )
    assert logs.y.min() < np.log(1e-15)
    found = interpreted(dynamics(x * (1 - y), y * (x - 1))).simulate([40, 1], [0, 60])
    assert_allclose(found[1], np.exp(logs.y[:, -1]), rtol=1e-5)


@each_method
def test_exact_zeros_stay(method):
    model = interpreted(dynamics(x * (30 - 7 * y + z), 50 * x + y * (1 - y) - z, 90 * x + y - z), method)
    assert_array_equal(model.simulate([0, 0.3, 0.1], [0, 1, 5])[:, 0], 0)
    assert_array_equal(model.simulate([0, 0, 0], [0, 1, 5]), 0)
    gompertz = interpreted(dynamics(x * (1 - 2 * sp.log(x)), y * sp.log(3 / y)), method)
    assert_array_equal(gompertz.simulate([0, 0], [0, 9]), 0)


@each_method
def test_backward_and_repeated_times(method):
    t = np.array([1.7e9, 1.7e9, 1.7e9 - 0.5, 1.7e9 - 0.5, 1.7e9 - 2, 1.7e9 - 2])
    model = interpreted(dynamics(-x), method)
    assert_allclose(model.simulate([1], t)[:, 0], np.exp(t[0] - t), 3e-8)
    assert_array_equal(model.simulate([3], [5]), [[3]])


@each_method
def test_inputs_are_held(method):
    t, held = [0, 1, 1.5, 3, 3, 4], np.array([[1, 1], [1, 1], [-2, 3], [9, 9], [0.5, 2], [np.nan, np.nan]])
    exact = [0.0]
    for gap, (push, rate) in zip(np.diff(t), held, strict=False):
        exact.append(push / rate + (exact[-1] - push / rate) * np.exp(-rate * gap))
    model = interpreted(dynamics(u - v * x), method)
    assert_allclose(model.simulate([0], t, held)[:, 0], exact, atol=1e-8)
    both = model.simulate([[0], [0]], t, [held, held * [2, 1]])
    assert_allclose(both[:, :, 0], np.outer([1, 2], exact), atol=2e-8)


@each_method
def test_a_series_that_begins_with_many_zeros(method):
    found = interpreted(dynamics(u, 21 * x**20), method).simulate([0, 0], [0, 5, 6.5], [0, 1, 1])
    assert_allclose(found[2], [1.5, 1.5**21], 1e-7)


@each_method
def test_blow_up(method):
    with pytest.warns(BlowUpWarning, match=r"1 of 2 .* x0\[0\] blew up.* t = 1$"):
        found = interpreted(dynamics(x**2), method).simulate([[1], [-1]], [0, 0.9, 1.1, 2])
    assert_allclose(found[:, :, 0], [[1, 10, np.nan, np.nan], [-1, -1 / 1.9, -1 / 2.1, -1 / 3]], 1e-7)


def test_robertson():
    t, system = [0, 0.4, 40, 4e5], dynamics(*ROBERTSON)
    rates = sp.lambdify([sp.Dummy(), (x, y, z)], ROBERTSON)
    exact = solve_ivp(rates, (0, t[-1]), [1, 0, 0], "LSODA", t, rtol=1e-12, atol=1e-18).y.T
    assert_allclose(interpreted(system).simulate([1, 0, 0], t), exact, rtol=1e-7, atol=1e-10)


def test_a_tank_drains_and_refills():
    model = interpreted(dynamics(u - sp.sqrt(x)))
    found = model.simulate([1], [0, 1, 1.99, 2.01, 50], 0)[:, 0]
    assert_allclose(found[:3], [1, 0.25, 0.005**2], atol=1e-9)
    assert_array_equal(found[3:], 0)
    # From empty, with u = 1, the level s² is reached at t = −2(s + log(1 − s)).
    found = model.simulate([0], [0, 3, 3 - 2 * (0.5 + np.log(0.5))], [0, 1, 1])[:, 0]
    assert_allclose(found, [0, 0, 0.25], 1e-7)
    assert_allclose(model.simulate([1], [0, 100], 1e-6)[1], 1e-12, 1e-3)


def test_two_tanks_level_out():
    flow = sp.sqrt(x - y)
    found = interpreted(dynamics(-flow, flow)).simulate([1, 0], [0, 0.5, 9])
    assert_allclose(found, [[1, 0], [0.625, 0.375], [0.5, 0.5]], atol=1e-9)


@pytest.mark.parametrize(("start", "time"), [(0.25, 2 * np.log(2) - 1), (-1, 0)])
def test_leaving_the_domain_of_a_root(start, time):
    found, (stop,) = interpreted(dynamics(sp.sqrt(x) - 1)).run([start], [0, 1], None, 1e-8, None)
    assert_array_equal(found, [[start], [np.nan]])
    assert stop.time == pytest.approx(time, abs=1e-7)


def test_discrete_time_counts_steps():
    model = interpreted(dynamics(x**2 + u, discrete=True))
    found, (stop,) = model.run([0], [3, 4, 4, 6, 7, 30], [1, 9, 1, 0, 1, 1], 1e-8, None)
    assert_array_equal(found[:, 0], [0, 1, 1, 5, 25, np.nan])
    assert stop.time == 14  # 25^(2⁷) is a float, and its square is not


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(METHODS))
def test_random_fields_match_scipy(seed, method):
    random = np.random.default_rng(seed)
    terms = np.array([1, x, y, x * y, x**2, sp.sin(y), 1 / (1 + x**2)])
    rates = [random.normal(size=7) * random.integers(0, 2, 7) @ terms - state**3 for state in (x, y)]
    start, t = random.normal(size=2), np.linspace(0, 2, 7)
    exact = solve_ivp(sp.lambdify([u, (x, y)], rates), (0, 2), start, "DOP853", t, rtol=1e-13, atol=1e-13).y.T
    assert_allclose(interpreted(dynamics(*rates), method).simulate(start, t), exact, atol=1e-7)


def positive_part(value):
    return (value + sp.sqrt(value**2)) / 2


@pytest.mark.parametrize("method", [RungeKutta, None])
@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        (sp.exp(-((x - 50) ** 2)), np.sqrt(np.pi)),
        (sp.tanh(20 * (x - 30)) - sp.tanh(20 * (x - 35)), 10),
        (sp.exp(200 * (sp.cos(x / 5 + 3) - 1)), 30 * np.pi * i0e(200)),
        (sp.exp(-3000 * sp.log((x + 1) / 51) ** 2), 51 * np.sqrt(np.pi / 3000) * np.exp(1 / 12000)),
        (sp.exp(-((5000 / (x + 1) - 100) ** 2)) * 5000 / (x + 1) ** 2, np.sqrt(np.pi)),
        (1 / (1 + (30 * (x - 50)) ** 4), np.pi / np.sqrt(2) / 30),
        (1 / (1 + (3 * (x - 50)) ** 2) ** 6, 21 * np.pi / 256),
        (sp.cos((x - 50) / 40) ** 200, 40 * beta(100.5, 0.5)),
        (positive_part(1 - sp.sqrt((x - 50) ** 2)), 1),
        (positive_part(1 - (x - 50) ** 2), 4 / 3),
        (positive_part(sp.cos((x - 50) / 20) - np.cos(0.05)), 40 * (np.sin(0.05) - 0.05 * np.cos(0.05))),
    ],
)
def test_no_step_leaps_over_a_pulse(method, pulse, area):
    assert_allclose(interpreted(dynamics(1, pulse), method).simulate([0, 0], [0, 100])[1, 1], area, 1e-6)


def test_a_pulse_of_many_states():
    states = sp.symbols("s:9")
    system = Dynamics(
        states, (), (*[sp.S.One] * 8, sp.exp(-((sum(states[:8]) - 400) ** 2))), False, (1.0,) * 9
    )
    assert_allclose(interpreted(system).simulate([0] * 9, [0, 100])[1, 8], np.sqrt(np.pi) / 8, 1e-6)


def test_steps_pass_a_pole_within_a_flat_term():
    system = dynamics(1, sp.exp(-1 / x**2) * 2 / x**3)
    assert_allclose(interpreted(system).simulate([-1, 0], [0, 3])[1, 1], np.exp(-1 / 4) - np.exp(-1), 1e-6)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("height", [10, 37, 100])
def test_a_fall_from_rest_meets_a_thin_wall(method, height):
    system = dynamics(y, 0.001 + 200 * x * sp.exp(-100 * x**2))
    assert interpreted(system, method).simulate([-height, 0], np.arange(600))[:, 0].max() < 0


@each_method
@pytest.mark.parametrize(("start", "end"), [(-10, 1), (-5, -1)])
def test_a_saturated_sigmoid_is_no_blow_up(method, start, end):
    model = interpreted(dynamics(1 / (1 + sp.exp(-100 * x)) - x), method)
    assert_allclose(model.simulate([start], [0, end])[1], start * np.exp(-end), 1e-7)
    assert_allclose(model.jacobian([-10]), [[-1]])


def test_labelled_starts_and_inputs_are_taken_by_name():
    model = interpreted(dynamics(y + u, 10 * x + v))
    assert_array_equal(model.f(pd.Series({"y": 1, "x": 2}), {"v": 3, "u": 4}), [5, 23])
    assert_array_equal(model.f(pd.DataFrame({"t": [0], "y": [1], "x": [2]}), [4, 3]), [[5, 23]])
    with pytest.raises(ValueError, match="none for y"):
        model.f({"x": 1, "Y": 2}, [0, 0])
