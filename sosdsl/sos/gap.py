"""Choosing the certificates' degree. Too low a degree shrinks the class of models without any sign of it."""

import numpy as np

from sosdsl.clauses.lower import lower
from sosdsl.solve.program import Objective
from sosdsl.sos.compiled import Candidate
from sosdsl.sos.ladder import Ladder, misfit_of
from sosdsl.sos.samples import relaxations

_WORK = 5e6  # Σ points³ up to which a higher degree is tried for the sake of the misfit
_CLOSED_GAP = 0.01  # of the misfit
_WORTHWHILE_GAIN = 1e-3
_MOST_FRUITLESS = 2  # from odd to even, one more degree often gains nothing where two do
_SLACK_EIGENVALUE = 1e-5


def close_gap(
    ladder: Ladder, objective: Objective, candidate: Candidate
) -> tuple[Candidate, tuple[str, ...]]:
    """Raises the degree until the misfit meets that of the clauses at sample points, or says so."""
    if ladder.layout.model.certificate_degree is not None or not _may_be_held_back(candidate):
        return candidate, ()
    misfit, floor, bound = misfit_of(objective, candidate.values), ladder.negligible(objective), 0.0

    def is_closed() -> bool:
        return misfit <= bound * (1 + _CLOSED_GAP) + floor

    lifted = [item.condition for item in candidate.compiled.shares if item.condition.is_lifted]
    affordable = lifted or any(ladder.rungs_above(candidate.rung, _WORK))
    sampled = (ladder.layout, ladder.inequalities.values(), ladder.subspace)
    for relaxed in relaxations(*sampled, objective, candidate.values, ladder.deadline) if affordable else ():
        bound = misfit_of(objective, relaxed)
        if is_closed():
            return candidate, ()
    fruitless = 0
    for higher in ladder.above(objective, candidate.rung, _WORK):
        fruitless += 1
        if higher.status == "optimal" and misfit_of(objective, higher.values) < misfit * (
            1 - _WORTHWHILE_GAIN
        ):
            candidate, misfit, fruitless = higher, misfit_of(objective, higher.values), 0
        if is_closed():
            return candidate, ()
        if fruitless == _MOST_FRUITLESS:
            break
    gain = f", by at most {1 - bound / misfit:.0%}" if bound > misfit / 2 else ""
    if lifted:
        labels = dict.fromkeys(
            f"`{lower(ladder.layout).claims[condition.claim].label}`" for condition in lifted
        )
        return candidate, (
            f"The proof of {' and '.join(labels)} bounds each non-polynomial term by polynomials, "
            "which asks more than the clause does. "
            f"The same clause on several smaller sets might lower the misfit{gain}.",
        )
    degree = max(cone.degree for cone in candidate.compiled.presolved.cones.values())
    return candidate, (
        f"The certificates are of degree up to {degree}, which may leave out models that obey the clauses. "
        f"`certificate degree {degree + 2}` takes longer and might lower the misfit{gain}.",
    )


def _may_be_held_back(candidate: Candidate) -> bool:
    """Whether the optimum presses on a cone that a higher degree could widen."""
    return any(
        np.linalg.svd(factors, compute_uv=False).min() ** 2 < _SLACK_EIGENVALUE
        for item in candidate.compiled.shares
        if item.condition.is_lifted or not item.is_complete
        for factors in candidate.factors_of(item)
    )
