"""Many fits at once, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from codegen.systems import dynamics, u, x, y
from numpy.testing import assert_allclose

from sosdsl.codegen import ensemble
from sosdsl.codegen.ensemble import Ensemble
from sosdsl.errors import Error

T = np.linspace(0, 1, 5)


@pytest.mark.parametrize("room", [10, 2**22])
def test_each_system_keeps_its_own_numbers(room, monkeypatch):
    monkeypatch.setattr(ensemble, "_MOST_INPUTS", room)
    pairs = np.array([(-1.5, 2.0), (3.0, -0.5), (0.5, 0.0), (-2.0, 7.0)])  # a zero changes the form
    systems = Ensemble([dynamics(a * x, sp.exp(sp.Rational(1, 2)) * b * x + u) for a, b in pairs])
    (a, b), starts = pairs.T[..., None, None], np.array([[1.0, 0], [2, 5]])
    first = starts[:, :1] * np.exp(a * T)
    second = starts[:, 1:] + np.exp(0.5) * b / a * (first - starts[:, :1]) + 3 * T
    assert_allclose(systems.run(starts, T, 3, 1e-10), np.stack([first, second], -1), 1e-8)
    assert_allclose(systems.run(starts[1], T, 3, 1e-10)[..., 1], second[:, 1], 1e-8)
    own = systems.run(starts[[0, 1, 1, 0]], T, 3, 1e-10, own_starts=True)
    assert_allclose(own[..., 1], second[range(4), [0, 1, 1, 0]], 1e-8)


def test_roots_still_end_at_their_own_edges():
    systems = Ensemble([dynamics(-rate * sp.sqrt(x - edge)) for rate, edge in [(2.0, 1), (3.0, 1), (2.0, 2)]])
    assert_allclose(systems.run([5], [0, 1, 9], None, 1e-9)[:, 1:, 0].T[1], [1, 1, 2])


def test_a_blow_up_harms_no_other_system():
    found = Ensemble([dynamics(rate * x**2) for rate in (0.5, 2.0)]).run([1], [0, 1], None, 1e-9)
    assert_allclose(found[:, 1, 0], [2, np.nan])


def test_errors_speak_of_the_model_s_own_inputs():
    with pytest.raises(Error, match=r"needs u, the values of u$"):
        Ensemble([dynamics(rate * y, u) for rate in (0.5, 2.0)]).run([1, 1], T, None, 1e-9)
