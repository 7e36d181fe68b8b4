"""Generated modules at work. Each kernel takes a while to compile, so a few modules serve all tests."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import sympy as sp
from codegen.systems import ROBERTSON, dynamics, interpreted, u, w, x, y, z
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp
from scipy.integrate import solve_ivp

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.module import module_source, write_module

RANDOM = np.random.default_rng(0)
CUBICS = [
    sum(RANDOM.normal() / 9 * monomial for monomial in sorted(sp.itermonomials([x, y, z], 3), key=str))
    - state**3
    for state in (x, y, z)
]
SMOOTH = dynamics(x**2, z, u - sp.sin(y), w * (w / 3 - 1))
DENSE = dynamics(*CUBICS, u - sp.sqrt(w))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return lambda system: write_module(tmp_path_factory.mktemp("module") / "m.py", module_source(system, ""))


@pytest.fixture(scope="module")
def smooth(build):
    return build(SMOOTH)


@pytest.fixture(scope="module")
def dense(build):
    return build(DENSE)


def reference(rates, start, t, method="DOP853"):
    function = sp.lambdify([sp.Dummy(), (x, y, z)], rates)
    return solve_ivp(function, (t[0], t[-1]), start, method, t, rtol=1e-13, atol=1e-16).y.T


@pytest.mark.parametrize("rtol", [1e-8, 1e-11])
def test_taylor_in_one_lane_and_in_many(smooth, rtol):
    starts, t = np.random.default_rng(1).uniform(-1, 0.1, (21, 4)), np.linspace(0, 5, 103)
    exact = np.array([reference([x**2, z, 0.25 - sp.sin(y)], start[:3], t) for start in starts])
    assert_allclose(smooth.simulate(starts, t, 0.25, rtol)[..., :3], exact, atol=10 * rtol, rtol=0)
    assert_allclose(smooth.simulate(starts[0], t, 0.25, rtol)[:, :3], exact[0], atol=10 * rtol, rtol=0)


@pytest.mark.parametrize("rtol", [1e-5, 1e-10])
def test_runge_kutta_in_one_lane_and_in_many(dense, rtol):
    starts, t = np.random.default_rng(1).uniform(0, 1, (21, 4)), np.linspace(0, 5, 103)
    tanks = np.maximum(np.sqrt(starts[:, 3:]) - t / 2, 0) ** 2
    exact = np.dstack([[reference(CUBICS, start[:3], t) for start in starts], tanks])
    found = dense.simulate(starts, t, 0, rtol)
    assert_allclose(found, exact, atol=10 * rtol, rtol=0)
    assert_array_equal(found[:, -1, 3], 0)
    assert_allclose(dense.simulate(starts[0], t, 0, rtol), exact[0], atol=10 * rtol, rtol=0)


def test_inputs_and_backward_time(smooth):
    t, inputs = np.linspace(3, 0, 8), np.random.default_rng(2).integers(0, 2, (11, 8))
    starts = np.tile([0.5, 1, 0, 1], (11, 1))
    assert_allclose(
        smooth.simulate(starts, t, inputs), interpreted(SMOOTH).simulate(starts, t, inputs), atol=1e-7
    )


def test_equilibria_hold_exactly(smooth):
    starts = np.array([[0, 0, 0, 0], [0, 0, 0, 3]])  # the last is unstable, and 1/3 is no float
    assert_array_equal(smooth.simulate(starts, [0, 100], 0)[:, 1], starts)


def test_a_blow_up_spares_the_others(smooth):
    starts = np.zeros((5000, 4))
    starts[:, 0], starts[4500, 0] = -1, 0.5
    with pytest.warns(smooth.BlowUpWarning, match=r"1 of 5000 .* x0\[4500\] blew up.* t = 2$"):
        found = smooth.simulate(starts, [0, 1, 3], 0)
    assert_allclose(found[4500], [[0.5, 0, 0, 0], [1, 0, 0, 0], [np.nan] * 4], 1e-8)
    assert_allclose(np.delete(found, 4500, axis=0)[:, 2, 0], -0.25, 1e-8)


@pytest.mark.parametrize("name", ["smooth", "dense"])
def test_order_and_threads_change_no_bit(name, request):
    module, random = request.getfixturevalue(name), np.random.default_rng(3)
    starts, order = random.uniform(0, 0.1, (6001, 4)) * [1, 9, 9, 9], random.permutation(6001)
    t = [0, 0.3, 4, 9]
    expected = module.simulate(starts, t, 0.5, threads=1)
    assert np.isfinite(expected).all()
    assert_array_equal(module.simulate(starts[order], t, 0.5, threads=3), expected[order])
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda part: module.simulate(part, t, 0.5), np.array_split(starts, 13))
    assert_array_equal(np.concatenate(list(parts)), expected)


def test_functions_can_be_sent_to_a_process_pool(smooth):
    assert pickle.loads(pickle.dumps(smooth.simulate)) == smooth.simulate


@pytest.mark.parametrize("width", [2, 8])
def test_other_register_widths(build, width):
    module, starts = build(SMOOTH), np.random.default_rng(4).uniform(-1, 0, (19, 4))
    module.register_width = lambda: width
    expected = interpreted(SMOOTH).simulate(starts, np.linspace(0, 2, 30), 1)
    assert_allclose(module.simulate(starts, np.linspace(0, 2, 30), 1), expected, atol=1e-7)


def test_stiff_trajectories_among_others(build):
    module, t = build(dynamics(*ROBERTSON)), [0, 0.4, 40, 4e5]
    starts = np.array([[1, 0, 0], [0, 0, 0], [0.5, 0, 0.2]] * 5)
    exact = [reference(ROBERTSON, start, t, "LSODA") for start in starts[:3]] * 5
    assert_allclose(module.simulate(starts, t), exact, rtol=1e-7, atol=1e-10)
    assert_allclose(module.simulate(starts[0], t), exact[0], rtol=1e-7, atol=1e-10)


def test_a_spiral_that_turns_ever_faster_is_given_up(build):
    module = build(dynamics(x - y * (x**2 + y**2), y + x * (x**2 + y**2)))
    with pytest.warns(module.BlowUpWarning, match="stalled"):
        found = module.simulate([1, 0], [0, 1, 30])
    angle = (np.e**2 - 1) / 2
    assert_allclose(found[1:], [[np.e * np.cos(angle), np.e * np.sin(angle)], [np.nan] * 2], atol=1e-7)


def test_discrete_time(build):
    module, starts = build(dynamics(y, x + y + u, discrete=True)), np.outer(np.arange(11), [0, 1])
    assert_array_equal(
        module.simulate(starts, [0, 1, 2, 10], 0)[..., 0], np.outer(np.arange(11), [0, 1, 1, 55])
    )


def test_many_states(build):
    states = sp.symbols("x:60")
    rates = [sp.tanh(states[i - 1]) - state for i, state in enumerate(states)]
    module, starts = (
        build(Dynamics(states, (), tuple(rates), False, (1.0,) * 60)),
        RANDOM.normal(size=(5, 60)),
    )
    exact = solve_ivp(lambda t, s: np.tanh(np.roll(s, 1)) - s, (0, 2), starts[4], rtol=1e-12, atol=1e-12).y[
        :, -1
    ]
    assert_allclose(module.simulate(starts, [0, 1, 2])[4, 2], exact, atol=1e-8)
    assert_allclose(module.simulate(starts[4], [0, 1, 2])[2], exact, atol=1e-8)


@pytest.mark.parametrize("count", [3, 37])
def test_rates_and_jacobian(dense, count):
    points = np.random.default_rng(5).uniform(0.1, 1, (count, 5))
    rates = sp.Matrix(DENSE.rates)
    for function, exact in ((dense.f, rates), (dense.jacobian, rates.jacobian(DENSE.states))):
        expected = np.squeeze([sp.lambdify([x, y, z, w, u], exact)(*point) for point in points])
        assert_allclose(function(points[:, :4], points[:, 4]), expected, atol=1e-14)


def test_rhs_serves_scipy_and_numba(smooth):
    found = solve_ivp(smooth.rhs, (0, 1), [-1, 0, 0, 0], args=(0.0,), rtol=1e-10, atol=1e-12)
    assert found.y[0, -1] == pytest.approx(-0.5)
    euler = numba.njit(lambda rhs, state: state + 0.5 * rhs(0.0, state, 1.0))
    assert_array_equal(euler(smooth.rhs, np.array([2.0, 0, 0, 0])), [4, 0, 0.5, 0])
    with pytest.raises(ValueError, match="each of the 4 states"):
        euler(smooth.rhs, np.zeros(3))
    rhs = smooth.rhs
    assert_array_equal(numba.njit(lambda: rhs(0.0, (2.0, 0.0, 0.0, 0.0), 1.0))(), [4, 0, 1, 0])


def test_rhs_takes_what_f_takes(smooth):
    for point, push in (
        ([2, 0, 0.5, 0], [1]),
        ((2, 0, 0.5, 0), 1),
        ({"x": 2, "y": 0, "z": 0.5, "w": 0}, 1.0),
    ):
        assert_array_equal(smooth.rhs(0, point, push), [4, 0.5, 1, 0])
    with pytest.raises(ValueError, match="one point"):
        smooth.rhs(0, np.zeros((4, 4)), 1.0)


@pytest.mark.parametrize(
    ("start", "t", "message"),
    [
        ([0, np.inf, 0, 0], [0, 1], r"x0\[1\] is inf"),
        ([[0] * 4, [0, 0, 0, np.nan]], [0, 1], r"x0\[1, 3\] is nan"),
        ([0] * 4, [0, 2, 1], "turns back"),
        ([0] * 4, [0, np.nan, 1], r"t\[1\] is nan"),
        ([0] * 4, [np.nan], r"t\[0\] is nan"),
    ],
)
def test_the_kernel_notices_bad_arguments(smooth, start, t, message):
    with pytest.raises(ValueError, match=message):
        smooth.simulate(start, t, 0)


def test_elementary_functions(build):
    names = ["sin", "cos", "tanh", "exp", "log"]
    states = sp.symbols("x:5")
    rates = tuple(getattr(sp, name)(state) for name, state in zip(names, states, strict=True))
    module, random = build(Dynamics(states, (), rates, False, (1.0,) * 5)), np.random.default_rng(6)
    special = np.array(
        [0, 1, np.pi, np.pi / 2, 5e-324, 1e-310, 709.7, 740, 746, 1e22, 1.7e308, np.inf, np.nan]
    )
    sizes = np.concatenate([special, 10 ** random.uniform(-20, 9, 20_000), 1 + random.normal(size=999) / 99])
    points = np.concatenate([sizes, -sizes])
    for name, found in zip(names, module.f(np.tile(points[:, None], 5)).T, strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(points)
        rounded = np.isfinite(exact) & (exact != 0) & (points != 0)
        assert_array_equal(found[~rounded], exact[~rounded])
        assert_array_max_ulp(found[rounded], exact[rounded], 4)


def test_ctrl_c_ends_one_long_trajectory(smooth):
    smooth.simulate([0, 1, 0, 0], [0, 1], 0)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        smooth.simulate([0, 1, 0, 0], [0, 3e7], 0)
    assert "raise_signal" in str(caught.traceback[-1].statement)  # the kernel gave up, and did not just end


def test_rhs_can_be_sent_to_another_process(smooth):
    assert_array_equal(pickle.loads(pickle.dumps(smooth.rhs))(0.0, np.zeros(4), 1.0), [0, 0, 1, 0])


def test_pulses_in_many_lanes(build):
    module = build(dynamics(1, sp.exp(-(x**2))))
    starts = np.c_[np.linspace(-90, -10, 20), np.zeros(20)]
    assert_allclose(module.simulate(starts, [0, 100])[:, 1, 1], np.sqrt(np.pi), 1e-6)


def test_points_in_either_order_give_the_same_rates(smooth):
    points, pushes = RANDOM.normal(size=(37, 4)), RANDOM.normal(size=37)
    a, b, c, d = points.T
    for model in (smooth, interpreted(SMOOTH)):
        columns = np.asfortranarray(points)
        assert_allclose(model.f(columns, pushes).T, [a * a, c, pushes - np.sin(b), d * (d / 3 - 1)], 1e-12)
        assert_allclose(model.jacobian(columns, pushes)[:, 2, 1], -np.cos(b), 1e-12)
