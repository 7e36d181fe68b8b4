"""The one PICOS problem, and the structured solver as a PICOS solver class."""

import time
from collections.abc import Callable

import picos
from picos.solvers import Solver

from sosdsl.solve.interior import Outcome, solve_batch
from sosdsl.solve.standard import Batch


class GramProblem(picos.Problem):
    """A batch in standard form. It is spelled out in PICOS expressions only for a solver that needs them."""

    def __init__(self, batch: Batch, tolerance: float, check: Callable[[], None]) -> None:
        super().__init__(primals=None, duals=None, apply_solution=False, verbosity=-1)
        self.batch, self.tolerance, self.check = batch, tolerance, check

    def solve_structured(self) -> list[Outcome]:
        return StructuredSolver(self).execute().info["outcomes"]


class StructuredSolver(Solver):
    """Reads a `GramProblem`'s arrays directly."""

    @classmethod
    def supports(cls, footprint: object, explain: bool = False) -> bool | tuple[bool, str | None]:
        return Solver.supports(footprint, explain)

    @classmethod
    def default_penalty(cls) -> float:
        return 0.0

    @classmethod
    def test_availability(cls) -> None:
        """It is always available."""

    @classmethod
    def names(cls) -> tuple[str, str, str, None]:
        return "sosdsl", "sosdsl", "sosdsl's structured interior-point solver", None

    @classmethod
    def is_free(cls) -> bool:
        return True

    def reset_problem(self) -> None:
        self.int: Batch | None = None

    def _import_problem(self) -> None:
        self.int = self.ext.batch

    def _update_problem(self) -> None:
        self._import_problem()

    def _solve(self) -> picos.Solution:
        problem, start = self.ext, time.perf_counter()
        outcomes = solve_batch(problem.batch, problem.tolerance, problem.check)
        seconds = time.perf_counter() - start
        return picos.Solution(
            {}, problem=problem, solver="sosdsl", searchTime=seconds, info={"outcomes": outcomes}
        )
