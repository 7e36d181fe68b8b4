"""The generated rates and their Jacobian, against SymPy's own evaluation."""

import numpy as np
import pytest
import sympy as sp
from codegen.systems import dynamics, interpreted, u, x, y
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sosdsl.codegen.field import write_field
from sosdsl.codegen.simulator import Simulator
from sosdsl.errors import Error

LEAVES = st.sampled_from([x, y, u, x - 1, sp.Rational(-2, 3), sp.Float(0.7), sp.sqrt(3), sp.S(-1)])


def _grown(parts):
    return st.one_of(
        st.lists(parts, min_size=2, max_size=4).map(lambda terms: sp.Add(*terms)),
        st.lists(parts, min_size=2, max_size=3).map(lambda factors: sp.Mul(*factors)),
        st.builds(lambda f, a: f(a), st.sampled_from([sp.sin, sp.cos, sp.tanh, lambda a: a**3]), parts),
        st.builds(lambda a, p: (2 + a**2) ** p, parts, st.sampled_from([-2, -1, -1.5, -0.3, 0.5, 1.7, y])),
        st.builds(lambda a: sp.log(1 + a**2) - sp.exp(sp.sin(a)), parts),
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.recursive(LEAVES, _grown, max_leaves=10), st.recursive(LEAVES, _grown, max_leaves=10))
def test_any_expression(first, second):
    system, point = dynamics(first + u, second), {x: 0.3, y: -0.8, u: 0.6}
    rates = sp.Matrix(system.rates)
    for model in (interpreted(system), Simulator(system)):
        assert_allclose(model.f([0.3, -0.8], 0.6), np.float64(rates.subs(point)).ravel(), 1e-11, 1e-13)
    slopes = np.float64(rates.jacobian([x, y]).subs(point))
    assert_allclose(model.jacobian([[0.3, -0.8]] * 2, 0.6), [slopes] * 2, 1e-11, 1e-13)


def test_thousands_of_terms():
    random = np.random.default_rng(0)
    tables, points = random.normal(size=(2, 40, 40)), random.uniform(-0.9, 0.9, (5, 2))
    rates = [sp.Add(*(c * x**i * y**j for (i, j), c in np.ndenumerate(table))) for table in tables]
    exact = [np.polynomial.polynomial.polyval2d(*points.T, table) for table in tables]
    assert_allclose(Simulator(dynamics(*rates)).f(points).T, exact, 1e-11)


def test_shifted_powers_are_not_expanded():
    shifted = x - sp.Rational(2001, 2)
    found = Simulator(dynamics(sum((2 * shifted) ** k for k in range(10)) + shifted**9)).f([1000.75])
    assert_allclose(found, 2 - 0.5**9 + 0.25**9, 1e-15)


def test_kinks():
    simulator = Simulator(dynamics(-y * abs(y), sp.sqrt(x) + y))
    assert_array_equal(simulator.f([[4, -3], [-1, 1]]), [[9, -1], [-1, np.nan]])
    assert_array_equal(simulator.jacobian([0, -3]), [[0, -6], [np.inf, 1]])


def test_the_method_suits_the_field():
    dense = sp.expand((x + 2 * y + 1) ** 6)
    assert write_field(dynamics(y, -sp.sin(x))).method == "Taylor"
    assert write_field(dynamics(dense, dense.subs(y, -y))).method == "RungeKutta"
    assert write_field(dynamics(-sp.sqrt(x))).method == "RungeKutta"


@pytest.mark.parametrize("rate", [sp.I * x, sp.Integer(10) ** 400 * x, sp.gamma(x), x + y, sp.zoo * x])
def test_what_cannot_be_computed_is_refused(rate):
    with pytest.raises(Error, match="cannot simulate"):
        write_field(dynamics(rate))
