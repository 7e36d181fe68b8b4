"""Steps in discrete time."""

from sosdsl.codegen.runtime.method import Method, Step
from sosdsl.codegen.runtime.system import Number


class Iteration(Method):
    def attempt(self, wish: Number, room: Number, fresh: Number) -> Step:
        m = self.m
        self.evaluate(self.x, self.end)
        finite = self.zero_if_finite(self.end) == 0.0
        return Step(m.minimum(room, 1.0), finite, m.where(finite, 1.0, 0.0), finite)
