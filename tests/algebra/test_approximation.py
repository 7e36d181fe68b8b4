"""Polynomial bands around functions, against NumPy's values."""

import numpy as np
import pytest
import sympy as sp

from sosdsl.algebra.approximation import T, band


@pytest.mark.parametrize(
    ("function", "widest"),
    [
        (sp.exp(-2 - 2 * T), 2e-3),
        (sp.sin(sp.pi * T + 1), 5e-3),
        (sp.tanh(2 * T), 2e-2),
        (sp.exp(-4 * T**2), 1e-2),
        (sp.log(2 + T), 3e-3),
        ((1 + T) ** sp.Rational(4, 5), 5e-2),
        ((1 - T) ** sp.Rational(7, 5), 1e-2),
        (2**T * 10**20, 3e17),
    ],
    ids=str,
)
def test_a_band_holds_the_function_and_is_narrow(function, widest):
    points = np.cos(np.linspace(0, np.pi, 100_001))
    found, values = band(function), sp.lambdify(T, function)(points)
    lower, upper = (
        np.polynomial.polynomial.polyval(points, [float(c) for c in poly.coeffs()])
        for poly in (found.lower, found.upper)
    )
    assert (lower <= values).all() and (values <= upper).all()
    assert (upper - lower).max() < widest


@pytest.mark.parametrize(
    "function",
    [sp.sin(40 * T), sp.log(1 + T), sp.exp(1000 * T), T + sp.exp(-(10**9) * (T - sp.Rational(1, 997)) ** 2)],
    ids=str,
)
def test_there_is_no_band_where_no_low_degree_is_close(function):
    assert band(function) is None
