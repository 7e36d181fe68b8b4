"""All the clauses of a model, compiled once, under which any number of objectives can be minimised."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
from flint import fmpq

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.certify.proof import Proof
from sosdsl.clauses.lower import lower
from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.solve.program import Affine, Objective
from sosdsl.sos.compiled import Candidate, Compiled
from sosdsl.sos.conflict import refute
from sosdsl.sos.degree import points_needed
from sosdsl.sos.faces import reduce_faces
from sosdsl.sos.presolve import Presolved, Presolver, nominal_poly
from sosdsl.sos.rounding import Rounded, round_candidate
from sosdsl.sos.samples import lower_bound, sampled_rows
from sosdsl.sos.subspace import Subspace

_MOST_RAISED = 4
# The work of a Newton step is Σ points³. A higher degree is tried up to this much: to lower the misfit,
# and to find any certificate at all.
_WORK_FOR_MISFIT = 5e6
_WORK_FOR_PROOF = 1e9
_CLOSED_GAP = 0.01  # of the misfit
_PRICE_OF_EXACTNESS = 1e-3  # the share of the misfit that an exact proof may cost
_NEGLIGIBLE_MISFIT = 1e-5  # of the misfit of all zeros
_MARGINS = (1e-8, 1e-6)
_SLACK_EIGENVALUE = 1e-5
_SAMPLES = 300


class Constraints:
    """`sizes` holds the typical magnitude of each unknown; those in `zeros` are held at 0."""

    def __init__(
        self,
        layout: Layout,
        sizes: Floats,
        solver: str | None,
        deadline: Deadline,
        zeros: Sequence[int] = (),
        without: Collection[int] = (),
    ) -> None:
        self._layout, self._solver, self._deadline, self._zeros = layout, solver, deadline, zeros
        self._conditions = {i: c for i, c in enumerate(lower(layout).conditions) if c.claim not in without}
        self._inequalities = {i: c for i, c in self._conditions.items() if c.sign == "nonnegative"}
        self._presolver = Presolver(layout, self._inequalities, deadline)
        self._compiled: dict[int, Compiled | None] = {}
        self._reduced: set[int] = set()
        self._raised = 0
        self._is_unrefuted = False
        self._subspace = self._equalities(sizes) or self._give_up("the equalities have no common solution")

    def _equalities(self, sizes: Floats) -> Subspace | None:
        subspace = Subspace(sizes).restricted({int(j): fmpq(1)} for j in self._zeros)
        equalities = [condition for condition in self._conditions.values() if condition.sign == "zero"]
        for approximate in (False, True):
            chosen = [c for c in equalities if (c.space.free < len(c.space.box)) == approximate]
            forms = (form for condition in chosen for form in nominal_poly(condition).values())
            subspace = subspace and subspace.restricted(forms, approximate)
        return subspace

    @cached_property
    def _span(self) -> Affine:
        return self._subspace.entries(np.arange(self._layout.count))

    @property
    def origin(self) -> Floats:
        """The equalities leave c = origin + basis @ z."""
        return self._span.offset

    @property
    def basis(self) -> Floats:
        return self._span.matrix

    @property
    def has_inequalities(self) -> bool:
        return bool(self._inequalities)

    def sampled(self, count: int = _SAMPLES) -> tuple[Affine, ...]:
        """The inequalities at points of their sets, as rows over c that are >= 0 where the equalities hold."""
        free, sizes = self._subspace.free, self._subspace.sizes
        rows = sampled_rows(self._layout, self._inequalities.values(), self._subspace, count)
        return tuple(Affine(free[r.columns], r.matrix / sizes[free[r.columns]], r.offset) for r in rows)

    def minimise(self, objective: Objective) -> Floats:
        """A step on the way to a fit. Only `certify` proves anything."""
        return self._feasible(objective).values

    def without(self, clauses: Collection[int]) -> "Constraints":
        return Constraints(
            self._layout, self._subspace.sizes, self._solver, self._deadline, self._zeros, clauses
        )

    def relaxed(self, clauses: Collection[int], objective: Objective) -> Floats:
        return self.without(clauses).minimise(objective)

    def certify(self, objective: Objective) -> Proof:
        """The optimum in exact numbers, with certificates that the checker has accepted."""
        candidate, notes = self._close_gap(objective, self._feasible(objective))
        while True:
            best = self._most_exact(objective, candidate)
            if best and best.proof.verification.ok:
                if best.missed and not self._layout.count:
                    self._refute()
                return replace(best.proof, notes=notes)
            higher = self._higher(objective, candidate.compiled.presolved, _WORK_FOR_PROOF)
            if higher is None:
                break
            candidate = higher
        if best is None:
            self._give_up("the solver stalled before it reached the optimum")
        unproven = [
            clause.label for clause in best.proof.verification.clauses if clause.verdict == "unproven"
        ]
        self._give_up(f"no certificate was found for {'; '.join(unproven)}")

    def _compile(self, presolved: Presolved) -> Compiled:
        return Compiled(presolved, self._solver, self._deadline)

    def _solve(self, objective: Objective, raised: int) -> Candidate | None:
        """None if there seems to be no certificate of this degree."""
        if raised not in self._compiled:
            presolved = self._presolver.run(self._subspace, raised, {})
            self._compiled[raised] = presolved and self._compile(presolved)
        if (compiled := self._compiled[raised]) is None:
            return None
        candidate = compiled.solve(objective)
        if candidate.status != "optimal":
            for smaller in self._smaller(candidate):
                if smaller is None:
                    self._compiled[raised] = None
                    return None
                if (again := smaller.solve(objective)).status != "infeasible":
                    candidate, self._compiled[raised] = again, smaller
        return None if candidate.status == "infeasible" else candidate

    def _smaller(self, candidate: Candidate) -> Iterator[Compiled | None]:
        """Facial reduction does not depend on the objective, so it is done once for each degree."""
        raised = candidate.compiled.presolved.raised
        if raised not in self._reduced:
            self._reduced.add(raised)
            reach = 10 * np.nan_to_num(abs(candidate.z)).max(initial=1).clip(max=1e5)
            yield from reduce_faces(candidate.compiled, self._presolver, reach, self._compile)

    def _feasible(self, objective: Objective) -> Candidate:
        while (candidate := self._solve(objective, self._raised)) is None:
            self._refute()
            if not self._can_raise(self._raised + 1, _WORK_FOR_PROOF):
                self._give_up("no certificate was found")
            self._raised += 1
        return candidate

    def _can_raise(self, raised: int, work: float) -> bool:
        if raised > _MOST_RAISED or self._layout.model.certificate_degree is not None:
            return False
        items = self._presolver.inequalities(self._subspace)
        points = [
            points_needed(item.condition.space, self._presolver.degree_of(item, raised)) for item in items
        ]
        return not all(item.is_complete for item in items) and sum(count**3 for count in points) <= work

    def _higher(self, objective: Objective, presolved: Presolved, work: float) -> Candidate | None:
        """The optimum at the next degree that has one."""
        raised = presolved.raised + 1
        while self._can_raise(raised, work):
            if candidate := self._solve(objective, raised):
                return candidate
            raised += 1
        return None

    def _close_gap(self, objective: Objective, candidate: Candidate) -> tuple[Candidate, tuple[str, ...]]:
        """Raises the certificates' degree until the misfit meets that of the clauses at sample points."""
        if self._layout.model.certificate_degree is not None or not _may_be_held_back(candidate):
            return candidate, ()
        misfit, floor = _misfit(objective, candidate.values), self._negligible(objective)
        target = max(misfit - floor, 0) / (1 + _CLOSED_GAP)
        affordable = self._can_raise(candidate.compiled.presolved.raised + 1, _WORK_FOR_MISFIT)
        power = 2 if objective.squares else 1
        conditions = self._inequalities.values() if affordable else ()
        bound = lower_bound(
            self._layout,
            conditions,
            self._subspace,
            objective,
            candidate.values,
            target**power,
            self._deadline,
        ) ** (1 / power)
        latest: Candidate | None = candidate
        while latest and misfit > bound * (1 + _CLOSED_GAP) + floor:
            latest = self._higher(objective, latest.compiled.presolved, _WORK_FOR_MISFIT)
            if (
                latest
                and latest.status == "optimal"
                and _misfit(objective, latest.values) < misfit * (1 - 1e-3)
            ):
                candidate, misfit = latest, _misfit(objective, latest.values)
        if latest:
            return candidate, ()
        degree = max(cone.degree for cone in candidate.compiled.presolved.cones.values())
        return candidate, (
            f"Certificates are of degree up to {degree}. `certificate degree {degree + 2}` is slower, and "
            f"could lower the misfit by at most {1 - bound / misfit:.0%}.",
        )

    def _negligible(self, objective: Objective) -> float:
        return _NEGLIGIBLE_MISFIT * _misfit(objective, np.zeros(self._layout.count))

    def _most_exact(self, objective: Objective, candidate: Candidate) -> Rounded | None:
        """Rounds the candidate. While that is not exact, it removes implied equalities, then steps inside."""
        allowed = _misfit(objective, candidate.values) * (1 + _PRICE_OF_EXACTNESS) + self._negligible(
            objective
        )
        best = None
        for attempt in self._attempts(objective, candidate, allowed):
            if attempt.status == "optimal":
                rounded = round_candidate(self._layout, attempt, self._deadline)
                best = rounded if best is None or rounded.rank < best.rank else best
                if not best.missed:
                    break
        return best

    def _attempts(self, objective: Objective, candidate: Candidate, allowed: float) -> Iterator[Candidate]:
        def is_near(attempt: Candidate) -> bool:
            return attempt.status == "optimal" and _misfit(objective, attempt.values) <= allowed

        yield candidate
        compiled = candidate.compiled
        for smaller in self._smaller(candidate):
            if smaller is None or not is_near(attempt := smaller.solve(objective)):
                break
            compiled = self._compiled[smaller.presolved.raised] = smaller
            yield attempt
        yield from filter(is_near, (compiled.solve(objective, margin) for margin in _MARGINS))

    def _refute(self) -> None:
        if not self._is_unrefuted:
            refute(self._layout, list(self._conditions.values()), self._deadline)
            self._is_unrefuted = True

    def _give_up(self, reason: str) -> NoReturn:
        self._refute()
        raise Undecided(
            f"{reason}, and no conflict between the clauses could be proven.\nTry a higher `certificate degree`, "
            "bounds on every state, another `degree`, or `within 1e-6` after a clause that is only just true."
        )


def _misfit(objective: Objective, coefficients: Floats) -> float:
    value = objective.at(coefficients)
    return value**0.5 if objective.squares else value


def _may_be_held_back(candidate: Candidate) -> bool:
    """Whether the optimum presses on a cone that a higher degree could widen."""
    return any(
        np.linalg.svd(factors, compute_uv=False).min() ** 2 < _SLACK_EIGENVALUE
        for item in candidate.compiled.shares
        if not item.is_complete
        for factors in candidate.factors_of(item)
    )
