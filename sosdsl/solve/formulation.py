"""The one PICOS problem, and the structured solver as a PICOS solver class."""

import time
from collections.abc import Callable

import cvxopt
import numpy as np
import picos
from picos.expressions import AffineExpression, BaseVariable
from picos.solvers import Solver

from sosdsl.arrays import Floats
from sosdsl.solve.batch import Batch
from sosdsl.solve.gram import GramMap
from sosdsl.solve.interior import solve_batch
from sosdsl.solve.progress import Outcome
from sosdsl.solve.scaling import Scaling


class GramProblem(picos.Problem):
    """A batch in standard form. It is spelled out in PICOS expressions only for a solver that needs them."""

    def __init__(self, batch: Batch, tolerance: float, check: Callable[[], None]) -> None:
        super().__init__(primals=None, duals=None, apply_solution=False, verbosity=-1)
        self.batch, self.tolerance, self.check = batch, tolerance, check

    def solve_structured(self) -> list[Outcome]:
        return StructuredSolver(self).execute().info["outcomes"]

    def spell_out(self) -> Callable[[], tuple[Floats, Floats]]:
        """Adds the variables, constraints and objective of the first part. Returns a reader of u and x."""
        batch, layout = self.batch, self.batch.layout
        matrix, squares, linear = batch.local[0], batch.squares[0, 0], batch.linear[0]
        # A variable that nothing mentions would make a solver's linear systems singular.
        used = np.flatnonzero(matrix.any(axis=0) | squares.any(axis=0))
        unknowns = {picos.RealVariable("u", len(used)): used} if len(used) else {}

        def in_unknowns(rows: Floats) -> dict[BaseVariable, Floats]:
            return {variable: rows[:, columns] for variable, columns in unknowns.items()}

        # Inequalities need no variables of their own, so the entries of x start after their slacks.
        equations = np.r_[: layout.points, layout.points + layout.inequalities : layout.height]
        picked = np.zeros((len(equations), layout.height))
        picked[np.arange(len(equations)), equations] = 1
        identities = np.tile(layout.unit, (len(equations), 1))
        entries = (
            GramMap(Scaling(layout, identities, identities)).adjoint(picked) if len(equations) else identities
        )
        coefficients, goal = in_unknowns(matrix[equations]), in_unknowns(linear[None])
        spans: dict[BaseVariable, slice] = {}
        numbers = slice(layout.inequalities, layout.sizes[1].stop)
        if numbers.start < numbers.stop:
            variable = picos.RealVariable("numbers", numbers.stop - numbers.start)
            self.add_constraint(variable >= 0)
            spans[variable], coefficients[variable] = numbers, -entries[:, numbers]
            goal[variable] = layout.cost[None, numbers]
        for size, span in list(layout.sizes.items())[1:]:
            # PICOS holds the upper triangle by columns, with off-diagonal entries times √2.
            column, row = np.tril_indices(size)
            for start in range(span.start, span.stop, size**2):
                variable = picos.SymmetricVariable(f"Q{start}", size)
                self.add_constraint(variable >> 0)
                spans[variable] = slice(start, start + size**2)
                upper = entries[:, start + row * size + column]
                coefficients[variable] = upper * np.where(row == column, -1, -np.sqrt(2))
        if len(equations):
            self.add_constraint(_expression(coefficients, batch.offset[0, equations]) == 0)
        rows = slice(layout.points, layout.points + layout.inequalities)
        if layout.inequalities:
            self.add_constraint(_expression(in_unknowns(matrix[rows]), batch.offset[0, rows]) >= 0)

        if squares.any():
            misfit, bound = (
                abs(_expression(in_unknowns(squares), batch.misses[0, 0])),
                picos.RealVariable("t"),
            )
            # Alone, the norm has the same minimiser as its square, and solvers find it more accurately.
            self.add_constraint(misfit**2 <= bound if layout.absolutes or linear.any() else misfit <= bound)
            goal[bound] = np.ones((1, 1))
        self.set_objective("min", _expression(goal, np.zeros(1)))

        def read() -> tuple[Floats, Floats]:
            u, x = np.zeros(len(linear)), np.zeros(layout.length)
            for variable, columns in unknowns.items():
                u[columns] = np.ravel(variable.np)
            for variable, span in spans.items():
                x[span] = np.ravel(variable.np)
            x[: layout.inequalities] = matrix[rows] @ u + batch.offset[0, rows]
            return u, x

        return read


def _expression(coefficients: dict[BaseVariable, Floats], offset: Floats) -> AffineExpression:
    """Built from its coefficients, which is hundreds of times faster than multiplying expressions."""
    terms: dict[object, object] = {(): cvxopt.matrix(np.ascontiguousarray(offset))}
    for variable, matrix in coefficients.items():
        terms[variable] = cvxopt.sparse(cvxopt.matrix(np.asfortranarray(matrix)))
    return AffineExpression("rows", (len(offset), 1), terms)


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
