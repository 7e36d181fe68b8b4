import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from codegen.systems import dynamics, u, x, y
from numpy.testing import assert_allclose, assert_array_equal

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.simulator import Simulator
from sosdsl.errors import Error

SPRING = Simulator(dynamics(y, -x))
DRIVEN = Simulator(dynamics(u - x))
MAP = Simulator(dynamics(x / 2, discrete=True))


def test_only_a_big_job_loads_the_compiler():
    program = """
import sys, numpy as np, sympy as sp
from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.simulator import Simulator
x = sp.Symbol("x")
simulator = Simulator(Dynamics((x,), (), (-x,), False, (1.0,)))
simulator.simulate([[1], [2]], np.linspace(0, 5, 500))
simulator.f(np.ones((9999, 1))), simulator.jacobian([1])
assert "numba" not in sys.modules
starts = np.linspace(1, 2, 20_000)[:, None]
assert np.allclose(simulator.simulate(starts, [0, 1])[:, 1], starts / np.e, rtol=1e-8, atol=0)
assert "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_blow_up_is_told_with_its_time():
    simulator = Simulator(dynamics(x**2))
    states, (stop,) = simulator.run([0.5], [10, 11, 13])
    assert_allclose(states[:, 0], [0.5, 1, np.nan], 1e-7)
    assert str(stop).endswith("at t = 12")
    with pytest.warns(RuntimeWarning, match="t = 12") as caught:
        simulator.simulate([0.5], [10, 13])
    assert caught[0].filename == __file__


def test_shapes():
    assert SPRING.simulate((1, 0), range(4)).shape == (4, 2)
    assert SPRING.simulate([[1, 0]], [0, 1]).shape == (1, 2, 2)
    assert SPRING.simulate(np.empty((0, 2)), [0, 1]).shape == (0, 2, 2)
    assert SPRING.f(np.empty((0, 2))).shape == (0, 2)
    assert_array_equal(SPRING.f(np.arange(6, dtype=np.float32).reshape(2, 3).T), [[3, 0], [4, -1], [5, -2]])
    assert_array_equal(DRIVEN.f([[1], [2]], [5, 7]), [[4], [5]])
    assert_array_equal(DRIVEN.f([[1], [2]], 5), [[4], [3]])
    assert_array_equal(DRIVEN.f(1, 5), [4])


def test_it_pickles_after_use():
    SPRING.f([1, 2])
    assert_array_equal(pickle.loads(pickle.dumps(SPRING)).f([1, 2]), [2, -1])


def test_a_constant_rate_and_many_points():
    points = np.arange(40_002.0).reshape(-1, 2)  # more than one batch
    simulator = Simulator(dynamics(3, x * y))
    assert_array_equal(simulator.f(points).T, [np.full(20_001, 3), points.prod(axis=1)])
    assert_array_equal(simulator.jacobian(points)[:, 1], points[:, ::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SPRING.f([1, 2, 3]), r"x must have shape \(2,\) or \(k, 2\), for x, y; it has shape \(3,\)"),
        (lambda: SPRING.f([[1, 2], [3]]), "rows of equal length"),
        (lambda: SPRING.f([1j, 2]), "real numbers, not complex"),
        (lambda: SPRING.f(["1", "2"]), "real numbers"),
        (lambda: SPRING.f([1, 2], 3), "no inputs"),
        (lambda: SPRING.simulate([[1, 2], [3, None]], [0, 1]), r"x0\[1, 1\] is nan"),
        (lambda: SPRING.simulate(np.ma.array([1, 2], mask=[0, 1]), [0, 1]), r"x0\[1\] is nan"),
        (lambda: SPRING.simulate([1, 2], 10), "list of times"),
        (lambda: SPRING.simulate([1, 2], []), "list of times"),
        (lambda: SPRING.simulate([1, 2], [0, 2, 1, 3]), r"turns back from t\[1\] = 2.0 to 1.0"),
        (lambda: SPRING.simulate([1, 2], [0, np.inf]), r"t\[1\] is inf"),
        (lambda: SPRING.simulate([1, 2], [0, 1], rtol=0), "rtol must be"),
        (lambda: SPRING.simulate([1, 2], [0, 1], atol=-1), "atol must be"),
        (lambda: DRIVEN.simulate([1], [0, 1]), "needs u"),
        (lambda: DRIVEN.simulate([1], [0, 1, 2], [1, 2]), r"u must have shape \(3, 1\) or \(1,\)"),
        (lambda: DRIVEN.simulate([1], [0, 1, 2], [1, np.nan, 2]), r"u\[1, 0\] is nan"),
        (lambda: MAP.simulate([1], [0, 0.5]), "whole steps"),
        (lambda: MAP.simulate([1], [2, 0]), "cannot run backward"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(Error, match=message):
        call()


def test_any_number_of_states_gives_valid_code():
    for count in range(1, 70):  # at some, a line ends just before its `=`
        states = sp.symbols(f"s:{count}")
        system = Dynamics(states, (), states[::-1], False, (1.0,) * count)
        assert_array_equal(Simulator(system).f(range(count)), range(count)[::-1])
