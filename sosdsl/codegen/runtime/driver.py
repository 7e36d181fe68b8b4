"""The loop that takes many trajectories through their output times.

Each lane has its own clock and step size, and takes the next start when its trajectory ends. No number
passes between lanes, so a trajectory does not depend on its neighbours.
"""

import math
from collections.abc import Callable, Sequence

from sosdsl.codegen.runtime.method import Method
from sosdsl.codegen.runtime.review import Review
from sosdsl.codegen.runtime.stops import BLEW_UP, INTERRUPTED, UNSOUND
from sosdsl.codegen.runtime.system import Machine, Memory, Number, System

IDLE, RUNNING, ARRIVED, EMPTY = -1.0, 0.0, 1.0, 2.0  # a lane's events, beside the reasons to stop
_WORK_BETWEEN_LOOKS = 100_000  # for Ctrl-C, in reviews × operations: some hundredths of a second


def integrate(
    system: System,
    make_method: Callable[..., Method],
    m: Machine,
    starts: Memory,
    times: Memory,
    inputs: Memory,
    tolerances: Memory,
    out: Memory,
    stops: Memory,
) -> Number:
    """Returns how many rows (start, time, reason) it put in `stops`, or UNSOUND or INTERRUPTED.

    The arrays are flat. `inputs` has a row for each time, or for each start and time. `tolerances` holds
    rtol, the share of a state's scale that is its atol (or 0), and the most that each state's atol may be.
    """
    sign = m.where(times[times.size - 1] < times[0], -1.0, 1.0)
    result = m.record(shared=True, stopped=UNSOUND)
    for _ in m.when(m.sound(starts, times, sign)):
        method = make_method(m, system, tolerances[0], sign)
        result.stopped = Driver(method, starts, times, inputs, tolerances, out, stops).run()
    return result.stopped


