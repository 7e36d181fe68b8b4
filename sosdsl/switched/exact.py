"""Checks of both answers in integers, with no solver.

A measurement or a matrix entry stands for its shortest decimal: 0.1 is exactly one tenth, as it was typed.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from sosdsl.arrays import Floats, Indices
from sosdsl.switched.problem import Norm, Problem, Tolerance

type Integers = NDArray[np.object_]

_DUAL: dict[Norm, Norm] = {"linf": "l1", "l1": "linf", "l2": "l2"}
_LEAVES_AT_ONCE = 2048
_ROOT_BITS = 64  # extra bits, so that rounding a square root up costs nothing that matters


@dataclass(frozen=True)
class Refutation:
    """A tree that tries each mode for a step, and ends wherever one mode's steps contradict each other.

    `nodes` lists it depth first, as rows (mode, step, count). `mode` takes the parent's step. A branch has
    `count` children. A leaf has `step` = −1 − r and the next `count` of `terms` and `weights`: steps of one
    mode, and their multipliers for the rows of its matrix from r on.
    """

    problem: Problem  # only the steps that the tree uses
    places: Indices  # where those stand among all steps
    modes: int | None  # None: any number of them
    nodes: Indices
    terms: Indices
    weights: Floats  # (terms, rows)

    @property
    def leaves(self) -> int:
        return int((self.nodes[:, 1] < 0).sum())


def flaw(refutation: Refutation) -> str | None:
    """Why this is no proof; None if it is one."""
    tolerance = refutation.problem.tolerance
    if tolerance.gap > min(tolerance.eps, tolerance.bound):
        return "the gap is more than eps or bound"
    return _flaw_in_tree(refutation) or _flaw_in_leaves(refutation)


def _flaw_in_tree(refutation: Refutation) -> str | None:
    """Every way to give the steps modes must reach a leaf, up to a renaming of the modes."""
    terms = refutation.terms.tolist()
    limit = math.inf if refutation.modes is None else refutation.modes
    mode_of: dict[int, int] = {}
    path: list[tuple[int, int, int, set[int]]] = []  # step, children, modes in use above, modes tried
    read = 0
    for place, (mode, step, count) in enumerate(refutation.nodes.tolist()):
        in_use = 0
        if path:
            parent, children, in_use, tried = path[-1]
            if not 0 <= mode < children or mode in tried:
                return f"node {place} does not try a new mode for its parent's step"
            tried.add(mode)
            mode_of[parent], in_use = mode, max(in_use, mode + 1)
        elif place:
            return f"node {place} lies past the end of the tree"
        if step >= 0:
            if step in mode_of or step >= refutation.problem.count:
                return f"node {place} branches on a step that is missing or already has a mode"
            if count < min(limit, in_use + 1):
                return f"node {place} leaves out a mode"
            path.append((step, count, in_use, set()))
            continue
        owners = {mode_of.get(term) for term in terms[read : read + max(count, 0)]}
        read += count
        if len(owners) != 1 or None in owners:
            return f"the leaf at node {place} does not use steps of one mode"
        while path and len(path[-1][3]) == path[-1][1]:
            del mode_of[path.pop()[0]]
    if path or not read or not read == len(terms) == len(refutation.weights):
        return "the tree is not whole"
    return None


def _flaw_in_leaves(refutation: Refutation) -> str | None:
    """If A explains the steps, Σwᵢᵀyᵢ ≤ Σ‖wᵢ‖*·(tau + ε₁‖xᵢ‖) + γ₁·‖Σwᵢxᵢᵀ‖₁; each leaf must break that."""
    problem, tolerance = refutation.problem, refutation.problem.tolerance
    leaves = refutation.nodes[refutation.nodes[:, 1] < 0]
    first_rows, counts, rows = -1 - leaves[:, 1], leaves[:, 2], refutation.weights.shape[1]
    if not np.isfinite(refutation.weights).all() or not 0 < rows <= len(problem.y) - first_rows.max():
        return "the multipliers do not match the matrices' rows"
    x, y, unit = _steps_as_integers(problem)
    eps, bound = tolerance.eps - tolerance.gap, tolerance.bound - tolerance.gap
    common = math.lcm(tolerance.tau.denominator, eps.denominator, bound.denominator)
    allowed = int(tolerance.tau * common) * unit + int(eps * common) * _lengths_up(x, tolerance.norm)
    edges = np.concatenate([[0], np.cumsum(counts)])
    for start in range(0, len(leaves), _LEAVES_AT_ONCE):
        some = slice(start, start + _LEAVES_AT_ONCE)
        starts = edges[:-1][some]
        span = slice(starts[0], edges[1:][some][-1])
        starts = starts - starts[0]
        steps, w = refutation.terms[span], _binary_integers(refutation.weights[span])
        picked = np.repeat(first_rows[some], counts[some])[:, None] + np.arange(rows)
        gain = (w * y[steps[:, None], picked]).sum(axis=1) * common
        gain -= _lengths_up(w, _DUAL[tolerance.norm]) * allowed[steps]
        rest = np.abs(np.add.reduceat(w[:, :, None] * x[steps][:, None, :], starts)).sum(axis=(1, 2))
        broken = np.add.reduceat(gain, starts) > int(bound * common) * rest
        if not broken.all():
            return f"the multipliers of leaf {start + int(np.argmin(broken))} show no contradiction"
    return None


def unexplained(problem: Problem, matrices: Floats, errors: Floats) -> Indices:
    """The steps that no mode explains, given `problem.errors(matrices)`.

    Floats decide each step that is further from its limit than they can be wrong; integers decide the rest.
    """
    entries = matrices[0].size
    reach = entries * np.abs(matrices).max() * problem.sizes + problem.allowed  # bounds |A||x| in any norm
    doubt = 4 * (entries + 4) * np.finfo(float).eps * reach + 1e-149
    least = errors.min(axis=0)
    close = np.flatnonzero(~(least < problem.allowed - doubt))
    failed = least[close] > (problem.allowed + doubt)[close]
    if not failed.all():
        failed[~failed] = ~_explained(problem.take(close[~failed]), matrices)
    return close[failed]


def within_bound(matrices: Floats, tolerance: Tolerance) -> bool:
    largest, unit = _decimal_integers(np.abs(matrices).max(keepdims=True))
    return bool(largest.item() <= tolerance.bound * unit)


def _explained(problem: Problem, matrices: Floats) -> NDArray[np.bool_]:
    tolerance = problem.tolerance
    x, y, unit = _steps_as_integers(problem)
    entries, entry_unit = _decimal_integers(matrices)
    common = math.lcm(tolerance.tau.denominator, tolerance.eps.denominator)
    tau, scaled_x = (
        int(tolerance.tau * common) * unit * entry_unit,
        x * int(tolerance.eps * common) * entry_unit,
    )
    explained = np.zeros(problem.count, bool)
    for matrix in entries:
        residuals = (y * entry_unit - x @ matrix.T) * common
        if tolerance.norm == "l2":  # √r ≤ tau + √s, squared twice
            size = (scaled_x**2).sum(axis=1)
            over = (residuals**2).sum(axis=1) - size - tau**2
            explained |= (over <= 0) | (over**2 <= 4 * tau**2 * size)
        else:
            explained |= _lengths_up(residuals, tolerance.norm) <= tau + _lengths_up(scaled_x, tolerance.norm)
    return explained


def _steps_as_integers(problem: Problem) -> tuple[Integers, Integers, int]:
    both, unit = _decimal_integers(np.concatenate([problem.x, problem.y]).T)
    if problem.tolerance.norm == "l2":
        both, unit = both << _ROOT_BITS, unit << _ROOT_BITS
    return both[:, : len(problem.x)], both[:, len(problem.x) :], unit


def _decimal_integers(values: Floats) -> tuple[Integers, int]:
    """Numerators, and their common denominator."""
    ratios = [Decimal(repr(value)).as_integer_ratio() for value in values.ravel().tolist()]
    unit = math.lcm(*{below for _, below in ratios})
    numerators = np.array([above * (unit // below) for above, below in ratios], dtype=object)
    return numerators.reshape(values.shape), unit


def _binary_integers(values: Floats) -> Integers:
    """The values times one power of two."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas, 53).astype(np.int64).astype(object) << (exponents - exponents.min()).astype(
        object
    )


def _lengths_up(vectors: Integers, norm: Norm) -> Integers:
    """The norms of the rows, with square roots rounded up."""
    if norm == "l2":
        squares = (vectors * vectors).sum(axis=1)
        return np.array([math.isqrt(square - 1) + 1 if square else 0 for square in squares], dtype=object)
    return np.abs(vectors).max(axis=1) if norm == "linf" else np.abs(vectors).sum(axis=1)
