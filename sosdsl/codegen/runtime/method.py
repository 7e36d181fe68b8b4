"""What the integration methods share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sosdsl.codegen.runtime.series import slopes_along
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System


class Step(NamedTuple):
    size: Number
    accepted: Number
    following: Number  # the size to try next
    defined: Number  # false if the rates overflowed or left their domain


class Method:
    """Proposes steps from `x` to `end`, in the direction of time `sign`, with the inputs `u`."""

    order = 1
    registers = 2  # of lanes, interleaved: enough to hide latency, and too few to spill much
    stability = 0.0  # the largest |step × eigenvalue| that is stable; 0 if stiffness is no concern
    safety = 0.85  # the share that is taken of the step at which the error would meet the tolerance
    interpolates = True  # otherwise steps must end at each output time

    def __init__(self, m: Machine, system: System, rtol: Number, sign: Number) -> None:
        self.m = m
        self.system = system
        self.rtol = rtol
        self.sign = sign
        # `clear_room` judges by present speeds, so steps start short and must not outgrow them.
        self.boldness, self.most_growth = (0.01, 2.0) if system.paces else (1.0, 8.0)
        self.x, self.end, self.weight = m.vectors(3)
        self.u = m.vector(len(system.inputs))
        self.atol = m.vector(initial=1.0)
        self.sizes = m.vector(initial=1.0)
        for i, size in enumerate(system.sizes):
            self.sizes[i] = size

    @classmethod
    def suited_to(cls, rtol: float) -> tuple[str, Callable[..., Method]]:
        """The name and the maker of the variant for this tolerance."""
        return cls.__name__, cls

    def attempt(self, wish: Number, room: Number, fresh: Number) -> Step:
        """Tries a step of about `wish`, which is 0 at the start, and of at most `room`.

        A step is `fresh` if the state or the inputs were just set.
        """
        raise NotImplementedError

    def interpolant(self, size: Number) -> tuple[Sequence[Memory], Number]:
        """The coefficients for `interpolate` along the last step, and the time at which θ = 1."""
        return [self.x], size

    def interpolate(self, coefficients: list[Number], theta: Number) -> Number:
        value = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            value = value * theta + coefficient
        return value

    def evaluate(self, point: Memory, slope: Memory) -> None:
        self.m.call(self.system.evaluate, self.system.operations, point, self.u, slope)

    def weigh(self, *points: Memory) -> None:
        """Sets `weight` to 1 / tolerance."""
        m = self.m
        for block in m.blocks():
            magnitude = abs(points[0][block])
            for point in points[1:]:
                magnitude = m.maximum(magnitude, abs(point[block]))
            self.weight[block] = 1.0 / (self.atol[block] + self.rtol * magnitude)

    def zero_if_finite(self, vector: Memory) -> Number:
        """And otherwise NaN."""
        return self.m.total(lambda block: vector[block] - vector[block])

    def first_size(self, wish: Number, room: Number, slope: Memory) -> Number:
        """`wish`, or at the start a share of the time in which the state would change by its own size."""
        m = self.m
        chosen = m.record(size=0.0)
        chosen.size = wish
        for _ in m.when(m.any(wish == 0.0)):
            pace = m.total(lambda block: abs(slope[block]) / (abs(self.x[block]) + self.sizes[block]))
            guess = m.minimum(self.boldness * m.rough_power(self.rtol, 1 / self.order) / pace, room)
            chosen.size = m.where(wish == 0.0, guess, wish)
        return chosen.size

    def clear_room(self, room: Number, slope: Memory) -> Number:
        """`room`, or less if so long a step could leap over a pulse or a switch."""
        m, system = self.m, self.system
        if not system.paces:
            return room
        x, u = m.items(self.x), m.items(self.u)
        values = system.switches(m, x, u)
        speeds = slopes_along(m, lambda tape, at: system.switches(tape, at, u), x, m.items(slope))
        clear = room
        for (leeway, share), value, speed in zip(system.paces, values, speeds, strict=True):
            clear = m.minimum((leeway + share * abs(value)) / (abs(speed) + 1e-300), clear)
        # A pole or a kink would be neared for ever, so a step may always move the states by a hair.
        hairs = m.total(lambda b: abs(slope[b]) / (1e-9 * self.sizes[b] + 1e-13 * abs(self.x[b])))
        return m.minimum(m.maximum(1.0 / hairs, clear), room)

    def judge(self, size: Number, squared_error: Number, slope: Memory) -> Step:
        """Accepts an error within the tolerance, and aims the next step at a little less than that."""
        m = self.m
        # The error does not show every overflow, nor that the end is outside the domain of a root.
        squared_error = squared_error + self.zero_if_finite(self.end)
        if self.system.rooted:
            self.evaluate(self.end, slope)
            squared_error = squared_error + self.zero_if_finite(slope)
        defined = squared_error >= 0.0
        factor = self.safety * m.rough_power(squared_error, -0.5 / self.order)
        return Step(
            size, squared_error <= 1.0, size * m.minimum(m.maximum(factor, 0.2), self.most_growth), defined
        )


def squared(number: Number) -> Number:
    return number * number
