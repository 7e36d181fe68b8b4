"""What each answer claims, in words, and its verdict on the data."""

from fractions import Fraction

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.certify.verdict import ClauseVerdict
from sosdsl.language.hints import counted
from sosdsl.switched.exact import Refutation, flaw, unexplained, within_bound
from sosdsl.switched.problem import Problem, Tolerance

_NORM_NAMES = {"linf": "L∞", "l1": "L1", "l2": "L2"}


def count_modes(modes: int | None) -> str:
    return "any number of modes" if modes is None else counted(modes, "mode")


def demand(tolerance: Tolerance, less: Fraction = Fraction(0)) -> str:
    eps, bound = tolerance.eps - less, tolerance.bound - less
    allowed = f"{_number(eps)}·‖x‖ + " * bool(eps) + _number(tolerance.tau)
    return f"‖x' − Ax‖ ≤ {allowed} in {_NORM_NAMES[tolerance.norm]}, with entries within ±{_number(bound)}"


def matrices_verdict(matrices: Floats, tolerance: Tolerance, problem: Problem | None) -> ClauseVerdict:
    label = f"every step has a mode with {demand(tolerance)}"
    if not within_bound(matrices, tolerance):
        return ClauseVerdict(label, "unproven", np.inf, "an entry is beyond the bound")
    if problem is None:
        detail = "the fit file does not hold the data; give them with --data, or to `fit.verify`"
        return ClauseVerdict(label, "unproven", np.inf, detail)
    errors = problem.errors(matrices)
    failed = unexplained(problem, matrices, errors)
    if len(failed):
        over = float((errors.min(axis=0) - problem.allowed)[failed].max())
        detail = f"no mode explains {len(failed):,} of {problem.count:,} steps; the first is step {failed[0]}"
        return ClauseVerdict(label, "unproven", max(over, 0.0), detail)
    return ClauseVerdict(label, "exact", detail=f"{problem.count:,} steps")


def refuted(refutation: Refutation) -> str:
    tolerance = refutation.problem.tolerance
    return f"{count_modes(refutation.modes)} cannot explain the steps with {demand(tolerance, tolerance.gap)}"


def extent(refutation: Refutation) -> str:
    if refutation.problem.count == 1:
        return f"no matrix explains step {refutation.places[0]}"
    leaves = refutation.leaves
    return f"{refutation.problem.count} steps contradict it, in {counted(leaves, 'case')}"


def refutation_verdict(refutation: Refutation, problem: Problem | None) -> ClauseVerdict:
    fault = flaw(refutation)
    if fault is None and problem is not None and not _among(refutation, problem):
        fault = "its steps are not those of the data"
    if fault is not None:
        return ClauseVerdict(refuted(refutation), "unproven", np.inf, fault)
    unmatched = "; these are the steps as stored, since the file holds no other data" * (problem is None)
    return ClauseVerdict(refuted(refutation), "exact", detail=extent(refutation) + unmatched)


def _among(refutation: Refutation, problem: Problem) -> bool:
    places, used = refutation.places, refutation.problem
    if places.min() < 0 or places.max() >= problem.count:
        return False
    there = problem.take(places)
    return np.array_equal(there.x, used.x) and np.array_equal(there.y, used.y)


def _number(value: Fraction) -> str:
    decimal = f"{float(value):.15g}"
    return decimal if Fraction(decimal) == value else f"({value})"
