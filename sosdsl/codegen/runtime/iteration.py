"""Steps in discrete time."""

from sosdsl.codegen.runtime.method import Method, Step
from sosdsl.codegen.runtime.system import Number


class Iteration(Method):
    def attempt(self, wish: Number, room: Number) -> Step:
        m = self.m
        self.evaluate(self.x, self.end)
        finite = m.total(lambda block: self.end[block] - self.end[block]) == 0.0
        return Step(m.minimum(room, 1.0), finite, m.where(finite, 1.0, 0.0), finite)
