"""All the clauses of a model, compiled once, under which any number of objectives can be minimised."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NoReturn

import numpy as np
from flint import fmpq

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.certify.checker import check
from sosdsl.certify.proof import Proof
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.lower import lower
from sosdsl.deadline import Deadline
from sosdsl.errors import Undecided
from sosdsl.solve.program import Affine, Objective
from sosdsl.sos.compiled import Candidate
from sosdsl.sos.conflict import refute
from sosdsl.sos.exactness import most_exact
from sosdsl.sos.gap import close_gap
from sosdsl.sos.ladder import Ladder, Optimum
from sosdsl.sos.presolve import nominal_poly
from sosdsl.sos.samples import relaxations, sampled_rows
from sosdsl.sos.subspace import Subspace

_WORK_FOR_PROOF = 1e9  # Σ points³ up to which a higher degree is tried, to find any certificate at all
_SAMPLES = 300
_MOST_EVIDENT_TERMS = 2000


def _is_evident(layout: Layout, condition: Condition) -> bool:
    """Whether it has no unknowns, and the checker needs no certificate for it."""
    is_quick = condition.is_known and len(condition.poly) <= _MOST_EVIDENT_TERMS
    return is_quick and not check(layout, condition, (), ()).delta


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
        self._inequalities = {
            i: c
            for i, c in self._conditions.items()
            if c.sign == "nonnegative" and not _is_evident(layout, c)
        }
        self._rung = 0
        self._is_unrefuted = False
        self._subspace = self._equalities(sizes) or self._give_up("the equalities have no common solution")
        self._ladder = Ladder(layout, self._inequalities, self._subspace, solver, deadline)
        if all(poly.highest is not None for poly in layout.model.polys):
            self._ladder.refuse_if_too_large()  # before any learning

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
    def dimension(self) -> int:
        return len(self._subspace.free)

    def sampled(self, count: int = _SAMPLES) -> tuple[Affine, ...]:
        """The inequalities at points of their sets, as rows over c that are >= 0 given the equalities."""
        free, sizes = self._subspace.free, self._subspace.sizes
        rows = sampled_rows(self._layout, self._inequalities.values(), self._subspace, count)
        return tuple(Affine(free[r.columns], r.matrix / sizes[free[r.columns]], r.offset) for r in rows)

    def minimise(self, objective: Objective) -> Floats:
        """A step on the way to a fit. Only `certify` proves anything."""
        return self._feasible(objective).values

    def relaxed(self, clauses: Collection[int], objective: Objective) -> Floats:
        """The optimum without these clauses, and with the others only at sample points.

        What it loses is due to the clauses themselves, never to the strength of their certificates.
        """
        layout, sizes = self._layout, self._subspace.sizes
        rest = Constraints(layout, sizes, self._solver, self._deadline, self._zeros, clauses)
        start, inequalities = np.zeros(layout.count), rest._inequalities.values()
        optima = list(relaxations(layout, inequalities, rest._subspace, objective, start, self._deadline))
        if not optima:
            raise Undecided("the clauses could not be met at sample points")
        return optima[-1]

    def certify(self, objective: Objective) -> Proof:
        """The optimum in exact numbers, with certificates that the checker has accepted."""
        first = self._feasible(objective)
        chosen, notes = close_gap(Optimum(self._ladder, first), objective)
        reason = "the solver stalled before it reached the optimum"
        fallbacks = [Optimum(self._ladder, first)] if chosen.candidate is not first else []
        for optimum in chain([chosen], fallbacks, self._stronger(objective)):
            if (best := most_exact(optimum.ladder, objective, optimum.candidate)) is None:
                continue
            verification = best.proof.verification
            if not verification.ok or best.missed:
                self._refute()
            if verification.ok:
                return replace(best.proof, notes=notes)
            unproven = [clause.label for clause in verification.clauses if clause.verdict == "unproven"]
            reason = f"no certificate was found for {'; '.join(unproven)}"
        self._give_up(reason)

    def _feasible(self, objective: Objective) -> Candidate:
        candidate = self._ladder.solve(objective, self._rung)
        if candidate is None:
            self._refute()
            found = next(self._stronger(objective), None) or self._give_up("no certificate was found")
            self._ladder, candidate = found.ladder, found.candidate
        self._rung = candidate.rung
        return candidate

    def _stronger(self, objective: Objective) -> Iterator[Optimum]:
        yield from self._ladder.above(objective, self._rung, _WORK_FOR_PROOF)
        yield from self._ladder.tightening(objective, _WORK_FOR_PROOF)

    def _refute(self) -> None:
        if not self._is_unrefuted:
            refute(self._layout, list(self._conditions.values()), self._deadline)
            self._is_unrefuted = True

    def _give_up(self, reason: str) -> NoReturn:
        self._refute()
        raise Undecided(
            f"{reason}, and no conflict between the clauses could be proven.\n"
            "Try a higher `certificate degree`, bounds on every state, another `degree`, "
            "or `within 1e-6` after a clause that is only just true."
        )
