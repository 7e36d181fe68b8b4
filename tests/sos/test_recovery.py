"""True clauses must not cost a true field, whatever functions it is made of."""

import numpy as np
import pytest
from numpy import exp, hypot, sin, sqrt, tanh

import sosdsl

CASES = {
    "state x, y in [-pi, pi]; param k; x' = y; y' = -k*sin(x) + poly(3, y); "
    "x*y' <= 0 on {y = 0}": lambda x, y: (
        y,
        -2 * sin(x) - 0.3 * y,
    ),
    "state x in [-3, 3]; param a, d; x' = a*tanh(x) - d*x; x*x' <= 0": lambda x: (0.8 * tanh(x) - x,),
    "state x in [0, 5]; param a, b; x' = a*(1 - exp(-x)) - b*x; x' >= 0 on {x <= 0.5}": lambda x: (
        2 - 2 * exp(-x) - x,
    ),
    "state x in [0, 5]; param a, b; x' = a*x^0.8 - b*x; x' >= 0 on {x <= 0.5}": lambda x: (x**0.8 - x,),
    "state x in [0, 4]; param a, b; x' = a*sqrt(x) - b*x^0.75; "
    "x' >= 0 on {x <= 1}; x' <= 0 on {x >= 2}": lambda x: (1.1 * sqrt(x) - x**0.75,),
    "state x, y in [-1, 1]; param a, b; let g = a + b*sqrt(x^2 + y^2); x' = g*x; y' = g*y; "
    "symmetry (x, y) -> (0.6*x - 0.8*y, 0.8*x + 0.6*y)": lambda x, y: (
        x - x * hypot(x, y),
        y - y * hypot(x, y),
    ),
    "state x in [0, 8]; x' = poly(2)*exp(-x); x' <= 3": lambda x: (5 * x * x * exp(-x),),
    "state x in [0, 4]; time discrete; param r; x' = r*x*exp(-x); invariant domain": lambda x: (
        10 * x * exp(-x),
    ),
    "state x in [0, 2]; param a, b; x' = a*x*sin(pi*x) + b; x' <= 0.6": lambda x: (x * sin(np.pi * x),),
    "state x, y in [0, 2]; param a; x' = a*(x + 2*y)*exp(-x - 2*y); y' = -y; x' <= 0.4": lambda x, y: (
        (x + 2 * y) * exp(-x - 2 * y),
        -y,
    ),
    "state x in [0, 2]; degree 2; invariant {x^2 = 1}": lambda x: (x * (1 - x),),
    "state x, y in [0, 9]; param v; param km in [0.01, 10]; x' = -v*x/(km + x); y' = v*x/(km + x); "
    "invariant {x >= 0, y >= 0}": lambda x, y: (-2 * x / (1.5 + x), 2 * x / (1.5 + x)),
    "state x in [0, 10]; param r; param K in [1, 9]; x' = r*x*(1 - x/K); invariant domain": lambda x: (
        x - x * x / 7,
    ),
    "state x in [0, 1e9]; degree 3; x' <= 0 on {x <= 10}; "
    "x' >= 0 on {10 <= x <= 1e8}; invariant domain": lambda x: (x * (x - 10) / 5e8 * (1 - x / 5e8),),
}


@pytest.mark.parametrize("text", CASES)
def test_a_true_field_is_recovered_with_an_exact_proof(text):
    model = sosdsl.parse(text.replace("; ", "\n") + "\nprior none\nnoise equal")
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(float(x.low), float(x.high), 60) for x in model.states])
    rates = np.column_stack(CASES[text](*points.T))
    noisy = rates + 1e-3 * rates.std(axis=0) * rng.normal(size=rates.shape)
    columns = (("", points), ("'", noisy))
    fit = model.fit(
        {x.name + mark: table[:, i] for mark, table in columns for i, x in enumerate(model.states)}
    )
    assert {clause.verdict for clause in fit.verify().clauses} == {"exact"}
    assert np.linalg.norm(fit.f(points) - rates) < 2e-3 * np.linalg.norm(rates)


def test_a_loss_from_lifting_is_reported():
    values = np.linspace(0, 8, 60)  # no polynomial is close to exp(-x) on a half-line
    model = sosdsl.parse("state x >= 0\nx' = poly(2)*exp(-x)\nprior none\ncap: x' <= 3")
    fit = model.fit({"x": values, "x'": 5 * values**2 * exp(-values) + 0.01 * sin(40 * values)})
    assert any("The proof of `cap`" in note for note in fit.notes)
    assert not fit.doubts


def test_a_product_of_three_states_survives_on_the_orthant():
    x, y, z, w = points = np.random.default_rng(0).random((4, 200))
    rates = np.array([5 * y * z * w + 0.1 * y - x, x - y, y - z, z - w])
    model = sosdsl.parse("state x, y, z, w >= 0\ndegree 3\ninvariant domain\nprior none\nnoise equal")
    fit = model.fit(dict(zip([*"xyzw", "x'", "y'", "z'", "w'"], [*points, *rates], strict=True)))
    np.testing.assert_allclose(fit.f(points.T), rates.T, atol=1e-4)
