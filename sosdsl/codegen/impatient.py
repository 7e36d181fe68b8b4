"""An engine that interprets each kind of job until that costs as much as compiling it would.

Work is counted, not timed, so that results repeat. Its unit is about a microsecond.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.interpreter import Interpreter
from sosdsl.codegen.runtime.system import System

_PATIENCE = 1.2e6
_LARGEST_BATCH = 8192  # points, so that their intermediate values stay in the cache


class TooSlow(Exception):
    """The job should be compiled."""


class Impatient:
    threads = 1

    def __init__(self, system: System, patience: float = _PATIENCE) -> None:
        self._system = system
        self._patience = patience
        self._spent: dict[str, float] = defaultdict(float)

    def kernel(
        self, name: str, algorithm: Callable[..., int], registers: int, arrays: int
    ) -> Callable[..., int]:
        run = self._at_points if name.startswith(("rates", "jacobians")) else self._along_trajectories
        return np.errstate(all="ignore")(functools.partial(run, name, algorithm))

    def _spend(self, name: str, work: float, expected: float = 0.0) -> None:
        self._spent[name] += work
        if self._spent[name] + expected > self._patience:
            self._spent[name] = math.inf
            raise TooSlow

    def _at_points(self, name: str, algorithm: Callable[..., int], arrays: tuple[Floats, ...]) -> int:
        n = len(self._system.states)
        count, passes = arrays[0].size // n, 1 if name.startswith("rates") else 5 * n
        self._spend(name, passes * (self._system.operations + 5 * n) * (1 + count / 700))
        return algorithm(Interpreter(n, lambda: None, max(1, min(count, _LARGEST_BATCH))), *arrays)

    def _along_trajectories(
        self, name: str, algorithm: Callable[..., int], arrays: tuple[Floats, ...]
    ) -> int:
        """Takes the starts one by one, so that the first few tell what the rest will cost."""
        starts, times, inputs, tolerances, out, stops = arrays
        n, operations = len(self._system.states), self._system.operations
        count, stopped = starts.size // n, 0
        own_inputs = inputs.size > times.size * len(self._system.inputs)
        evaluation = 12 + operations / 8
        if name == "Rosenbrock":  # with its share of the Jacobian and the linear algebra
            evaluation += 25 + n * operations + n * n * (1 + n / 60)
        elif name == "Iteration":  # which is a whole step
            evaluation += 60
        # Each step of a map takes an evaluation, and each change of the inputs a step of twelve.
        held = inputs.reshape(-1, len(self._system.inputs) or 1)
        changes = np.count_nonzero((held[1:] != held[:-1]).any(axis=1)) * (1 if own_inputs else count)
        least = count * (times[-1] - times[0]) if name == "Iteration" else 12 * changes
        self._spend(name, 0, least * evaluation)
        m = Interpreter(n, lambda: self._spend(name, evaluation))
        before = self._spent[name]
        for k, start in enumerate(starts.reshape(count, n)):
            self._spend(name, 100 + times.size * (n / 50 + 2 * bool(inputs.size)))
            self._spend(name, 0, (self._spent[name] - before) / (k + 1) * (count - k - 1))
            u, stop = inputs.reshape(count, -1)[k] if own_inputs else inputs, stops[3 * stopped :]
            found = algorithm(m, start, times, u, tolerances, out.reshape(count, -1)[k], stop)
            if found < 0:
                return found
            stop[0] = k
            stopped += found
        return stopped
