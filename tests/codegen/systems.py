"""Small systems, and ways to run them."""

import functools
import math

import sympy as sp

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.impatient import Impatient
from sosdsl.codegen.runtime.model import Model
from sosdsl.codegen.runtime.rosenbrock import Rosenbrock
from sosdsl.codegen.runtime.runge_kutta import RungeKutta
from sosdsl.codegen.runtime.taylor import Taylor
from sosdsl.codegen.simulator import build_model

x, y, z, w, u, v = sp.symbols("x y z w u v")
METHODS = [RungeKutta, Taylor, Rosenbrock]
ROBERTSON = (-0.04 * x + 1e4 * y * z, 0.04 * x - 1e4 * y * z - 3e7 * y**2, 3e7 * y**2)


def dynamics(*rates, size=1.0, discrete=False):
    """The states are x, y, z, w in order, and the inputs those of u, v that appear."""
    rates = tuple(map(sp.S, rates))
    inputs = tuple(symbol for symbol in (u, v) if any(rate.has(symbol) for rate in rates))
    return Dynamics((x, y, z, w)[: len(rates)], inputs, rates, discrete, (size,) * len(rates))


def interpreted(system, method=None):
    """A model that never compiles, with the given method or else the generator's choice."""
    engine = functools.partial(Impatient, patience=math.inf)
    model = build_model(system, engine)
    if method is None:
        return model
    return Model(model.system, engine(model.system), method, Rosenbrock)
