"""A fitted system, as much of it as simulation needs."""

from dataclasses import dataclass

import sympy as sp


@dataclass(frozen=True)
class Dynamics:
    """`rates` are evaluated as written, never expanded.

    Their form is chosen for floating point: powers of (x − 1000.5) avoid cancellation, and a factor x or
    (x − 1) keeps the rate exactly zero on that face.
    """

    states: tuple[sp.Symbol, ...]
    inputs: tuple[sp.Symbol, ...]
    rates: tuple[sp.Expr, ...]  # the derivatives, or in discrete time the next values
    discrete: bool
    sizes: tuple[float, ...]  # the typical magnitude of each state
