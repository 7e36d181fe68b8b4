"""The runs end to end, and how their rows are spaced."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.data.runs import Run
from sosdsl.errors import Error
from sosdsl.learn.mesh import Mesh
from sosdsl.learn.noise import magnitudes
from sosdsl.learn.series import Series

_CROSSINGS = 4.0  # of its range by the quickest motion in a long gap, from which data are stiff
_REPLICATES = 20.0  # gaps this much shorter than all others, and than any motion, are between repeats


@dataclass(frozen=True)
class Tracks:
    times: Floats
    states: Floats  # NaN where unmeasured
    inputs: Floats
    runs: Indices  # the run of each row
    discrete: bool
    resumed: np.ndarray | bool = False  # for each run, whether it is only a later piece of a real one
    relative: bool = False  # under `noise relative`

    @classmethod
    def of(cls, runs: tuple[Run, ...], discrete: bool, relative: bool = False) -> Tracks:
        owners = np.repeat(np.arange(len(runs)), [len(run.states) for run in runs])
        if not discrete and (untimed := next((run for run in runs if run.times is None), None)):
            raise Error(f"run {untimed.name} has no time column, which a fit to trajectories needs")
        times = [
            np.arange(float(len(run.states))) if discrete or run.times is None else run.times for run in runs
        ]
        states, inputs = np.vstack([run.states for run in runs]), np.vstack([run.inputs for run in runs])
        return cls(np.concatenate(times), states, inputs, owners, discrete, relative=relative)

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
        brief = _REPLICATES * gaps[:-1] < np.minimum(gaps[1:], self.quickest)
        leaps = np.flatnonzero(brief & (gaps[1:] <= self.long_gap))
        return self.gaps > (gaps[leaps[-1]] if len(leaps) and not self.stiff else 0)

    @cached_property
    def series(self) -> tuple[Series, ...]:
        seen = zip(self.states.T, np.isfinite(self.states.T), strict=True)
        return tuple(Series(self.times[rows], values[rows], self.runs[rows]) for values, rows in seen)

    @cached_property
    def positive(self) -> np.ndarray:
        return (self.states > 0).any(axis=0) & ~(self.states < 0).any(axis=0)

    @cached_property
    def logarithms(self) -> Tracks:
        """The positive states as relative noise sees them."""
        logarithms = np.log(np.column_stack([*map(magnitudes, self.states.T)]))
        states = np.where(self.positive & np.isfinite(self.states), logarithms, self.states)
        return replace(self, states=states, relative=False)

    @property
    def quickest(self) -> float:
        return min(series.crossing for series in self.series)

    def pace(self, state: int, noise: float) -> tuple[float, float]:
        return self.series[state].pace(noise, self.gaps[self.apart].min())

    @cached_property
    def long_gap(self) -> float:
        return float(np.quantile(self.gaps[self.gaps > 0], 0.9, method="higher"))

    @cached_property
    def stiff(self) -> bool:
        """Whether some rows catch motion that would be over many times between others, and dies away."""
        if self.relative:
            return self.logarithms.stiff
        uneven = not self.discrete and self.long_gap > _CROSSINGS * self.gaps[self.gaps > 0].min()
        if not (uneven and self.long_gap > _CROSSINGS * self.quickest):
            return False
        return not any(series.hides_motion(_CROSSINGS * self.quickest) for series in self.series)

    def slows_with_the_motion(self, long: np.ndarray, spans: Floats) -> bool:
        """Whether the `long` links are reached by degrees, as on a logarithmic scale, and hide nothing."""
        if not long.any() or (spans > 3 * np.append(0, spans[:-1]))[long].any():
            return False
        return not any(series.hides_motion(0.99 * spans[long].min()) for series in self.series)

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

    def spans(self, known: np.ndarray) -> Floats:
        """For each link, the time between the `known` rows around it; 0 if its run has none on one side."""
        rows = np.arange(len(known))
        before = np.maximum.accumulate(np.where(known, rows, 0))[:-1]
        after = np.minimum.accumulate(np.where(known, rows, rows[-1])[::-1])[::-1][1:]
        return (self.times[after] - self.times[before]) * (self.runs[before] == self.runs[after])

    def regrouped(self, rows: Indices, begins: np.ndarray) -> Tracks:
        """These rows, with a new run at each that `begins` one."""
        real = self.firsts[~np.broadcast_to(self.resumed, self.firsts.shape)]
        runs, resumed = np.cumsum(begins) - 1, ~np.isin(rows[begins], real)
        times, states, inputs = self.times[rows], self.states[rows], self.inputs[rows]
        return replace(self, times=times, states=states, inputs=inputs, runs=runs, resumed=resumed)
