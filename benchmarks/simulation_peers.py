"""heyoka, SciPy and PySINDy, each set up to do the benchmark's jobs as fast as it can."""

import functools
import math
import operator
import time
from collections.abc import Callable

import heyoka
import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

from sosdsl.codegen.dynamics import Dynamics

Simulate = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (starts, times) -> [start, time, state]
BATCH_SIZES = (4, 8, 16, 32, 64)


def seconds(
    job: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> float:
    """The least time of one call, over `repeats` rounds of at least 20 ms."""
    calls, best = 1, math.inf
    while repeats:
        began = clock()
        for _ in range(calls):
            job()
        spent = clock() - began
        if spent < 0.02:
            calls *= 4
        else:
            best, repeats = min(best, spent / calls), repeats - 1
    return best


def heyoka_forms(dynamics: Dynamics) -> list[list]:
    """The equations as heyoka converts them, and with monomials built from each other, to be shared."""

    def shared(expression: sp.Expr) -> heyoka.expression:
        if expression.is_Add:
            return heyoka.sum([shared(term) for term in expression.args])
        coefficient, rest = expression.as_coeff_Mul()
        powers = rest.as_powers_dict()
        if expression.is_number or not all(k.is_Integer and k > 0 for k in map(sp.S, powers.values())):
            return heyoka.from_sympy(expression)
        factors = [
            shared(base) if base.is_Add else heyoka.from_sympy(base)
            for base in sorted(powers, key=str)
            for _ in range(powers[base])
        ]
        product = functools.reduce(lambda a, b: a**2 if a == b else a * b, factors)
        return operator.mul(float(coefficient), product)

    states = [heyoka.from_sympy(state) for state in dynamics.states]
    # heyoka refuses a fraction such as 8/3.
    rates = [
        rate.xreplace({k: sp.Float(k) for k in rate.atoms(sp.Rational) if k.q > 2}) for rate in dynamics.rates
    ]
    return [list(zip(states, map(convert, rates), strict=True)) for convert in (shared, heyoka.from_sympy)]


def heyoka_tolerance(order: int) -> float:
    """heyoka's tolerance only sets its order, to ⌈1 − ln(tolerance)/2⌉."""
    return math.exp(-2 * (order - 1.5))


def heyoka_single(form: list, order: int, compact: bool = False) -> Simulate:
    integrator = heyoka.taylor_adaptive(
        form, [0.0] * len(form), tol=heyoka_tolerance(order), fast_math=True, compact_mode=compact
    )
    state = integrator.state

    def simulate(start: np.ndarray, times: np.ndarray) -> np.ndarray:
        integrator.time, state[:] = 0.0, start
        return integrator.propagate_grid(times)[-1]

    return simulate


def heyoka_batch(form: list, order: int, size: int) -> Simulate:
    n = len(form)
    integrator = heyoka.taylor_adaptive_batch(
        form, np.zeros((n, size)), tol=heyoka_tolerance(order), fast_math=True
    )
    state = integrator.state

    def simulate(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Leaves the results in heyoka's own layout, batch by batch."""
        batches = np.resize(starts, (-(-len(starts) // size), size, n)).transpose(0, 2, 1).copy()
        grid, end, results = np.repeat(times[:, None], size, axis=1), float(times[-1]), []
        for batch in batches:
            integrator.set_time(0.0)
            state[:] = batch
            if len(times) == 2:
                integrator.propagate_until(end)
                batch[:] = state
            else:
                results.append(integrator.propagate_grid(grid)[-1])
        return results or batches

    return simulate


def scipy_single(dynamics: Dynamics, tolerance: float) -> Simulate:
    rates = sp.lambdify([dynamics.states], dynamics.rates, "math", cse=True)

    def simulate(start: np.ndarray, times: np.ndarray) -> np.ndarray:
        span = times[0], times[-1]
        return solve_ivp(
            lambda t, x: rates(x.tolist()), span, start, "DOP853", times, rtol=tolerance, atol=tolerance
        ).y.T

    return simulate


def pysindy_single(dynamics: Dynamics, tolerance: float) -> Simulate:
    """A polynomial field, as a PySINDy model that was fitted to exact rates."""
    import pysindy

    degree = max(sp.Poly(rate, *dynamics.states).total_degree() for rate in dynamics.rates)
    points = np.random.default_rng(0).uniform(-1, 1, (400, len(dynamics.states)))
    rates = np.transpose(sp.lambdify([dynamics.states], dynamics.rates)(points.T))
    model = pysindy.SINDy(pysindy.STLSQ(threshold=1e-9, alpha=0), pysindy.PolynomialLibrary(degree))
    model.fit(points, t=1.0, x_dot=rates)
    settings = {"method": "LSODA", "rtol": tolerance, "atol": tolerance}
    return lambda start, times: model.simulate(start, times, integrator_kws=settings)
