"""The measurements of one state, and what they show of its noise and its speed before any fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats, Indices


@dataclass(frozen=True)
class Series:
    times: Floats
    values: Floats
    runs: Indices

    @cached_property
    def despiked(self) -> Floats:
        """Each value as the median of three neighbours, which removes lone outliers."""
        values, inner = self.values.copy(), np.flatnonzero(self.runs[2:] == self.runs[:-2]) + 1
        before, after = values[inner - 1], values[inner + 1]
        values[inner] = values[inner].clip(np.minimum(before, after), np.maximum(before, after))
        return values

    @cached_property
    def spread(self) -> float:
        """The standard deviation; or more, if the state rests nearly all the time."""
        return float(max(np.std(self.values), np.ptp(self.despiked) / 8))

    @cached_property
    def roughness(self) -> float:
        """An upper estimate of the noise, from divided differences; infinite if there are none."""
        times, runs, least = self.times, self.runs, np.inf
        for order in range(1, min(5, len(times))):
            windows = np.flatnonzero(runs[order:] == runs[:-order])[:, None] + np.arange(order + 1)
            windows = windows[:: 1 + len(windows) // 5000]
            if len(windows) > 2 * (order - 1):
                offsets = times[windows][:, :, None] - times[windows][:, None]
                weights = 1 / (offsets / offsets[:, -1:, :1] + np.eye(order + 1)).prod(axis=2)
                differences = abs(np.vecdot(weights, self.values[windows])) / np.linalg.norm(weights, axis=1)
                differences.sort()
                usual = 1.25 * differences[: math.ceil(0.95 * len(windows))].mean()
                # The median decides only where outliers swell the mean. Counts can have a median of 0.
                least = min(least, usual, max(2.2 * differences[len(windows) // 2], usual / 4))
        return least

    @cached_property
    def crossing(self) -> float:
        """The time that the whole range would take, at the highest pace that the state plainly reaches."""
        if len(self.times) < 3:
            return np.inf
        times, values, runs = self.times, self.despiked, self.runs
        reach, lag, least = np.ptp(values), 2, np.inf
        plain = np.clip(6 * self.roughness, reach / 50, reach / 2)
        while lag < len(times):
            rises, spans = abs(values[lag:] - values[:-lag]), times[lag:] - times[:-lag]
            moved = (rises > plain) & (runs[lag:] == runs[:-lag])
            least = (reach * spans[moved] / rises[moved]).min(initial=least)
            lag *= 2
        return float(least)

    def hides_motion(self, gap: float) -> bool:
        """Whether gaps longer than this miss an oscillation: it leaps to and fro, or enters them at speed."""
        times, values, runs = self.times, self.values, self.runs
        links = np.flatnonzero((np.diff(times) > gap) & (np.diff(runs) == 0))
        if len(links) < 2:
            return False
        plain, rises = max(0.3 * self.spread, 4 * self.roughness), np.diff(values)[links]
        leaps = abs(rises) > plain
        turns = (np.diff(np.sign(rises[leaps])) != 0) & (np.diff(runs[links][leaps]) == 0)
        earlier = np.maximum(links - 2, 0)
        at_speed = (abs(values[links] - values[earlier]) > plain) & (runs[earlier] == runs[links])
        at_speed &= times[links] - times[earlier] < np.diff(times)[links] / 8
        return bool(turns.sum() > max(1, len(links) / 5) or at_speed.sum() > max(1, len(links) / 3))

    def pace(self, noise: float, shortest: float) -> tuple[float, float]:
        """The typical rate, and the time in which the state moves clear of its noise.

        Measurements less than `shortest` after another are left out.
        """
        kept = (np.diff(self.times, prepend=-np.inf) >= shortest) | (np.diff(self.runs, prepend=-1) > 0)
        times, values, runs = self.times[kept], self.values[kept], self.runs[kept]
        rate, span, lag = np.nan, np.nan, 1
        while lag < len(times) and (within := runs[lag:] == runs[:-lag]).any():
            rises, spans = (values[lag:] - values[:-lag])[within], (times[lag:] - times[:-lag])[within]
            span, rise = float(np.median(spans)), float(np.mean(rises**2))
            rate = np.sqrt(max(rise - 2 * noise**2, rise / 10)) / span
            if rise > 8 * noise**2 or 8 * lag > len(times) / (runs[-1] + 1):
                break
            lag *= 2
        return rate, span
