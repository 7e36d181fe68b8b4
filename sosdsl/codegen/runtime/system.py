"""The system to simulate, and the terms that the code below is written in.

Each algorithm is written once, against a machine `m`. On the compiling machine its arithmetic emits LLVM
instructions that work on several trajectories ("lanes") at once, and `for _ in m.when(...)`, `m.repeat`
and `m.range` emit branches and loops. So what must outlive such a block is kept in `m.vector`s and
`m.record`s, not in Python variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Machine = Any
type Number = Any  # a float, an integer or a truth value: a constant, or one for each lane
type Memory = Any  # an array, a vector or a record


class Roots:
    """Roots, for any machine. A tank that drains reaches 0, and the integrator may overshoot by `slack`."""

    def radicand(self: Machine, x: Number, slack: float) -> Number:
        return self.where((x < 0.0) & (x >= -slack), 0.0, x)

    def root(self: Machine, x: Number, exponent: float, slack: float) -> Number:
        x = self.radicand(x, slack)
        return self.sqrt(x) if exponent == 0.5 else self.power(x, exponent)


@dataclass(frozen=True)
class System:
    rates: Callable[[Machine, list[Number], list[Number]], list[Number]]
    switches: Callable[[Machine, list[Number], list[Number]], list[Number]]  # what pulses are made of
    paces: tuple[tuple[float, float], ...]  # (a, b): in one step that switch g may change by a + b·|g|
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    sizes: tuple[float, ...]  # the typical magnitude of each state
    operations: int  # the cost of `rates`
    bulky: bool  # whether its code is so long that compiling it soon matters more than the last speed
    crowded: bool  # whether its Taylor series leave room for only one register of lanes
    rooted: bool  # whether `rates` takes a root of something that may reach zero
    ranges: tuple[tuple[int, float, float], ...]  # (state, least, most): what those roots allow
    proportional: tuple[int, ...]  # the states that are a factor of their own rate
    fingerprint: str  # names the compiled code

    def evaluate(self, m: Machine, x: Memory, u: Memory, slope: Memory) -> None:
        m.fill(slope, self.rates(m, m.items(x), m.items(u)))
