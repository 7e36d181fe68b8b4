"""Random satisfiable models, and a check of their fits that shares no code with sosdsl.

Each model is built around a planted field that satisfies all its clauses, often with no room to spare. So it
is never right to call one infeasible, and its data come from another field, so that the clauses bind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp

NAMES = ("x", "y", "z")


@dataclass(frozen=True)
class Known:
    """A clause, and the expressions that it makes nonnegative at given points, for a field."""

    text: str
    nonnegative: Callable[[list[sp.Expr]], list[sp.Expr]]
    points: np.ndarray


@dataclass(frozen=True)
class RandomModel:
    text: str
    symbols: tuple[sp.Symbol, ...]
    clauses: list[Known]
    data: dict[str, np.ndarray]

    def worst_violation(self, equations: dict[str, sp.Expr]) -> float:
        """At the clauses' sample points, over the size of the field's coefficients."""
        field = [equations[symbol.name] for symbol in self.symbols]
        size = max(1.0, *(abs(float(c)) for rate in field for c in sp.Poly(rate, *self.symbols).coeffs()))
        worst = 0.0
        for clause in self.clauses:
            for expression in clause.nonnegative(field):
                terms = sp.Poly(expression, *self.symbols).terms()
                values = sum(float(c) * (clause.points**powers).prod(axis=1) for powers, c in terms)
                worst = max(worst, -np.min(values, initial=0) / size)
        return worst


def random_model(seed: int) -> RandomModel:
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 2, 2, 3]))
    symbols = sp.symbols(NAMES[:count])
    shape = rng.choice(["unit", "centred", "skewed", "orthant", "ball", "simplex"][: 4 if count == 1 else 6])
    low, high = {"centred": (-1, 1), "ball": (-1, 1), "skewed": (-0.7, 1.9), "orthant": (0, 2)}.get(
        shape, (0, 1)
    )
    names = ", ".join(NAMES[:count])
    lines = [f"state {names} >= 0" if shape == "orthant" else f"state {names} in [{low}, {high}]"]
    points = rng.uniform(low - 0.2, high + 0.2, (1500, count)).clip(low, high)
    if shape == "ball":
        lines.append(f"domain {{{' + '.join(f'{x}^2' for x in symbols)} <= 1}}")
        points /= np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True))
    if shape == "simplex":
        lines.append(f"domain {{{' + '.join(NAMES[:count])} <= 1}}")
        points /= np.maximum(1, points.sum(axis=1, keepdims=True))

    planted = _planted(rng, symbols)
    offered = list(_candidates(rng, symbols, points, shape, low, high))
    rng.shuffle(offered)
    clauses = [clause for clause in offered if _obeys(planted, clause, symbols)][: rng.integers(1, 7)]
    clauses += clauses[: rng.integers(2)]
    degree = max(
        int(rng.integers(1, 6 if count < 3 else 4)), *(sp.Poly(f, *symbols).total_degree() for f in planted)
    )
    lines += [
        f"degree {degree}",
        "prior none",
        "noise equal",
        f"loss {rng.choice(['l2'] * 4 + ['l1', 'linf'])}",
    ]

    rows = points[: rng.choice([2, 5, 20, 80])]
    rates = np.sin(rows @ rng.normal(0, 2, (count, count)) + rng.normal(size=count))
    rates += rng.choice([0, 0.01, 0.3]) * rng.normal(size=rates.shape)
    data = {
        x.name + mark: table[:, i]
        for mark, table in (("", rows), ("'", rates))
        for i, x in enumerate(symbols)
    }
    return RandomModel("\n".join(lines + [clause.text for clause in clauses]), symbols, clauses, data)


def _planted(rng: np.random.Generator, symbols: tuple[sp.Symbol, ...]) -> list[sp.Expr]:
    """Sparse, and with small integers, so that it meets many clauses with equality."""
    field = []
    for x in symbols:
        other = symbols[rng.integers(len(symbols))]
        terms = [-x, -x, other - x, -x * other, x * (1 - x), -(x**3), other * (1 - x), sp.S.Zero, 1 - 2 * x]
        field.append(sp.Add(*[terms[place] for place in rng.integers(len(terms), size=rng.integers(1, 3))]))
    return field


def _obeys(field: list[sp.Expr], clause: Known, symbols: tuple[sp.Symbol, ...]) -> bool:
    model = RandomModel("", symbols, [clause], {})
    equations = {x.name: rate for x, rate in zip(symbols, field, strict=True)}
    return len(clause.points) > 0 and model.worst_violation(equations) < 1e-12


def _candidates(rng, symbols, points, shape, low, high):
    count, names = len(symbols), ", ".join(x.name for x in symbols)
    # Far points keep the planted field honest where the domain has no bounds.
    points = np.vstack([points, 30 * points[:200]]) if shape == "orthant" else points

    def both(expressions):
        return [sign * expression for expression in expressions for sign in (1, -1)]

    def moved(axis, value):
        face = points.copy()
        face[:, axis] = value
        sizes = {"ball": np.linalg.norm(face, axis=1), "simplex": face.sum(axis=1)}
        return face[sizes[shape] <= 1] if shape in sizes else face

    origin = np.zeros((1, count))
    yield Known(f"equilibrium ({', '.join(['0'] * count)})", both, origin)
    if shape not in ("ball", "simplex"):
        yield Known(f"equilibrium ({', '.join(['1'] * count)})", both, origin + 1)
    flipped = {x: -x for x in symbols}
    image = ", ".join(f"-{x}" for x in symbols)
    yield Known(
        f"symmetry ({names}) -> ({image})", lambda f: both([g.xreplace(flipped) + g for g in f]), points[:50]
    )
    square = " + ".join(f"{x}^2" for x in symbols)

    def shrinking(f):
        return [-sum(x * g for x, g in zip(symbols, f, strict=True))]

    yield Known(f"({square})' <= 0", shrinking, points)
    if shape in ("centred", "ball"):
        sphere = rng.normal(size=(300, count))
        yield Known(
            f"invariant {{{square} <= 1}}", shrinking, sphere / np.linalg.norm(sphere, axis=1, keepdims=True)
        )
    if count > 1:
        first, second = symbols[:2]
        yield Known(f"conserved {' + '.join(NAMES[:count])}", lambda f: both([sum(f)]), points[:50])
        yield Known("x' >= 0 on {y >= x}", lambda f: [f[0]], points[points[:, 1] >= points[:, 0]])
        yield Known("x' <= 0 on {y <= x}", lambda f: [-f[0]], points[points[:, 1] <= points[:, 0]])
        if count == 2:
            yield Known("gradient", lambda f: both([f[0].diff(second) - f[1].diff(first)]), points[:50])
    for i, x in enumerate(symbols):
        yield Known(f"invariant {{{x} >= 0}}", lambda f, i=i: [f[i]], moved(i, 0))
        if shape in ("unit", "centred", "skewed"):
            yield Known(f"invariant {{{x} <= {high}}}", lambda f, i=i: [-f[i]], moved(i, high))
        for (word, sign), level in product(((">=", 1), ("<=", -1)), (0, 0.5)):
            side = np.vstack([points[sign * (level - points[:, i]) >= 0], moved(i, level)])
            other = "<=" if sign == 1 else ">="
            yield Known(f"{x}' {word} 0 on {{{x} {other} {level}}}", lambda f, i=i, s=sign: [s * f[i]], side)
        for (word, sign), other in product(((">=", 1), ("<=", -1)), symbols):
            yield Known(
                f"diff({x}', {other}) {word} 0", lambda f, i=i, s=sign, v=other: [s * f[i].diff(v)], points
            )
        yield Known(f"diff({x}', {x}, {x}) <= 0", lambda f, i=i, x=x: [-f[i].diff(x, 2)], points)
