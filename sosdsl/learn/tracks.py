"""The runs end to end, with what can be read from them before any model is fitted."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.data.runs import Run
from sosdsl.errors import Error
from sosdsl.learn.mesh import Mesh

_CROSSINGS = 4.0  # of its range by the quickest motion in a long gap, from which data are stiff
_ROWS_IN_A_DECADE = 30
_REPLICATES = 20.0  # gaps this much shorter than all others are between repeats of one measurement


@dataclass(frozen=True)
class Tracks:
    times: Floats
    states: Floats  # NaN where unmeasured
    inputs: Floats
    runs: Indices  # the run of each row
    discrete: bool
    resumed: np.ndarray | bool = False  # for each run, whether it is only a later piece of a real one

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
        return float(np.median(self.gaps[self.apart]))

    @cached_property
    def apart(self) -> np.ndarray:
        """The gaps that are more than a way to give replicates times of their own."""
        gaps = np.sort(self.gaps[self.gaps > 0])
        leaps = np.flatnonzero((gaps[1:] > _REPLICATES * gaps[:-1]) & (gaps[1:] <= self.long_gap))
        return self.gaps > (gaps[leaps[-1]] if len(leaps) and not self.stiff else 0)

    @cached_property
    def crossings(self) -> Floats:
        """For each state, the time that its whole range would take at the highest pace it plainly reaches."""
        return np.array([self._crossing(state) for state in range(self.states.shape[1])])

    def _crossing(self, state: int) -> float:
        times, values, runs = self._despiked(state)
        if len(values) < 3:
            return np.inf
        reach, lag, least = np.ptp(values), 2, np.inf
        plain = np.clip(6 * self.roughness(state), reach / 50, reach / 2)
        while lag < len(times):
            rises, spans = abs(values[lag:] - values[:-lag]), times[lag:] - times[:-lag]
            moved = (rises > plain) & (runs[lag:] == runs[:-lag])
            least = (reach * spans[moved] / rises[moved]).min(initial=least)
            lag *= 2
        return float(least)

    @property
    def quickest(self) -> float:
        return float(self.crossings.min())

    @cached_property
    def long_gap(self) -> float:
        return float(np.quantile(self.gaps[self.gaps > 0], 0.9, method="higher"))

    @cached_property
    def stiff(self) -> bool:
        """Whether some rows catch motion that would be over many times between others."""
        uneven = not self.discrete and self.long_gap > _CROSSINGS * self.gaps[self.gaps > 0].min()
        return bool(uneven and self.long_gap > _CROSSINGS * self.quickest)

    def mesh(self) -> Mesh:
        rows = np.arange(len(self.times))
        return Mesh(self.gaps, self._shares(), self.inputs[:-1], rows, self.runs, self.stiff)

    def _shares(self) -> Floats:
        """Drift grows with time, unless the sampling slows down as the motion does."""
        shares, joined = self.gaps / self.step, self.apart
        if self.stiff:
            return joined.astype(float)
        rises = np.diff(self.states, axis=0)[joined] ** 2
        advantage = 0.0
        for column in rises.T:
            if (seen := column > 0).any():
                own = shares[joined][seen]
                spread = np.log(np.mean(column[seen] / own) / np.mean(column[seen])) + np.log(own).mean()
                advantage += seen.sum() * spread
        return np.where(joined, 1.0, shares) if advantage > 2 * rises.shape[0] else shares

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
                offsets = (times[windows][:, :, None] - times[windows][:, None]) / self.long_gap
                weights = 1 / (offsets + np.eye(order + 1)).prod(axis=2)
                differences = abs((weights * values[windows]).sum(axis=1)) / np.linalg.norm(weights, axis=1)
                differences.sort()
                usual = 1.25 * differences[: math.ceil(0.95 * len(windows))].mean()
                # The median decides only where outliers swell the mean. Counts can have a median of 0.
                least = min(least, usual, max(2.2 * differences[len(windows) // 2], usual / 4))
        return least

    def pace(self, state: int, noise: float) -> tuple[float, float]:
        """The state's typical rate, and the time in which it moves clear of its noise."""
        times, values, runs = self._measurements(state)
        distinct = (np.diff(times, prepend=-np.inf) >= self.gaps[self.apart].min()) | (
            np.diff(runs, prepend=-1) > 0
        )
        times, values, runs = times[distinct], values[distinct], runs[distinct]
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
        return self._regrouped(rows, breaks)

    def thinned(self, stride: int) -> "Tracks":
        """Every `stride`th row; but more just after a start, and enough with each decade of gaps."""
        gaps, within = np.append(0, self.gaps), np.arange(len(self.times)) - self.firsts[self.runs]
        decades = np.log10(np.where(gaps > 0, gaps, self.step)).round()
        _, groups, counts = np.unique(decades, return_inverse=True, return_counts=True)
        early = 2 ** np.log2(np.maximum(within / 8, 1)).astype(np.intp)
        strides = np.minimum((counts // _ROWS_IN_A_DECADE).clip(1, stride)[groups], early)
        rows = np.flatnonzero(within % strides == 0)
        return self._regrouped(rows, within[rows] == 0)

    def spans(self, known: np.ndarray) -> Floats:
        """For each link, the time between the `known` rows around it; 0 if its run has none on one side."""
        rows = np.arange(len(known))
        before = np.maximum.accumulate(np.where(known, rows, 0))[:-1]
        after = np.minimum.accumulate(np.where(known, rows, rows[-1])[::-1])[::-1][1:]
        return (self.times[after] - self.times[before]) * (self.runs[before] == self.runs[after])

    def cut_at(self, links: np.ndarray) -> "Tracks":
        return self._regrouped(np.arange(len(self.times)), np.append(True, links | (self.gaps == 0)))

    def _regrouped(self, rows: Indices, begins: np.ndarray) -> "Tracks":
        """These rows, with a new run at each that `begins` one."""
        real = self.firsts[~np.broadcast_to(self.resumed, self.firsts.shape)]
        runs, resumed = np.cumsum(begins) - 1, ~np.isin(rows[begins], real)
        return Tracks(self.times[rows], self.states[rows], self.inputs[rows], runs, self.discrete, resumed)

    def spread(self, state: int) -> float:
        """Its standard deviation; or more, if the state rests nearly all the time."""
        return float(max(np.std(self._measurements(state)[1]), np.ptp(self._despiked(state)[1]) / 8))

    def _despiked(self, state: int) -> tuple[Floats, Floats, Indices]:
        """With each value the median of three neighbours, which removes lone outliers."""
        times, values, runs = self._measurements(state)
        inner = np.flatnonzero(runs[2:] == runs[:-2]) + 1
        before, after = values[inner - 1], values[inner + 1]
        values[inner] = values[inner].clip(np.minimum(before, after), np.maximum(before, after))
        return times, values, runs

    def _measurements(self, state: int) -> tuple[Floats, Floats, Indices]:
        seen = np.isfinite(self.states[:, state])
        return self.times[seen], self.states[seen, state], self.runs[seen]
