"""Synthetic measurements for the tests of learning, made with SciPy's integrator."""

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp


def solved(field, start, times):
    solution = solve_ivp(
        lambda _, x: field(*x), (times[0], times[-1]), start, "LSODA", times, rtol=1e-11, atol=1e-13
    )
    return solution.y.T


def run(names, field, start, times, noise=0.02, seed=0):
    """Columns of one run, with noise in units of each state's spread. A state named _ is left out."""
    states = solved(field, start, times)
    states += noise * states.std(axis=0) * np.random.default_rng(seed).normal(size=states.shape)
    return {"t": times} | {name: x for name, x in zip(names.split(), states.T, strict=True) if name != "_"}


def predators(x, y):
    return [x * (1 - 0.5 * y), y * (0.4 * x - 0.8)]


PREDATOR_TERMS = {"x": {"x": 1, "x*y": -0.5}, "y": {"x*y": 0.4, "y": -0.8}}


def terms(equation):
    return {str(term): float(value) for term, value in sp.expand(equation).as_coefficients_dict().items()}
