"""Choosing the certificates' degree. Too low a degree shrinks the class of models without any sign of it."""

import numpy as np

from sosdsl.clauses.lower import lower
from sosdsl.solve.guess import free_fit
from sosdsl.solve.program import Objective
from sosdsl.sos.compiled import Candidate, pull_back
from sosdsl.sos.ladder import Ladder, Optimum, misfit_of
from sosdsl.sos.samples import relaxations

_WORK = 5e6  # Σ points³ up to which a higher degree is tried for the sake of the misfit
_URGENT_WORK = 3e8  # the same where far more is at stake: with lifted terms, or a misfit that is suspect
_SUSPECT = 1.5  # times the misfit without certificates
_CLOSED_GAP = 0.01  # of the misfit
_WORTHWHILE_GAIN = 1e-3
_MOST_FRUITLESS = 2  # from odd to even, one more degree often gains nothing where two do
_SLACK_EIGENVALUE = 1e-5


def close_gap(best: Optimum, objective: Objective) -> tuple[Optimum, tuple[str, ...]]:
    """Raises the degree until the misfit meets that of the clauses at sample points, or says so."""
    ladder, candidate = best.ladder, best.candidate
    lifted = [item.condition for item in candidate.compiled.shares if item.condition.is_lifted]
    is_fixed = ladder.layout.model.certificate_degree is not None
    if (is_fixed and not lifted) or not _may_be_held_back(candidate):
        return best, ()
    misfit, floor, bound = misfit_of(objective, candidate.values), ladder.negligible(objective), 0.0

    def is_closed() -> bool:
        return misfit <= bound * (1 + _CLOSED_GAP) + floor

    affordable = lifted or any(ladder.rungs_above(candidate.rung, _WORK))
    if not affordable and any(ladder.rungs_above(candidate.rung, _URGENT_WORK)):
        affordable = misfit > _SUSPECT * _free_misfit(ladder, objective) + floor
    sampled = (ladder.layout, ladder.inequalities.values(), ladder.subspace)
    for relaxed in relaxations(*sampled, objective, candidate.values, ladder.deadline) if affordable else ():
        bound = misfit_of(objective, relaxed)
        if is_closed():
            return best, ()
    work = _URGENT_WORK if misfit > _SUSPECT * bound > 0 and not lifted else _WORK
    for climb in ladder.above(objective, candidate.rung, work), ladder.tightening(objective, _URGENT_WORK):
        fruitless = 0
        for higher in climb:
            fruitless += 1
            found = misfit_of(objective, higher.candidate.values)
            if higher.candidate.status == "optimal" and found < misfit * (1 - _WORTHWHILE_GAIN):
                best, misfit, fruitless = higher, found, 0
            if is_closed():
                return best, ()
            if fruitless == _MOST_FRUITLESS:
                break
    gain = f", by at most {1 - bound / misfit:.0%}" if bound > misfit / 2 else ""
    if lifted:
        labels = dict.fromkeys(
            f"`{lower(ladder.layout).claims[condition.claim].label}`" for condition in lifted
        )
        return best, (
            f"The proof of {' and '.join(labels)} bounds each non-polynomial term by polynomials, "
            "which asks more than the clause does. "
            f"The same clause on several smaller sets might lower the misfit{gain}.",
        )
    degree = max(cone.degree for cone in best.candidate.compiled.presolved.cones.values())
    return best, (
        f"The certificates are of degree up to {degree}, which may leave out models that obey the clauses. "
        f"`certificate degree {degree + 2}` takes longer and might lower the misfit{gain}.",
    )


def _free_misfit(ladder: Ladder, objective: Objective) -> float:
    over_z = pull_back(objective, ladder.subspace)
    z = free_fit(over_z.squares + over_z.absolute + over_z.largest, len(ladder.subspace.free))
    return misfit_of(over_z, np.nan_to_num(z))


def _may_be_held_back(candidate: Candidate) -> bool:
    """Whether the optimum presses on a cone that a higher degree could widen."""
    return any(
        np.linalg.svd(factors, compute_uv=False).min() ** 2 < _SLACK_EIGENVALUE
        for item in candidate.compiled.shares
        if item.condition.is_lifted or not item.is_complete
        for factors in candidate.factors_of(item)
    )
