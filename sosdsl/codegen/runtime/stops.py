"""Trajectories that end early."""

import warnings
from typing import NamedTuple

import numpy as np

BLEW_UP, STALLED, STIFF = 3.0, 4.0, 5.0  # floats, because compiled code reports them beside the time
UNSOUND, INTERRUPTED = -1, -2  # in place of a count of stops: bad starts or times, and Ctrl-C


class BlowUpWarning(RuntimeWarning):
    """A trajectory could not be continued."""


class Stop(NamedTuple):
    start: int  # which trajectory
    time: float
    reason: float = BLEW_UP

    def __str__(self) -> str:
        if self.reason == STALLED:
            return f"stalled at t = {self.time:.6g}, as its steps are too short ever to reach the end"
        return f"blew up, or left the domain of its equations, at t = {self.time:.6g}"


def warn_of(stops: list[Stop], states: np.ndarray) -> None:
    """Warns the caller's caller."""
    if states.ndim == 2:
        message = f"the trajectory {stops[0]}; it is NaN from then on"
    else:
        listed = "; ".join(f"x0[{stop.start}] {stop}" for stop in stops[:3]) + "; …" * (len(stops) > 3)
        message = f"{len(stops)} of {len(states)} trajectories are NaN from where they stopped: {listed}"
    warnings.warn(message, BlowUpWarning, stacklevel=3)