class Driver:
    """Time runs in legs of constant inputs. Clocks restart at each, to keep their precision."""

    def __init__(self, method: Method, *arrays: Memory) -> None:
        self.m = m = method.m
        self.method = method
        self.starts, self.times, self.inputs, self.tolerances, self.out, self.stops = arrays
        self.n, self.input_count = len(method.system.states), len(method.system.inputs)
        self.last = self.times.size - 1
        self.shared = m.record(shared=True, begun=0, stopped=0, busy=m.lane_count, work=0)
        self.lanes = m.record(
            event=EMPTY,
            start=0,
            row=0,  # the next row of output
            goal=0,  # the row at which the leg ends
            origin=0.0,  # the time at which it began
            length=1.0,
            clock=0.0,
            due=math.inf,  # the clock at the next row
            wish=1.0,
            reached=0.0,
            scale=0.0,
        )
        self.review = Review(method)

    def run(self) -> Number:
        m, shared = self.m, self.shared
        for _ in m.repeat(lambda: shared.busy > 0):
            for _ in m.repeat(lambda: m.any(self.lanes.event > RUNNING)):
                for lane in m.lanes(self.lanes.event > RUNNING):
                    self._attend(lane)
            for _ in m.when(shared.busy > 0):
                self._advance()
        return shared.stopped

    def _advance(self) -> None:
        m, lanes, method = self.m, self.lanes, self.method
        clock, wish, running = lanes.clock, lanes.wish, lanes.event == RUNNING
        room = lanes.length - clock
        step = method.attempt(wish, room, clock == 0.0)
        arrived = step.accepted & (step.size >= room)
        reached = m.where(arrived, lanes.length, m.where(step.accepted, clock + step.size, clock))
        due = lanes.due < reached
        for _ in m.when(m.any(due)):
            coefficients, unit = method.interpolant(step.size)
            lanes.reached, lanes.scale = reached, 1.0 / unit
            for lane in m.lanes(due):
                self._sample(lane, coefficients)
        for block in m.blocks():
            method.x[block] = m.where(step.accepted & running, method.end[block], method.x[block])
        lanes.clock = m.where(running, reached, clock)
        lanes.wish = m.where(arrived, m.maximum(wish, step.following), step.following)

        # The system is autonomous, so a step too short for the clock to show is still of use.
        shortest = m.where(step.defined, 1e-20, 1e-14) * clock + 1e-290
        event = m.where(arrived, ARRIVED, m.where(step.following > shortest, RUNNING, BLEW_UP))
        lanes.event = m.where(running, event, IDLE)
        reviewed = self.review.count_step(lanes.event == RUNNING)
        for _ in m.when(m.any(reviewed)):
            now = lanes.origin + reached
            left = self._clock_at(self.last, now)
            lanes.event = self.review.verdict(reviewed, step.size, now, left, lanes.event)
            self._heed_interrupt()

    def _heed_interrupt(self) -> None:
        m, shared = self.m, self.shared
        shared.work = shared.work + (self.method.system.operations + 100)
        for _ in m.when(shared.work > _WORK_BETWEEN_LOOKS):
            shared.work = 0
            for _ in m.when(m.interrupted()):
                shared.busy, shared.stopped = 0, INTERRUPTED

    def _sample(self, lane: Number, coefficients: Sequence[Memory]) -> None:
        """Writes the rows within the last step, a register at a time. Those beyond it are rewritten later."""
        m, own, n = self.m, self.lanes[lane], self.n
        origin, clock, scale, reached = own.origin, own.clock, own.scale, own.reached
        first = own.start * self.times.size
        loop = m.record(shared=True, row=0, written=0)
        loop.row = own.row
        for _ in m.repeat(lambda: self._clock_at(loop.row, origin) < reached):
            rows = m.window(loop.row, self.last, m.width)
            clocks = self._clock_at(rows, origin)
            theta = (clocks - clock) * scale
            for i in m.indices(n):
                value = self.method.interpolate([vector[i, lane] for vector in coefficients], theta)
                self.out[(first + rows) * n + i] = value
            loop.row = loop.row + m.count(clocks < reached)
        own.row, own.due = loop.row, self._clock_at(loop.row, origin)

    def _clock_at(self, row: Number, origin: Number) -> Number:
        return self.times[row] * self.method.sign - origin

    def _attend(self, lane: Number) -> None:
        m, own, shared = self.m, self.lanes[lane], self.shared
        for _ in m.when(own.event >= BLEW_UP):
            place = shared.stopped * 3
            self.stops[place] = m.as_float(own.start)
            self.stops[place + 1] = (own.origin + own.clock) * self.method.sign
            self.stops[place + 2] = own.event
            shared.stopped = shared.stopped + 1
            self._write(own, self.last, lambda i: math.nan)
            own.event = EMPTY
        for _ in m.when(own.event == EMPTY):
            own.event, own.due, own.clock, own.length = IDLE, math.inf, 0.0, 1.0
            for _ in m.when(shared.begun * self.n < self.starts.size):
                self._begin(lane)
            shared.busy = shared.busy - m.where(own.event == IDLE, 1, 0)
        for _ in m.when(own.event == ARRIVED):
            self._write(own, own.goal, lambda i: self.method.x[i, lane])
            own.event = EMPTY
            for _ in m.when(own.goal < self.last):
                self._set_out(lane)

    def _write(self, own: Memory, last: Number, state: Callable[[Number], Number]) -> None:
        for row in self.m.range(own.row, last + 1):
            for i in self.m.indices(self.n):
                self.out[(own.start * self.times.size + row) * self.n + i] = state(i)
        own.row = last + 1

    def _begin(self, lane: Number) -> None:
        m, own, method = self.m, self.lanes[lane], self.method
        own.start, own.row, own.goal, own.wish, own.event = self.shared.begun, 0, 0, 0.0, ARRIVED
        self.review.begin(lane, self._clock_at(0, 0.0))
        self.shared.begun = self.shared.begun + 1
        largest = m.record(shared=True, share=0.0)
        for i in m.indices(self.n):
            value = method.x[i, lane] = self.starts[own.start * self.n + i]
            largest.share = m.maximum(abs(value) / method.sizes[i, lane], largest.share)
        share, fraction = m.where(largest.share > 0.0, largest.share, 1.0), self.tolerances[1]
        # The default atol suits both a state's size and its start, but stays clear of the rates' rounding.
        for i in m.indices(self.n):
            size, value = method.sizes[i, lane], abs(method.x[i, lane])
            scale = m.minimum(m.where(value > 0.0, value, share * size), m.minimum(size, 1.0))
            default = m.maximum(fraction * scale, 1e-19 * size)
            method.atol[i, lane] = m.minimum(
                m.where(fraction > 0.0, default, math.inf), self.tolerances[2 + i]
            )

    def _set_out(self, lane: Number) -> None:
        """Begins a leg at the row `goal`."""
        m, own, count = self.m, self.lanes[lane], self.input_count
        here = own.goal
        own.goal = here + 1 if count or not self.method.interpolates else self.last
        if count:
            first = m.where(self.inputs.size > self.times.size * count, own.start * self.times.size, 0)
            for k in m.indices(count):
                self.method.u[k, lane] = self.inputs[(first + here) * count + k]

            def unchanged() -> Number:
                same = m.same(self.inputs, (first + here) * count, (first + own.goal) * count, count)
                return (own.goal < self.last) & same

            if self.method.interpolates:
                for _ in m.repeat(unchanged):
                    own.goal = own.goal + 1
        own.origin, own.clock = self._clock_at(here, 0.0), 0.0
        own.length, own.due = self._clock_at(own.goal, own.origin), self._clock_at(here + 1, own.origin)
        own.event = m.where(own.length > 0.0, RUNNING, ARRIVED)
