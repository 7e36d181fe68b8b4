"""The runs end to end, with what can be read from them before any model is fitted."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.data.runs import Run
from sosdsl.errors import Error
from sosdsl.learn.mesh import Mesh

_STIFF = 4.0  # ranges that the quickest motion would cross in a long gap


@dataclass(frozen=True)
class Tracks:
    times: Floats
    states: Floats  # NaN where unmeasured
    inputs: Floats
    runs: Indices  # the run of each row
    discrete: bool

    @classmethod
    def of(cls, runs: tuple[Run, ...], discrete: bool) -> "Tracks":
        owners = np.repeat(np.arange(len(runs)), [len(run.states) for run in runs])
        if not discrete and (untimed := next((run for run in runs if run.times is None), None)):
            raise Error(f"run {untimed.name} has no time column, which a fit to trajectories needs")
        times = [
            np.arange(float(len(run.states))) if discrete or run.times is None else run.times for run in runs
        ]
        states, inputs = np.vstack([run.states for run in runs]), np.vstack([run.inputs for run in runs])
        return cls(np.concatenate(times), states, inputs, owners, discrete)

    @cached_property
    def firsts(self) -> Indices:
        return np.flatnonzero(np.diff(self.runs, prepend=-1))

    @cached_property
    def gaps(self) -> Floats:
        """The time from each row to the next; 0 between runs."""
        return np.diff(self.times) * (np.diff(self.runs) == 0)

    @cached_property
    def step(self) -> float:
        return 1.0 if self.discrete else float(np.median(self.gaps[self.gaps > 0]))

    @cached_property
    def quickest(self) -> float:
        """The least time that a state would take over its whole range, at a pace that it plainly reaches."""
        least = np.inf
        for state in range(self.states.shape[1]):
            times, values, runs = self._measurements(state)
            if len(values) < 3:
                continue
            inner = np.flatnonzero(runs[2:] == runs[:-2]) + 1
            values[inner] = np.median(
                [values[inner - 1], values[inner], values[inner + 1]], axis=0
            )  # outliers
            reach, lag = np.ptp(values), 2
            plain = np.clip(6 * self.roughness(state), reach / 50, reach / 2)
            while lag < len(times):
                rises, spans = abs(values[lag:] - values[:-lag]), times[lag:] - times[:-lag]
                moved = (rises > plain) & (runs[lag:] == runs[:-lag])
                least = min(least, (reach * spans[moved] / rises[moved]).min(initial=np.inf))
                lag *= 2
        return float(least)

    @cached_property
    def long_gap(self) -> float:
        return float(np.quantile(self.gaps[self.gaps > 0], 0.9))

    @cached_property
    def stiff(self) -> bool:
        """Whether some rows catch motion that would be over many times between others."""
        uneven = not self.discrete and self.long_gap > _STIFF * self.gaps[self.gaps > 0].min()
        return bool(uneven and self.long_gap > _STIFF * self.quickest)

    def mesh(self) -> Mesh:
        rows = np.arange(len(self.times))
        return Mesh(self.gaps, self._shares(), self.inputs[:-1], rows, self.runs, self.stiff)

    def _shares(self) -> Floats:
        """Drift grows with time, unless the sampling slows down as the motion does."""
        shares, joined = self.gaps / self.step, self.gaps > 0
        if self.stiff:
            return joined.astype(float)
        rises = np.diff(self.states, axis=0)[joined] ** 2
        advantage = 0.0
        for column in rises.T:
            if (seen := column > 0).any():
                own = shares[joined][seen]
                spread = np.log(np.mean(column[seen] / own) / np.mean(column[seen])) + np.log(own).mean()
                advantage += seen.sum() * spread
        return joined.astype(float) if advantage > 2 * rises.shape[0] and not self.discrete else shares

    def filled(self, fallback: Floats) -> Floats:
        """The states with gaps bridged by straight lines, and `fallback` where a run has no measurement."""
        filled = self.states.copy()
        ends = np.append(self.firsts[1:], len(filled))
        for run, state in zip(*np.nonzero(np.add.reduceat(np.isnan(filled), self.firsts)), strict=True):
            rows = slice(self.firsts[run], ends[run])
            times, values = self.times[rows], filled[rows, state]
            seen = np.isfinite(values)
            values[:] = np.interp(times, times[seen], values[seen]) if seen.any() else fallback[state]
        return filled

    def roughness(self, state: int) -> float:
        """An upper estimate of the noise, from divided differences; infinite if there are none."""
        times, values, runs = self._measurements(state)
        least = np.inf
        for order in range(1, min(5, len(times))):
            windows = np.flatnonzero(runs[order:] == runs[:-order])[:, None] + np.arange(order + 1)
            windows = windows[:: 1 + len(windows) // 5000]
            if len(windows) > 2 * (order - 1):
                apart = (times[windows][:, :, None] - times[windows][:, None]) / self.step
                weights = 1 / (apart + np.eye(order + 1)).prod(axis=2)
                differences = abs((weights * values[windows]).sum(axis=1)) / np.linalg.norm(weights, axis=1)
                least = min(least, 1.25 * np.sort(differences)[: math.ceil(0.95 * len(windows))].mean())
        return least

    def pace(self, state: int, noise: float) -> tuple[float, float]:
        """The state's typical rate, and the time in which it moves clear of its noise."""
        times, values, runs = self._measurements(state)
        rate, span, lag = np.nan, np.nan, 1
        while lag < len(times) and (within := runs[lag:] == runs[:-lag]).any():
            rises, spans = (values[lag:] - values[:-lag])[within], (times[lag:] - times[:-lag])[within]
            span, rise = float(np.median(spans)), float(np.mean(rises**2))
            rate = np.sqrt(max(rise - 2 * noise**2, rise / 10)) / span
            if rise > 8 * noise**2 or 8 * lag > len(times) / (runs[-1] + 1):
                break
            lag *= 2
        return rate, span

    def excerpt(self, size: int, stride: int) -> "Tracks":
        """About `size` rows: every `stride`th, in stretches spread evenly over the data."""
        within = np.arange(len(self.times)) - self.firsts[self.runs]
        rows = np.flatnonzero(within % stride == 0)
        within, length = within[rows] // stride, size // 10
        stretches = np.cumsum(within % length == 0) - 1
        wanted = max(1, round((stretches[-1] + 1) * min(1.0, size / len(rows))))
        chosen = np.isin(stretches, np.linspace(0, stretches[-1], wanted).round())
        rows, stretches, within = rows[chosen], stretches[chosen], within[chosen]
        breaks = (np.diff(stretches, prepend=0) > 1) | (within == 0)
        return Tracks(
            self.times[rows], self.states[rows], self.inputs[rows], np.cumsum(breaks) - 1, self.discrete
        )

    def _measurements(self, state: int) -> tuple[Floats, Floats, Indices]:
        seen = np.isfinite(self.states[:, state])
        return self.times[seen], self.states[seen, state], self.runs[seen]
