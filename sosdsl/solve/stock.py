"""Hands one part to a solver that PICOS knows, and makes its answer as exact as the structured solver's."""

import math

import numpy as np
import picos

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Undecided
from sosdsl.solve.batch import Batch
from sosdsl.solve.formulation import GramProblem
from sosdsl.solve.gram import GramMap
from sosdsl.solve.newton import Newton
from sosdsl.solve.progress import Outcome
from sosdsl.solve.scaling import Scaling

_QUICK_VARIABLES = 500  # up to here a general solver ends within about a second
_MOST_VARIABLES = 8000  # a general solver holds dense square matrices of about this size
_ACCEPTED_RESIDUAL = 1e-8
_EIGENVALUE_FLOOR = 1e-9


def _variables(batch: Batch) -> int:
    layout = batch.layout
    return batch.linear.shape[1] + int(layout.length + layout.degree) // 2 - layout.inequalities


def is_quick(batch: Batch) -> bool:
    return not batch.links.size and _variables(batch) + batch.layout.inequalities // 50 <= _QUICK_VARIABLES


def solve_with(name: str, batch: Batch, tolerance: float, deadline: Deadline) -> Outcome:
    """`batch` holds one part."""
    deadline.check()
    if _variables(batch) > _MOST_VARIABLES:
        raise Error(
            f"the solver '{name}' would get {_variables(batch):,} variables at once, and the limit is "
            f"{_MOST_VARIABLES:,}; use the default solver, or lower the degree"
        )
    if is_quick(batch) or math.isinf(deadline.seconds):
        return _solve(name, batch, tolerance)
    from multiprocessing import TimeoutError as WorkerTimeout

    import joblib

    # CVXOPT ignores time limits, so it runs in a process that can be ended.
    try:
        pool = joblib.Parallel(n_jobs=2, backend="loky", timeout=max(deadline.remaining, 0), max_nbytes=None)
        return pool([joblib.delayed(_solve)(name, batch, tolerance)])[0]
    except WorkerTimeout:
        deadline.check()
        raise Undecided(f"the solver '{name}' did not finish in time") from None


def _solve(name: str, batch: Batch, tolerance: float) -> Outcome:
    problem = GramProblem(batch, tolerance, lambda: None)
    read = problem.spell_out()
    nothing = np.zeros(batch.linear.shape[1]), np.zeros(batch.layout.length)
    try:
        answer = problem.solve(
            solver=name,
            apply_solution=True,
            max_iterations=80,
            rel_ipm_opt_tol=tolerance / 2,
            abs_ipm_opt_tol=1e-10,
        )
    except picos.SolutionFailure as failure:
        raise Error(
            f"the solver '{name}' cannot solve this kind of problem; use the default solver"
        ) from failure
    except ArithmeticError, ValueError:  # how CVXOPT reports a numerical breakdown
        return Outcome("stalled", *nothing)
    if answer.problemStatus == "infeasible":
        return Outcome("infeasible", *nothing)
    if not all(variable.valued for variable in problem.variables.values()):
        return Outcome("stalled", *nothing)
    with np.errstate(all="ignore"):
        unknowns, factors, residual = _project(batch, *read())
    solved = answer.primalStatus == "optimal" and residual <= _ACCEPTED_RESIDUAL
    return Outcome("optimal" if solved else "stalled", unknowns, factors)


def _project(batch: Batch, unknowns: Floats, x: Floats) -> tuple[Floats, Floats, float]:
    """Moves strictly inside the cone, then onto the constraints by the shortest way in the metric of x."""
    layout = batch.layout
    root = np.empty_like(x)
    for size, span in layout.sizes.items():
        values, vectors = np.linalg.eigh(x[span].reshape(-1, size, size))
        root[span] = (vectors * np.sqrt(np.maximum(values, _EIGENVALUE_FLOOR))[:, None]).ravel()
    scaling, u = Scaling(layout, root[None], layout.unit[None]), unknowns[None]
    flat = np.zeros_like(u)
    best = unknowns, root, math.inf
    for _ in range(8):
        rows = batch.times(u) + batch.offset
        gram = GramMap(scaling)
        residual = rows - gram.apply(scaling.centre)
        missed = float(abs(residual).max() / max(1, abs(rows).max()))
        if not missed < best[2] / 2:
            break
        best = u[0], scaling.factors[0], missed
        try:
            newton = Newton(batch, gram, flat + 1, careful=True)
            step = newton.solve(residual, flat)
            length = 0.9 / scaling.shrinkage(step.primal)[0]
            scaling = scaling.moved(length * step.primal, np.zeros_like(step.primal))
        except np.linalg.LinAlgError:
            break
        u = u + length * step.unknowns
    return best
