"""A look, now and then, at whether a trajectory is stiff or will never reach its end."""

from sosdsl.codegen.runtime.method import Method, squared
from sosdsl.codegen.runtime.stops import STALLED, STIFF
from sosdsl.codegen.runtime.system import Number

_INTERVAL = 100.0  # steps
_STRAINED_REVIEWS = 4.0  # in a row, before a trajectory counts as stiff
_WORTH_SWITCHING = 2000.0  # steps still to go
_STRETCH = 200_000.0  # steps, over which the pace is judged
_MOST_STEPS = 1e9
_MOST_STEPS_IF_SLOWING = 3e7  # for three stretches in a row, as in a spiral that turns ever faster


class Review:
    def __init__(self, method: Method) -> None:
        self.m = m = method.m
        self.method = method
        self.lanes = m.record(countdown=0.0, strained=0.0, steps=0.0, mark=0.0, progress=0.0, slowed=0.0)
        self.probe, self.base, self.moved, self.direction = m.vectors(4)

    def begin(self, lane: Number, now: Number) -> None:
        own = self.lanes[lane]
        own.countdown, own.mark = _INTERVAL, now
        own.strained = own.steps = own.progress = own.slowed = 0.0

    def count_step(self, counted: Number) -> Number:
        """Returns the lanes that are due."""
        self.lanes.countdown = self.lanes.countdown - self.m.where(counted, 1.0, 0.0)
        return self.lanes.countdown < 0.0

    def verdict(self, due: Number, size: Number, now: Number, left: Number, otherwise: Number) -> Number:
        """STIFF, STALLED or `otherwise`, after a step of `size`, with the time `left` to go."""
        m, lanes = self.m, self.lanes
        lanes.countdown = m.where(due, _INTERVAL, lanes.countdown)
        verdict = m.where(self._stalled(due, now, left), STALLED, otherwise)
        if not self.method.stability:
            return verdict
        # The radius is NaN at the edge of a root's domain, where the slope is infinite.
        relaxed = size * self._spectral_radius() < 0.4 * self.method.stability
        lanes.strained = m.where(due, m.where(relaxed, 0.0, lanes.strained + 1.0), lanes.strained)
        stiff = due & (lanes.strained >= _STRAINED_REVIEWS) & (left > _WORTH_SWITCHING * size)
        return m.where(stiff, STIFF, verdict)

    def _stalled(self, due: Number, now: Number, left: Number) -> Number:
        m, lanes = self.m, self.lanes
        steps, progress = lanes.steps + m.where(due, _INTERVAL, 0.0), now - lanes.mark
        judged = steps >= _STRETCH
        slowed = m.where(progress < 0.9 * lanes.progress, lanes.slowed + 1.0, 0.0)
        lanes.steps = m.where(judged, 0.0, steps)
        lanes.mark = m.where(judged, now, lanes.mark)
        lanes.progress = m.where(judged, progress, lanes.progress)
        lanes.slowed = m.where(judged, slowed, lanes.slowed)
        most = m.where(slowed >= 3.0, _MOST_STEPS_IF_SLOWING, _MOST_STEPS)
        return judged & (progress * most < left * _STRETCH)

    def _spectral_radius(self) -> Number:
        """Of the Jacobian, by power iteration on differences of the rates across one tolerance."""
        m, method, direction = self.m, self.method, self.direction
        growth = m.record(last=1.0, before=1.0)
        for i in m.range(0, len(method.system.states)):  # a direction that no symmetry singles out
            direction[i] = 1.0 / (m.as_float(i) + 1.0)
        for turn in m.range(0, 7):
            reach = m.where(turn > 0, 1.0, 0.0) / (growth.last + 1e-300)
            for block in m.blocks():
                self.probe[block] = method.x[block] + direction[block] * reach / method.weight[block]
            method.evaluate(self.probe, self.moved)
            for _ in m.when(turn == 0):
                for block in m.blocks():
                    self.base[block] = self.moved[block]
            for _ in m.when(turn > 0):
                for block in m.blocks():
                    direction[block] = (self.moved[block] - self.base[block]) * method.weight[block]
                growth.before = growth.last
                growth.last = m.sqrt(m.total(lambda block: squared(direction[block])))
        return m.sqrt(growth.last * growth.before)
