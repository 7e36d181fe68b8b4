"""Taylor's method, for smooth fields with few products."""

import functools
from collections.abc import Callable, Sequence

from sosdsl.codegen.runtime.method import Method, Step, squared
from sosdsl.codegen.runtime.series import Series, Tape, term_of
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System

_MOST_GROWTH = 16.0
_TRUSTED_GROWTH = 2.5


class Taylor(Method):
    """Expands the trajectory in θ = time / unit. With the last step as the unit, no term overflows."""

    def __init__(self, m: Machine, system: System, rtol: Number, sign: Number, order: int) -> None:
        super().__init__(m, system, rtol, sign)
        self.order = order
        self.stability = 1.3 + 0.37 * order
        self.terms = [self.x, *m.vectors(order)]
        self.slope = m.vector()
        self.unit: Number = None

    @classmethod
    def suited_to(cls, rtol: float) -> tuple[str, Callable[..., Method]]:
        order = 10 if rtol > 3e-8 else 14 if rtol > 3e-13 else 18
        return f"Taylor{order}", functools.partial(cls, order=order)

    def attempt(self, wish: Number, room: Number, fresh: Number) -> Step:
        m, terms, order = self.m, self.terms, self.order
        self.weigh(self.x)
        self.unit = unit = self._expand(wish, room)
        if self.system.paces:
            room = self.clear_room(m.minimum(1.25 * unit, room), self.slope)
        # The step at which neither of the last two terms exceeds the tolerance.
        lower, upper = (
            m.total(lambda block, k=k: squared(terms[k][block] * self.weight[block]))
            for k in (order - 1, order)
        )
        theta = m.minimum(m.rough_power(lower, -0.5 / (order - 1)), m.rough_power(upper, -0.5 / order))
        longest = m.minimum(theta, _MOST_GROWTH) * unit
        size = m.minimum(longest, room)
        theta = m.minimum(m.minimum(room / unit, theta), _MOST_GROWTH)
        for block in m.blocks():
            self.end[block] = self.interpolate([term[block] for term in terms], theta)

        # Those terms can vanish by accident, as for y′ = t²⁰ at t = 0. That shows as a sudden long step.
        verdict = m.record(error=0.0)
        verdict.error = (upper - upper) + self.zero_if_finite(self.end)
        doubtful = fresh | (longest > _TRUSTED_GROWTH * unit)
        for _ in m.when(m.any(doubtful)):
            verdict.error = verdict.error + m.where(doubtful, self._squared_defect(theta), 0.0)
        accepted = verdict.error <= 1.0
        retry = 0.25 * m.minimum(size, unit)
        return Step(
            size, accepted, m.where(accepted, m.minimum(longest, 2.0 * size), retry), verdict.error >= 0.0
        )

    def interpolant(self, size: Number) -> tuple[Sequence[Memory], Number]:
        return self.terms, self.unit

    def _expand(self, wish: Number, room: Number) -> Number:
        """Fills `terms` by (k + 1)·xₖ₊₁ = unit·f(x)ₖ, and returns the unit."""
        m, tape = self.m, Tape(self.m)
        states = [Series(tape, value) for value in m.items(self.x)]
        rates = self.system.rates(tape, states, m.items(self.u))
        m.fill(self.slope, [term_of(rate, 0) for rate in rates])
        unit = self.first_size(wish, room, self.slope)
        signed = unit * self.sign
        for k in range(self.order):
            if k:
                tape.extend(k)
            scale = signed * (1 / (k + 1))
            for state, term in zip(states, [term_of(rate, k) * scale for rate in rates], strict=True):
                state.terms.append(term)
            m.fill(self.terms[k + 1], [state.terms[-1] for state in states])
        return unit

    def _squared_defect(self, theta: Number) -> Number:
        """The error that is implied by the gap between the field and the series' slope, at the end."""
        self.evaluate(self.end, self.slope)

        def error(block: Number) -> Number:
            slope = self.interpolate([k * self.terms[k][block] for k in range(1, self.order + 1)], theta)
            gap = self.slope[block] * (self.unit * self.sign) - slope
            tolerance = self.atol[block] + self.rtol * (abs(self.x[block]) + abs(self.end[block]))
            return squared(gap * theta / (tolerance * (self.order + 1)))

        return self.m.total(error)
