"""The inequalities at each certificate degree, compiled when first needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.clauses.conditions import Condition
from sosdsl.clauses.tightening import tightened
from sosdsl.deadline import Deadline
from sosdsl.solve.program import Objective
from sosdsl.sos.compiled import Candidate, Compiled
from sosdsl.sos.degree import points_needed
from sosdsl.sos.faces import reduce_faces
from sosdsl.sos.presolve import Presolved, Presolver
from sosdsl.sos.subspace import Subspace

_MOST_RAISED = 4
_NEGLIGIBLE_MISFIT = 1e-5  # of the misfit of all zeros


def misfit_of(objective: Objective, coefficients: Floats) -> float:
    """The objective in the units of a residual."""
    value = objective.at(coefficients)
    return value**0.5 if objective.squares else value


class Ladder:
    """Rung k has certificates k degrees above the least."""

    def __init__(
        self,
        layout: Layout,
        inequalities: dict[int, Condition],
        subspace: Subspace,
        solver: str | None,
        deadline: Deadline,
    ) -> None:
        self.layout, self.inequalities, self.subspace, self.deadline = (
            layout,
            inequalities,
            subspace,
            deadline,
        )
        self._solver = solver
        self._presolver = Presolver(layout, inequalities, deadline)
        self._rungs: dict[int, Compiled | None] = {}
        self._reduced: set[int] = set()

    def refuse_if_too_large(self) -> None:
        self._presolver.degrees(self.subspace, 0)

    @cached_property
    def tighter(self) -> Ladder | None:
        """With close bounds on the lifted functions, which take a far higher degree."""
        tight = {
            index: found for index, c in self.inequalities.items() if c.is_lifted and (found := tightened(c))
        }
        inequalities = self.inequalities | tight
        return (
            Ladder(self.layout, inequalities, self.subspace, self._solver, self.deadline) if tight else None
        )

    def negligible(self, objective: Objective) -> float:
        """A misfit too small to tell from zero."""
        return _NEGLIGIBLE_MISFIT * misfit_of(objective, np.zeros(self.layout.count))

    def solve(self, objective: Objective, rung: int) -> Candidate | None:
        """None if there seems to be no certificate of this degree."""
        if rung not in self._rungs:
            presolved = self._presolver.run(self.subspace, rung, {})
            self._rungs[rung] = self._compile(presolved) if presolved else None
        if (compiled := self._rungs[rung]) is None:
            return None
        candidate = compiled.solve(objective)
        if candidate.status != "optimal":
            for smaller in self.smaller(candidate):
                if smaller is None:
                    self._rungs[rung] = None
                    return None
                if (again := smaller.solve(objective)).status != "infeasible":
                    candidate, self._rungs[rung] = again, smaller
        return None if candidate.status == "infeasible" else candidate

    def smaller(self, candidate: Candidate) -> Iterator[Compiled | None]:
        """Facial reduction does not depend on the objective, so it is done once for each rung."""
        if candidate.rung not in self._reduced:
            self._reduced.add(candidate.rung)
            reach = min(10 * np.nan_to_num(abs(candidate.z)).max(initial=1), 1e5)
            yield from reduce_faces(candidate.compiled, self._presolver, reach, self._compile)

    def keep(self, compiled: Compiled) -> None:
        self._rungs[compiled.presolved.raised] = compiled

    def above(self, objective: Objective, rung: int, work: float) -> Iterator[Optimum]:
        """The optimum on each higher rung that has one, and is within this much work."""
        for higher in self.rungs_above(rung, work):
            if candidate := self.solve(objective, higher):
                yield Optimum(self, candidate)

    def tightening(self, objective: Objective, work: float) -> Iterator[Optimum]:
        """The same, on all rungs of the tighter ladder."""
        if self.tighter:
            yield from self.tighter.above(objective, -1, work)

    def rungs_above(self, rung: int, work: float) -> Iterator[int]:
        """The work of a Newton step is Σ points³. Rungs that change no degree are passed over."""
        items = self._presolver.inequalities(self.subspace)

        def sizes(raised: int) -> list[int]:
            return [
                points_needed(item.condition.space, self._presolver.degree_of(item, raised)) for item in items
            ]

        for higher in range(rung + 1, _MOST_RAISED + 1):
            if sum(points**3 for points in sizes(higher)) > work:
                return
            if not higher or sizes(higher) != sizes(higher - 1):
                yield higher

    def _compile(self, presolved: Presolved) -> Compiled:
        return Compiled(presolved, self._solver, self.deadline)


@dataclass(frozen=True)
class Optimum:
    ladder: Ladder
    candidate: Candidate
