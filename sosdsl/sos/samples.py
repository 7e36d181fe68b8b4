"""The inequalities at sample points of their sets. Imposed only there, they bound the misfit from below."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.algebra.monomials import vandermonde
from sosdsl.algebra.numeric import evaluate
from sosdsl.algebra.sampling import in_all_variables, sample_set
from sosdsl.algebra.sets import Set
from sosdsl.arrays import Floats
from sosdsl.clauses.conditions import Condition
from sosdsl.deadline import Deadline
from sosdsl.solve.program import Affine, Objective, Program
from sosdsl.solve.solver import Solver
from sosdsl.sos.compiled import pull_back
from sosdsl.sos.presolve import nominal_poly
from sosdsl.sos.subspace import Subspace

_FAR = 6.0  # on an unbounded set, a share of the samples spreads over this many working ranges
_EXCHANGE_POOL = 3000
_MOST_ENTRIES = 10**7
_EXCHANGE_ROUNDS = 6


def coordinates_at(condition: Condition, points: Floats, directions: Floats) -> Floats:
    """The condition's variables, from rows over the free variables of its set."""
    space, count = condition.space, len(points)
    columns = in_all_variables(condition.where, points)
    values = np.zeros((count, len(space.box)))
    for axis, coordinate in enumerate(condition.coordinates[: space.positions]):
        values[:, axis] = (evaluate(coordinate.meaning, columns, count) - float(coordinate.centre)) / float(
            coordinate.scale
        )
    values[:, space.positions : space.free] = directions
    return values


def sampled_rows(
    layout: Layout, conditions: Iterable[Condition], subspace: Subspace, count: int
) -> list[Affine]:
    """For each condition, at most `count` rows over z of length 1."""

    @lru_cache
    def points_in(where: Set, unbounded: bool) -> Floats:
        shares = [(count - count // 5, 1.0), (count // 5, _FAR)] if unbounded else [(count, 1.0)]
        return np.concatenate([sample_set(where, layout.scaling, *share) for share in shares])

    rows = []
    for condition in conditions:
        if not (poly := subspace.reduce(nominal_poly(condition))):
            continue
        points = points_in(condition.where, not condition.space.is_bounded)
        directions = np.random.default_rng(0).normal(size=(len(points), condition.space.directions))
        values = coordinates_at(condition, points, directions)
        values = np.unique(values[np.isfinite(values).all(axis=1)], axis=0) if values.shape[1] else values[:1]
        coefficients, powers = subspace.as_affine(list(poly.values())), vandermonde(values, poly)
        table = np.column_stack([coefficients.matrix, coefficients.offset])
        both = powers @ table
        lengths = np.linalg.norm(both, axis=1)
        # Where the polynomial is zero for all unknowns, what is left of a row is rounding.
        both = (both / np.maximum(lengths, 1e-300)[:, None])[
            lengths > 1e-9 * (abs(powers) @ abs(table).sum(axis=1))
        ]
        if len(both) and len(coefficients.columns):
            rows.append(Affine(coefficients.columns, both[:, :-1], both[:, -1]))
    return rows


def relaxations(
    layout: Layout,
    conditions: Collection[Condition],
    subspace: Subspace,
    objective: Objective,
    start: Floats,
    deadline: Deadline,
) -> Iterator[Floats]:
    """Optima under the conditions at ever more points. No model that obeys them does better than any.

    The search starts where the c in `start` comes nearest to a violation, and adds violated points.
    """
    widths = sum(len({j for form in condition.poly.values() for j in form}) for condition in conditions)
    pool = sampled_rows(layout, conditions, subspace, min(_EXCHANGE_POOL, _MOST_ENTRIES // (widths + 1)))
    chosen = [np.zeros(len(rows.offset), dtype=bool) for rows in pool]
    over_z, z = pull_back(objective, subspace), (start / subspace.sizes)[subspace.free]
    for step in range(_EXCHANGE_ROUNDS):
        added = False
        for rows, taken in zip(pool, chosen, strict=True):
            slack = np.where(taken, np.inf, rows.at(z))
            worst = np.argsort(slack)[: 20 + 3 * len(rows.columns)]
            worst = worst[slack[worst] < -1e-9] if step else np.append(worst, np.arange(0, len(taken), 50))
            taken[worst] = True
            added |= bool(len(worst))
        if step and not added:
            break
        active = (
            Affine(r.columns, r.matrix[taken], r.offset[taken]) for r, taken in zip(pool, chosen, strict=True)
        )
        solution = Solver(Program(len(z), (), tuple(active)), None, deadline).minimise(over_z)
        if solution.status != "optimal":
            break
        z = solution.unknowns
        yield subspace.values(z)
