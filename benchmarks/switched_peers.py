"""Other ways to identify a switched system in L∞. Each gives matrices, REFUTED, or None at its limit."""

import time
from dataclasses import dataclass

import highspy
import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

REFUTED = "refuted"

Answer = np.ndarray | str | None


@dataclass(frozen=True)
class Task:
    x: np.ndarray  # (steps, states)
    y: np.ndarray
    modes: int
    tau: float
    eps: float
    gap: float
    bound: float
    seconds: float

    @property
    def allowed(self) -> np.ndarray:
        return self.tau + self.eps * np.abs(self.x).max(axis=1)

    def errors(self, matrices: np.ndarray) -> np.ndarray:
        return np.abs(self.y.T - matrices @ self.x.T).max(axis=1)

    def explains(self, matrices: np.ndarray) -> bool:
        return bool((self.errors(matrices).min(axis=0) <= self.allowed * (1 + 1e-6)).all())


def big_m(task: Task) -> Answer:
    """One binary for each step and mode, with the tightest M that the bound gives, in HiGHS."""
    (steps, n), m = task.x.shape, task.modes
    scale = task.allowed[:, None]
    x, y = task.x / scale, task.y / scale
    big = np.abs(y) + task.bound * np.abs(x).sum(axis=1, keepdims=True)
    # Rows run over (mode, state, step); variables are the matrices, then the binaries by (mode, step).
    predict = sparse.kron(sparse.eye(m * n), x)
    release = sparse.kron(sparse.eye(m), sparse.vstack([sparse.diags(column) for column in big.T]))
    wanted, room = np.tile(y.T.ravel(), m), 1 + np.tile(big.T.ravel(), m)
    choose = sparse.hstack([sparse.csr_matrix((steps, m * n * n)), *[sparse.eye(steps)] * m])
    constraints = [
        LinearConstraint(sparse.hstack([predict, release]), ub=room + wanted),
        LinearConstraint(sparse.hstack([-predict, release]), ub=room - wanted),
        LinearConstraint(choose, 1, 1),
    ]
    may_take = np.arange(m)[:, None] <= np.arange(steps)  # breaks the modes' symmetry
    low = np.append(np.full(m * n * n, -task.bound), np.zeros(m * steps))
    high = np.append(np.full(m * n * n, task.bound), may_take.ravel())
    found = milp(
        np.zeros(len(low)),
        constraints=constraints,
        integrality=low == 0,
        bounds=Bounds(low, high),
        options={"time_limit": task.seconds},
    )
    if found.x is not None:
        return found.x[: m * n * n].reshape(m, n, n)
    return REFUTED if found.status == 2 else None


def plain_tree(task: Task) -> Answer:
    """The paper's search, with Chebyshev centres as in its code, each row's by one LP in HiGHS.

    It is given three advantages: the worst step first, the nearest mode first, and no symmetric branches.
    """
    end, n, allowed = time.perf_counter() + task.seconds, task.x.shape[1], task.allowed
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("presolve", "off")
    stack = [(np.zeros((task.modes, n, n)), ((),) * task.modes, None)]
    while stack:
        if time.perf_counter() > end:
            return None
        matrices, members, changed = stack.pop()
        if changed is not None:
            centre = _chebyshev_centre(solver, task, list(members[changed]), allowed)
            if centre is None:
                continue
            matrices = matrices.copy()
            matrices[changed] = centre
        errors = task.errors(matrices)
        strain = errors.min(axis=0) / allowed
        step = int(strain.argmax())
        if strain[step] <= 1:
            return matrices
        open_modes = min(task.modes, sum(map(bool, members)) + 1)
        for mode in np.argsort(-errors[:open_modes, step]):
            stack.append((matrices, (*members[:mode], (*members[mode], step), *members[mode + 1 :]), mode))
    return REFUTED


def _chebyshev_centre(
    solver: highspy.Highs, task: Task, steps: list[int], allowed: np.ndarray
) -> np.ndarray | None:
    """Of the largest ball in the induced norm; None if its radius is below the gap."""
    n = task.x.shape[1]
    sizes = np.abs(task.x[steps]).max(axis=1)
    normals = np.vstack([task.x[steps] / sizes[:, None], np.eye(n)])
    limits = np.append(allowed[steps] / sizes, np.full(n, task.bound))
    rows = np.column_stack([np.vstack([normals, -normals]), np.ones(2 * len(normals))])
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = rows.shape
    lp.col_cost_ = -np.eye(n + 1)[n]
    lp.col_lower_, lp.col_upper_ = np.append(np.full(n, -np.inf), task.gap), np.full(n + 1, np.inf)
    lp.row_lower_ = np.full(len(rows), -np.inf)
    lp.a_matrix_.start_ = np.arange(n + 2) * len(rows)
    lp.a_matrix_.index_ = np.tile(np.arange(len(rows)), n + 1)
    lp.a_matrix_.value_ = rows.T.ravel()
    centre = []
    for wanted in task.y[steps].T / sizes:
        middle = np.append(wanted, np.zeros(n))
        lp.row_upper_ = np.append(limits + middle, limits - middle)
        solver.passModel(lp)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        centre.append(solver.getSolution().col_value[:n])
    return np.array(centre)


def k_linreg(task: Task) -> Answer:
    """Least squares and reassignment from random starts, until the bound holds. It cannot refute."""
    end, rng, n = time.perf_counter() + task.seconds, np.random.default_rng(0), task.x.shape[1]
    while True:
        owners = rng.integers(task.modes, size=len(task.x))
        for _ in range(100):
            if time.perf_counter() > end:
                return None
            matrices = np.zeros((task.modes, n, n))
            for mode in np.unique(owners):
                x, y = task.x[owners == mode], task.y[owners == mode]
                matrices[mode] = np.linalg.lstsq(x, y)[0].T
            before, owners = owners, np.square(task.y.T - matrices @ task.x.T).sum(axis=1).argmin(axis=0)
            if (before == owners).all():
                break
        if np.abs(matrices).max() <= task.bound and task.explains(matrices):
            return matrices
