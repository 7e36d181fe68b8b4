"""The runs of a fit, each with the model's trajectory through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.ensemble import Ensemble
from sosdsl.codegen.simulator import Simulator
from sosdsl.data.runs import Run
from sosdsl.fit.result import Result
from sosdsl.report.bands import Band, band_of
from sosdsl.report.panels import drawable

MOST_RUNS = 20
MOST_ROWS = 2000
MOST_BANDS = 4

_SMOOTH = 160  # points on a curve
_RTOL = 1e-5
_LOST = 4  # misfits
_MOST_LOST, _FEW_LOST = 0.2, 0.05  # of the rows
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
    runs, is_map = result.data.runs, result.model.discrete
    clocks = [np.arange(float(len(run.states))) if is_map else run.times for run in runs]
    ensemble = Ensemble([refit.dynamics for refit in refits]) if refits else None
    tracks: list[Track] = []
    for index, (whole, times) in enumerate(zip(runs[:MOST_RUNS], clocks, strict=False)):
        is_scatter = whole.times is None and whole.rates is not None
        if times is None or is_scatter or len(times) < 2 or not np.isfinite(_start(result, index)).all():
            continue
        run = Run(whole.name, times[:MOST_ROWS], whole.states[:MOST_ROWS], whole.inputs[:MOST_ROWS], None)
        starts = np.array([_start(refit, index) for refit in refits])
        tracks.append(
            _track(result, simulator, index, run, ensemble if len(tracks) < MOST_BANDS else None, starts)
        )
    return tracks


def _track(
    result: Result, simulator: Simulator, index: int, run: Run, refits: Ensemble | None, starts: Floats
) -> Track:
    times = np.asarray(run.times)
    end = times[-1] + _BEYOND * np.ptp(times) * (bool(refits) and not result.model.inputs)
    between = np.arange(end) if result.model.discrete else np.linspace(times[0], end, _SMOOTH)
    dense = np.union1d(times, between)
    curve = _simulated(simulator, run, _start(result, index), dense)
    fitted = curve[np.searchsorted(dense, times)]
    lost = _lost_rows(result, run, fitted)
    if lost.mean() <= _MOST_LOST:
        draws = refits.run(starts, dense, _held(run, dense), _RTOL, own_starts=True) if refits else None
        return Track(run, times, dense, curve, fitted, False, None if draws is None else band_of(draws))
    length = 1 + int(lost.argmax())
    while length and lost.mean() > _FEW_LOST:
        length //= 3
        curve, fitted = _in_stretches(simulator, run, dense, curve, fitted, max(length, 1))
        lost = _lost_rows(result, run, fitted)
    return Track(run, times, dense[: len(curve)], curve, fitted, True, None)


def _start(result: Result, index: int) -> Floats:
    if index < len(result.estimate.initial):
        return np.array([*result.estimate.initial[index].values()])
    return result.data.runs[index].states[0]


def _simulated(simulator: Simulator, run: Run, start: Floats, times: Floats) -> Floats:
    return drawable(simulator.run(start, times, _held(run, times), _RTOL)[0])


def _held(run: Run, times: Floats) -> Floats:
    return run.inputs[np.searchsorted(np.asarray(run.times), times, side="right") - 1]


def _lost_rows(result: Result, run: Run, fitted: Floats) -> np.ndarray:
    """Where a whole simulation misses by far more than the fit did, as for chaos or a drifting state."""
    misfit = result.estimate.misfit if result.estimate.fitted_to == "trajectories" else {}
    misfits = np.array([misfit.get(state.name, np.inf) for state in result.model.states])
    floor = 10 * _RTOL * result.layout.scaling.scales[: len(misfits)]
    residuals = run.states - np.where(np.isnan(fitted), np.inf, fitted)
    return (abs(residuals) > _LOST * misfits + floor).any(axis=1)


def _in_stretches(
    simulator: Simulator, run: Run, dense: Floats, curve: Floats, fitted: Floats, length: int
) -> tuple[Floats, Floats]:
    """The curve and its values at the rows, simulated afresh from the measurements every `length` rows."""
    rows = np.searchsorted(dense, np.asarray(run.times))
    curve, fitted = curve[: rows[-1] + 1].copy(), fitted.copy()
    for first, last in pairwise([*range(length, len(rows) - 1, length), len(rows) - 1]):
        start = np.where(np.isnan(run.states[first]), fitted[first], run.states[first])
        if np.isfinite(start).all():
            times = dense[rows[first] : rows[last] + 1]
            curve[rows[first] + 1 : rows[last] + 1] = _simulated(simulator, run, start, times)[1:]
            fitted[first + 1 : last + 1] = curve[rows[first + 1 : last + 1]]
    return curve, fitted
