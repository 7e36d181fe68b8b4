"""The runs of a fit, each with the model's trajectory through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.data.runs import Run
from sosdsl.fit.result import Result
from sosdsl.learn.tracks import steps_of
from sosdsl.report.bands import Band, band_of

MOST_RUNS = 20
MOST_ROWS = 2000
MOST_BANDS = 4

_SMOOTH = 160  # points on a curve
_RTOL = 1e-5
_STRETCHES, _SHORTEST_STRETCH = 25, 5
_LOST = 4  # misfits
_BEYOND = 0.5  # a forecast goes this share of the run's span past its end


@dataclass(frozen=True)
class Track:
    """`curve` holds the model's states at the times `dense`, and `fitted` those at the run's `times`."""

    run: Run
    times: Floats
    dense: Floats
    curve: Floats
    fitted: Floats
    restarted: bool
    band: Band | None


def trace(result: Result, simulator: Simulator, refits: Sequence[Result] = ()) -> list[Track]:
    """Of the first runs that have times and a start."""
    runs = result.data.runs[:MOST_RUNS]
    is_map = result.model.discrete
    others = [Simulator(refit.dynamics) for refit in refits]
    tracks: list[Track] = []
    for index, whole in enumerate(runs):
        is_scatter = whole.times is None and (whole.rates is not None or not is_map)
        if is_scatter or len(whole.states) < 2 or not np.isfinite(_start(result, index)).all():
            continue
        times = (steps_of(result.data.runs)[index] if is_map else np.asarray(whole.times))[:MOST_ROWS]
        rates = None if whole.rates is None else whole.rates[:MOST_ROWS]
        run = Run(whole.name, times, whole.states[:MOST_ROWS], whole.inputs[:MOST_ROWS], rates)
        has_band = bool(refits) and len(tracks) < MOST_BANDS
        end = times[-1] + _BEYOND * np.ptp(times) * (has_band and not result.model.inputs)
        dense = np.arange(end + 1) if is_map else np.union1d(times, np.linspace(times[0], end, _SMOOTH))
        inputs = run.inputs[np.searchsorted(times, dense, side="right") - 1]
        rows = np.searchsorted(dense, times)
        curve = _simulated(simulator, _start(result, index), dense, inputs)
        fitted, band = curve[rows], None
        if restarted := _loses_track(result, run.states - np.nan_to_num(fitted, nan=np.inf)):
            _restart(simulator, run, rows, dense, inputs, curve, fitted)
            dense, curve = dense[: rows[-1] + 1], curve[: rows[-1] + 1]
        elif has_band:
            pairs = zip(refits, others, strict=True)
            band = band_of(np.array([_simulated(s, _start(r, index), dense, inputs) for r, s in pairs]))
        tracks.append(Track(run, times, dense, curve, fitted, restarted, band))
    return tracks


def _start(result: Result, index: int) -> Floats:
    if index < len(result.estimate.initial):
        return np.array([*result.estimate.initial[index].values()])
    return result.data.runs[index].states[0]


def _loses_track(result: Result, residuals: Floats) -> bool:
    """Whether a whole simulation misses by far more than the fit did, as for chaos or a drifting state."""
    if result.estimate.fitted_to != "trajectories":
        return False
    misfits = np.array([result.estimate.misfit.get(state.name, np.inf) for state in result.model.states])
    floor = 10 * _RTOL * result.layout.scaling.scales[: len(misfits)]
    return bool((abs(residuals) > _LOST * misfits + floor).any(axis=1).mean() > 0.2)


def _simulated(simulator: Simulator, start: Floats, times: Floats, inputs: Floats) -> Floats:
    return simulator.run(start, times, inputs if inputs.shape[1] else None, _RTOL)[0]


def _restart(
    simulator: Simulator,
    run: Run,
    rows: np.ndarray,
    dense: Floats,
    inputs: Floats,
    curve: Floats,
    fitted: Floats,
) -> None:
    """Rewrites `curve` and `fitted` in stretches, each simulated from a measured row."""
    length = max(_SHORTEST_STRETCH, len(rows) // _STRETCHES)
    for first, last in pairwise([*range(length, len(rows) - 1, length), len(rows) - 1]):
        start = np.where(np.isnan(run.states[first]), fitted[first], run.states[first])
        if np.isfinite(start).all():
            stretch = slice(rows[first], rows[last] + 1)
            curve[stretch] = _simulated(simulator, start, dense[stretch], inputs[stretch])
            fitted[first + 1 : last + 1] = curve[rows[first + 1 : last + 1]]
