"""A linearly implicit method of order 5, with the exact Jacobian, for stiff trajectories."""

import math

from sosdsl.codegen.runtime.method import Method, Step, squared
from sosdsl.codegen.runtime.series import jacobian_column
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System
from sosdsl.codegen.runtime.tableau import RODAS_COUPLINGS, RODAS_GAMMA, RODAS_POINTS


class Rosenbrock(Method):
    """Stage s solves (I/(γh) − J)kₛ = f(x + Σaₛⱼkⱼ) + Σcₛⱼkⱼ/h. The last k estimates the error."""

    order = 5
    interpolates = False  # between long steps, an interpolant is far less accurate in the stiff states

    def __init__(self, m: Machine, system: System, rtol: Number, sign: Number) -> None:
        super().__init__(m, system, rtol, sign)
        self.n = len(system.states)
        self.stages = m.vectors(len(RODAS_COUPLINGS))
        self.point = m.vector()
        self.matrix = m.vector(self.n * self.n)

    def attempt(self, wish: Number, room: Number, fresh: Number) -> Step:
        m, stages = self.m, self.stages
        self.evaluate(self.x, stages[0])
        size = m.minimum(self.first_size(wish, room, stages[0]), self.clear_room(room, stages[0]))
        inverse = self.sign / size
        self._factor(inverse * (1 / RODAS_GAMMA))
        for stage, couplings in enumerate(RODAS_COUPLINGS):
            if stage:
                self._move(self.point, stage)
                self.evaluate(self.point, stages[stage])
                for block in m.blocks():
                    stages[stage][block] = stages[stage][block] + inverse * m.mix(couplings, stages, block)
            m.call(self._solve, math.inf, self.matrix, stages[stage])
        self._move(self.end, -1)
        self.weigh(self.x, self.end)
        return self.judge(
            size, m.total(lambda block: squared(stages[-1][block] * self.weight[block])), self.point
        )

    def _move(self, point: Memory, stage: int) -> None:
        for block in self.m.blocks():
            point[block] = self.x[block] + self.m.mix(RODAS_POINTS[stage], self.stages, block)

    def _factor(self, shift: Number) -> None:
        """The LU factors of shift·I − J, with the inverses of the pivots on the diagonal.

        Exchanging rows would leak rounding errors into states that are exactly zero. A small pivot only
        gets the step rejected, and a shorter step strengthens the diagonal.
        """
        m, n, matrix = self.m, self.n, self.matrix
        x, u = m.items(self.x), m.items(self.u)
        for j in m.range(0, n):
            for i, slope in enumerate(jacobian_column(m, self.system, x, u, j)):
                matrix[i * n + j] = -slope
        for k in m.range(0, n * n):  # a root's slope is infinite at 0
            matrix[k] = m.where(abs(matrix[k]) < 1e300, matrix[k], 0.0)
        for k in m.range(0, n):
            pivot = matrix[k * n + k] = 1.0 / (matrix[k * n + k] + shift)
            for i in m.range(k + 1, n):
                factor = matrix[i * n + k] = matrix[i * n + k] * pivot
                for _ in m.when(m.any(abs(factor) > 0.0)):
                    for j in m.range(k + 1, n):
                        matrix[i * n + j] = matrix[i * n + j] - factor * matrix[k * n + j]

    def _solve(self, m: Machine, matrix: Memory, b: Memory) -> None:
        n = self.n
        for k in m.range(0, n):
            for i in m.range(k + 1, n):
                b[i] = b[i] - matrix[i * n + k] * b[k]
        for back in m.range(0, n):
            k = n - 1 - back
            b[k] = b[k] * matrix[k * n + k]
            for i in m.range(0, k):
                b[i] = b[i] - matrix[i * n + k] * b[k]
