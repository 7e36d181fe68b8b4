"""The entry point: a program, prepared once and solved for many objectives."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.errors import Error
from sosdsl.solve.batch import Batch
from sosdsl.solve.layout import Layout
from sosdsl.solve.parts import Part, find_groups, height, split
from sosdsl.solve.program import Objective, Program, Solution, Status
from sosdsl.solve.progress import TOLERANCE, Outcome
from sosdsl.solve.slack import held_at, slack_links
from sosdsl.solve.standard import layout_of, least_squares, recover, standardise
from sosdsl.solve.workers import cores, one_blas_thread, run_all

OWN_NAME = "sosdsl"
_LARGE_TOLERANCE = 1e-3
_LARGE_OPERATIONS = 5e6  # for one iteration on one part
_THREADED_OPERATIONS = 4e8  # for one iteration; below this, threads only wait for the GIL
_BATCH_OPERATIONS = 4e8  # above this, a batch outgrows the cache and its calls already cost little


def check_solver_name(name: str | None) -> None:
    """Raises unless `name` is None, "sosdsl" or an installed PICOS solver."""
    if name is None or name == OWN_NAME:
        return
    import picos

    installed = [OWN_NAME, *picos.available_solvers()]
    if name not in installed:
        fault = "is not installed" if name in picos.solvers.all_solvers() else "is unknown"
        raise Error(f"the solver '{name}' {fault}; choose from {', '.join(installed)}")


class Solver:
    def __init__(self, program: Program, name: str | None, deadline: Deadline) -> None:
        check_solver_name(name)
        self.program, self.name, self.deadline = program, name or OWN_NAME, deadline
        self._layouts: dict[tuple[object, ...], Layout] = {}

    def minimise(self, objective: Objective, tolerance: float | None = None) -> Solution:
        """Each independent part ends within `tolerance` of its optimum, relative to its value."""
        self.deadline.check()
        parts = self._split(objective)
        if slack := dict(link for part in parts for link in slack_links(part)):
            rest = self._minimise(self._split(objective, without=slack), tolerance)
            if rest.status == "optimal":
                links = self._minimise([held_at(*link, rest.unknowns) for link in slack.items()], tolerance)
                if links.status == "optimal":
                    pairs = zip(rest.factors, links.factors, strict=True)
                    return replace(rest, factors=tuple(own or linking for own, linking in pairs))
        return self._minimise(parts, tolerance)

    def _split(self, objective: Objective, without: Collection[int] = ()) -> list[Part]:
        parts = split(self.program, objective, without)
        for part in parts if self.name == OWN_NAME else ():
            find_groups(part)
        return parts

    def _minimise(self, parts: list[Part], tolerance: float | None) -> Solution:
        unknowns = np.zeros(self.program.size)
        factors: list[tuple[Floats, ...]] = [()] * len(self.program.identities)
        statuses: set[Status] = set()

        def work(parts: list[Part], check: Callable[[], None]) -> None:
            if parts[0].only_squares:
                for part in parts:
                    unknowns[part.columns] = least_squares(part, check)
                return
            batch = standardise(parts, self._layout(parts[0]), check)
            gap = tolerance or min(map(_default_tolerance, parts))
            for index, outcome in enumerate(self._solve(batch, gap, check)):
                part = parts[index]
                statuses.add(outcome.status)
                unknowns[part.columns] = recover(part, batch.unwhiten[index], outcome.unknowns)
                row = 0
                for (place, identity), blocks in zip(
                    part.identities, batch.layout.blocks(outcome.factors), strict=True
                ):
                    factors[place] = tuple(np.sqrt(batch.row_scales[index, row]) * group for group in blocks)
                    row += len(identity.values.offset)

        jobs, threads = _plan(parts)
        with one_blas_thread():
            run_all(work, jobs, threads if self.name == OWN_NAME else 1, self.deadline)
        worst_first: list[Status] = ["infeasible", "stalled"]
        return Solution(next((s for s in worst_first if s in statuses), "optimal"), unknowns, tuple(factors))

    def _layout(self, part: Part) -> Layout:
        if part.shape not in self._layouts:
            self._layouts[part.shape] = layout_of(part)
        return self._layouts[part.shape]

    def _solve(self, batch: Batch, tolerance: float, check: Callable[[], None]) -> list[Outcome]:
        # Importing PICOS takes longer than a small fit, and a fit without inequalities never needs it.
        from sosdsl.solve import stock
        from sosdsl.solve.formulation import GramProblem

        if self.name != OWN_NAME:
            return [
                stock.solve_with(self.name, batch.only(index), tolerance, self.deadline)
                for index in range(len(batch.offset))
            ]
        outcomes = GramProblem(batch, tolerance, check).solve_structured()
        for index, outcome in enumerate(outcomes):
            if outcome.status == "stalled" and stock.is_quick(batch):
                second = stock.solve_with("cvxopt", batch.only(index), tolerance, self.deadline)
                outcomes[index] = outcome if second.status == "stalled" else second
        return outcomes


def _default_tolerance(part: Part) -> float:
    """The last digits take a third of a large solve, and mean nothing beside the noise.

    Noise moves a fit by about unknowns/rows of its sum of squares, so a large one stops far inside that.
    """
    if part.operations < _LARGE_OPERATIONS:
        return TOLERANCE
    rows = height(part.squares + part.absolute + part.largest)
    return max(TOLERANCE, _LARGE_TOLERANCE * min(1, 3 * len(part.columns) / max(rows, 1)))


def _plan(parts: list[Part]) -> tuple[list[list[Part]], int]:
    """Batches of parts of one shape, the largest first, and the number of threads worth starting."""
    shapes: dict[tuple[object, ...], list[Part]] = {}
    for part in parts:
        shapes.setdefault(part.shape, []).append(part)
    costed = sorted(((alike[0].operations, alike) for alike in shapes.values()), key=lambda pair: -pair[0])
    total = sum(cost * len(alike) for cost, alike in costed)
    threads = cores() if total > _THREADED_OPERATIONS else 1
    jobs = []
    for cost, alike in costed:
        count = min(len(alike), threads * math.ceil(cost * len(alike) / (threads * _BATCH_OPERATIONS) or 1))
        jobs += [alike[start::count] for start in range(count)]
    return jobs, min(threads, len(jobs))
