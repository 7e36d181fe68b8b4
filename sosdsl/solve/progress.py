"""When one part's iterations end, which iterate is kept, and what it may be called."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sosdsl.arrays import Floats
from sosdsl.solve.program import Status
from sosdsl.solve.scaling import Scaling

TOLERANCE = 1e-6  # the default gap, relative to the objective's value
_SHARE_AT_STAKE = 5e-3  # a looser gap must also be under this share of what the constraints cost
EXACT = 3e-14  # a residual that exact rounding can absorb, relative to the rows
NEARLY_EXACT = 1e-9  # the residual accepted where there is no strict interior
_SMALLEST_EIGENVALUE = 1e-9  # the gap is closed no further than leaves the Gram matrices about this
_LOOSE_GAP = 1e-4  # the relative gap accepted where the tolerance would need smaller eigenvalues
_ZERO, _LOOSE_ZERO = 1e-10, 1e-7  # misses that count as zero, relative to the data, in the same two cases
_FARKAS_RADIUS = 1e5  # "infeasible" means that the multipliers rule out every point smaller than this
_PATIENCE, _POLISHING_PATIENCE = 15, 3  # iterations without a better iterate, before and after a usable one


@dataclass(frozen=True)
class Outcome:
    status: Status
    unknowns: Floats  # whitened
    factors: Floats  # laid out like x


class Reading(NamedTuple):
    """Measurements of one part at one iterate."""

    value: float
    gap: float
    doubt: float  # what the dual residuals are worth in the objective
    residual: float  # of the constraints, relative to their rows
    pressure: float  # the gap at which the smallest eigenvalue of a Gram matrix would be about one
    excluded: float  # the size below which the multipliers rule out any feasible point


class Progress:
    def __init__(self, tolerance: float, data_size: float, power: int, free_value: float = 0.0) -> None:
        """The objective is of degree `power` in the misses. With none, `data_size` is infinite.

        `free_value` is about its least value without constraints.
        """
        self._tolerance, self._free_value = tolerance, free_value
        self._zero, self._loose_zero = (_ZERO * data_size) ** power, (_LOOSE_ZERO * data_size) ** power
        self.running = True
        self.goal = math.inf  # the gap to aim for
        self._status: Status = "stalled"
        self._merit = self._least_value = math.inf
        self._waited, self._excluded = 0, 0.0
        self._best: tuple[Floats, Scaling] | None = None

    def record(self, reading: Reading, unknowns: Floats, scaling: Scaling) -> None:
        if self._best and not math.isfinite(sum(reading)):
            self.running = False
            return
        value = abs(reading.value)
        # With many rows, most of the value is noise that no choice of the unknowns changes.
        at_stake = max(_SHARE_AT_STAKE * (value - self._free_value), TOLERANCE * value)
        wanted = min(self._tolerance * value, at_stake)
        # The objective is never negative, so a value near zero bounds the true gap.
        loose = max(_LOOSE_GAP * value, wanted) + self._loose_zero / (1 + value / self._loose_zero)
        self.goal = min(max(wanted + self._zero, _SMALLEST_EIGENVALUE * reading.pressure), loose)
        error = max(reading.gap, reading.doubt / 10)  # on the central path, the doubt is a few gaps
        strict = max(error / self.goal, reading.residual / EXACT)
        rough = max(error / loose, reading.residual / NEARLY_EXACT)
        # Every usable iterate has a merit under 1, and so beats every other.
        merit = 1 - 1 / (1 + math.log1p(strict)) if rough <= 1 else rough

        self._waited += 1
        # An iterate that seemed optimal was not, if a feasible one does clearly better.
        if reading.residual <= NEARLY_EXACT and value < self._least_value - 3 * loose:
            self._least_value, self._merit, self._status = value, math.inf, "stalled"
        if merit < self._merit or self._best is None:
            self._merit, self._best, self._waited = merit, (unknowns, scaling), 0
        if self._merit <= 1:
            self._status = "optimal"
            self.running = strict > 1 and self._waited < _POLISHING_PATIENCE
        elif reading.excluded > _FARKAS_RADIUS:
            self._status, self.running = "infeasible", False
        else:
            if reading.excluded > 2 * self._excluded:
                self._excluded, self._waited = reading.excluded, 0
            self.running = self._waited < _PATIENCE

    def outcome(self, index: int) -> Outcome:
        assert self._best is not None
        unknowns, scaling = self._best
        return Outcome(self._status, unknowns[index], scaling.factors[index])
