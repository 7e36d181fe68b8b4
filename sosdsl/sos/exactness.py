"""An exact proof from an optimum: round it; failing that, remove implied equalities; then step inside."""

from collections.abc import Iterator

from sosdsl.solve.program import Objective
from sosdsl.sos.compiled import Candidate
from sosdsl.sos.ladder import Ladder, misfit_of
from sosdsl.sos.rounding import Rounded, round_candidate

# The share of the misfit that exactness may cost. With no strict interior, a solver's residual of 1e-9 can
# buy it a misfit this much too good.
_PRICE = 5e-3
_MARGINS = (1e-8, 1e-6)


def most_exact(ladder: Ladder, objective: Objective, candidate: Candidate) -> Rounded | None:
    """None if the solver never reached an optimum."""
    allowed = misfit_of(objective, candidate.values) * (1 + _PRICE) + ladder.negligible(objective)
    best = None
    for attempt in _attempts(ladder, objective, candidate):
        if attempt.status == "optimal" and misfit_of(objective, attempt.values) <= allowed:
            rounded = round_candidate(ladder.layout, attempt, ladder.deadline)
            best = rounded if best is None or rounded.rank < best.rank else best
            if not best.missed:
                ladder.keep(attempt.compiled)
                break
    return best


def _attempts(ladder: Ladder, objective: Objective, candidate: Candidate) -> Iterator[Candidate]:
    yield candidate
    compiled = candidate.compiled
    for smaller in filter(None, ladder.smaller(candidate)):
        attempt = smaller.solve(objective)
        compiled = compiled if attempt.status == "infeasible" else smaller
        yield attempt
    for margin in _MARGINS:
        yield compiled.solve(objective, margin)
