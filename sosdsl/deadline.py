"""The one time limit that all stages of a fit share."""

import math
import time
from numbers import Real

from sosdsl.errors import Error, Undecided


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not (isinstance(seconds, Real) and float(seconds) > 0):
            raise Error(f"the time limit must be a positive number of seconds, not {seconds!r}")
        self.seconds = math.inf if seconds is None else seconds
        self._end = time.monotonic() + self.seconds

    @property
    def remaining(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self.remaining <= 0:
            raise Undecided(f"the time limit of {self.seconds:g} s ran out; raise it, or lower the degree")
