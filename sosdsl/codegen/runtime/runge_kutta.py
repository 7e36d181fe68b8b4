"""An explicit Runge-Kutta method of order 8, for fields with many products or with kinks."""

from collections.abc import Sequence

from sosdsl.codegen.runtime.method import Method, Step, squared
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System
from sosdsl.codegen.runtime.tableau import DOP_DENSE, DOP_ERRORS, DOP_STAGES

_END_STAGE = 12


class RungeKutta(Method):
    order = 8
    registers = 3
    stability = 6.1
    safety = 0.65  # the error estimate is erratic, and a rejection wastes twelve evaluations

    def __init__(self, m: Machine, system: System, rtol: Number, sign: Number) -> None:
        super().__init__(m, system, rtol, sign)
        self.slopes = m.vectors(len(DOP_STAGES))
        self.coefficients = m.vectors(7)
        self.point = m.vector()

    def attempt(self, wish: Number, room: Number, fresh: Number) -> Step:
        m, slopes = self.m, self.slopes
        self.evaluate(self.x, slopes[0])
        size = m.minimum(self.first_size(wish, room, slopes[0]), self.clear_room(room, slopes[0]))
        h = size * self.sign
        for stage in range(1, _END_STAGE):
            self._move(self.point, stage, h)
            self.evaluate(self.point, slopes[stage])
        self._move(self.end, _END_STAGE, h)
        self.weigh(self.x, self.end)

        def squared_error(weights: Sequence[float]) -> Number:
            return m.total(lambda block: squared(m.mix(weights, slopes, block) * (h * self.weight[block])))

        # Together, the estimates of orders 5 and 3 behave like one of order 8.
        fifth, third = map(squared_error, DOP_ERRORS)
        return self.judge(size, fifth * (fifth / (fifth + 0.01 * third + 1e-300)), slopes[_END_STAGE])

    def interpolant(self, size: Number) -> tuple[Sequence[Memory], Number]:
        m, slopes, h = self.m, self.slopes, size * self.sign
        self.evaluate(self.end, slopes[_END_STAGE])
        for stage in range(_END_STAGE + 1, len(DOP_STAGES)):
            self._move(self.point, stage, h)
            self.evaluate(self.point, slopes[stage])
        for block in m.blocks():
            change = self.end[block] - self.x[block]
            bend = h * slopes[0][block] - change
            cubic = [change, bend, change - h * slopes[_END_STAGE][block] - bend]
            higher = [h * m.mix(row, slopes, block) for row in DOP_DENSE]
            if self.system.rooted:  # the extra stages may lie outside a root's domain
                higher = [m.where(value == value, value, 0.0) for value in higher]
            for k, value in enumerate(cubic + higher):
                self.coefficients[k][block] = value
        return [self.x, *self.coefficients], size

    def interpolate(self, coefficients: list[Number], theta: Number) -> Number:
        """c₀ + θ(c₁ + (1 − θ)(c₂ + θ(c₃ + …)))"""
        factors = theta, 1.0 - theta
        value = coefficients[-1]
        for k in reversed(range(len(coefficients) - 1)):
            value = value * factors[k % 2] + coefficients[k]
        return value

    def _move(self, point: Memory, stage: int, h: Number) -> None:
        for block in self.m.blocks():
            point[block] = self.x[block] + h * self.m.mix(DOP_STAGES[stage], self.slopes, block)
