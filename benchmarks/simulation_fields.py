"""The fields of the simulation benchmark."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from sosdsl.codegen.dynamics import Dynamics


@dataclass(frozen=True)
class Case:
    name: str
    dynamics: Dynamics
    box: tuple[float, float]  # where each state starts
    horizon: float

    def starts(self, count: int) -> np.ndarray:
        return np.random.default_rng(1).uniform(*self.box, (count, len(self.dynamics.states)))


def _case(name: str, states, rates, box: tuple[float, float], horizon: float) -> Case:
    sizes = (float(max(map(abs, box))),) * len(states)
    return Case(name, Dynamics(tuple(states), (), tuple(rates), False, sizes), box, horizon)


def dense(n: int, degree: int) -> Case:
    """Every monomial in every equation, as in a fit: a rotation, random terms and a pull inward."""
    random, x = np.random.default_rng(0), sp.symbols(f"x:{n}")
    monomials = [
        math.prod(factors)
        for d in range(degree + 1)
        for factors in itertools.combinations_with_replacement(x, d)
    ]
    spread = 0.3 / math.sqrt(len(monomials))
    rates = [
        sp.Add(*(spread * random.normal() * monomial for monomial in monomials))
        + (-1) ** i * x[i ^ 1]
        + 0.2 * x[i]
        - x[i] ** degree
        for i in range(n)
    ]
    return _case(f"{n} states, dense, degree {degree}", x, rates, (-1, 1), 10)


def lorenz() -> Case:
    x, y, z = sp.symbols("x y z")
    return _case("Lorenz", (x, y, z), (10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3), (0, 10), 5)


def repressilator() -> Case:
    rna, protein = sp.symbols("m:3"), sp.symbols("p:3")
    rates = [50 / (1 + protein[i - 1] ** 2) + 0.05 - rna[i] for i in range(3)]
    rates += [2 * (rna[i] - protein[i]) for i in range(3)]
    return _case("Repressilator", rna + protein, rates, (0, 10), 20)


def coupled_pendula() -> Case:
    a, b, v, w = sp.symbols("a b v w")
    rates = v, w, -sp.sin(a) + 0.3 * sp.sin(b - a) - 0.05 * v, -2 * sp.sin(b) - 0.3 * sp.sin(b - a) - 0.05 * w
    return _case("Coupled pendula", (a, b, v, w), rates, (-1, 1), 20)


def cases() -> list[Case]:
    return [dense(2, 5), lorenz(), dense(6, 3), repressilator(), coupled_pendula()]
