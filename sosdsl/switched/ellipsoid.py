"""The paper's candidates: centres of maximum-volume inscribed ellipsoids, through PICOS."""

import itertools

import numpy as np
import picos

from sosdsl.arrays import Floats
from sosdsl.switched.convex import constraints
from sosdsl.switched.problem import Problem


class EllipsoidCentres:
    """Gives the centre of the matrices that explain some steps. Trees meet a set often, so it remembers."""

    def __init__(self, solver: str = "cvxopt") -> None:
        self._solver = solver
        self._known: dict[bytes, Floats | None] = {}

    def __call__(self, steps: Problem) -> Floats | None:
        """None if the solver fails; the tree then keeps its own candidate, which is as sound."""
        key = steps.x.tobytes() + steps.y.tobytes()
        if key not in self._known:
            try:
                self._known[key] = self._centre(steps)
            except picos.SolutionFailure, ArithmeticError, ValueError:
                self._known[key] = None
        return self._known[key]

    def _centre(self, steps: Problem) -> Floats:
        pool, _ = constraints(steps, shrink=0.0)
        columns, states = len(steps.x), len(steps.y)
        x, y, allowed = pool.x[columns:], pool.y[columns:], pool.cut[columns:]
        if steps.tolerance.norm == "linf":  # the set is a product over rows, and so is its ellipsoid
            rows = [self._inscribe(x, y[:, [row]], allowed, pool.bound, False) for row in range(states)]
            return np.concatenate(rows)
        return self._inscribe(x, y, allowed, pool.bound, steps.tolerance.norm == "l2")

    def _inscribe(self, x: Floats, y: Floats, allowed: Floats, bound: float, euclidean: bool) -> Floats:
        """Maximises det B such that each A = centre + Bu, ‖u‖₂ ≤ 1, keeps the L2 or L1 errors allowed."""
        rows, unknowns = y.shape[1], y.shape[1] * x.shape[1]
        centre, axes = picos.RealVariable("centre", unknowns), picos.SymmetricVariable("axes", unknowns)
        program = picos.Problem()
        program.set_objective("max", picos.DetRootN(axes) if unknowns > 1 else axes)
        faces = [(sign * normal, bound) for normal in np.eye(unknowns) for sign in (1, -1)]
        for step, (start, end, limit) in enumerate(zip(x, y, allowed.tolist(), strict=True)):
            predict = np.kron(np.eye(rows), start)
            if not euclidean:
                signs = np.array(list(itertools.product((1.0, -1.0), repeat=rows)))
                faces += zip(signs @ predict, limit + signs @ end, strict=True)
                continue
            # The S-lemma turns "for all u" into one matrix inequality.
            weight = picos.RealVariable(f"weight{step}")
            residual = picos.Constant(end) - picos.Constant(predict) * centre
            image = picos.Constant(predict) * axes
            blocks = [
                [limit - weight, picos.O(1, unknowns), residual.T],
                [picos.O(unknowns, 1), weight * picos.I(unknowns), image.T],
                [residual, image, limit * picos.I(rows)],
            ]
            program.add_constraint(picos.block(blocks) >> 0)
        for normal, offset in faces:
            row = picos.Constant(normal).T
            program.add_constraint(abs(row * axes) <= float(offset) - row * centre)
        program.solve(solver=self._solver, max_iterations=100)
        return np.array(centre.value).reshape(rows, -1)
