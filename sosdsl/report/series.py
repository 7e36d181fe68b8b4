"""The data beside the model: states and rates over time, with their residuals."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.fit.result import Result
from sosdsl.report.bands import LEVEL
from sosdsl.report.panels import (
    COLOURS,
    GREY,
    MOST_STATES,
    Canvas,
    Gallery,
    Panel,
    colour,
    dots,
    drawable,
    legend_below,
)
from sosdsl.report.tracks import MOST_BANDS, MOST_ROWS, MOST_RUNS, Track

_ROOM = 1.0  # how many times the data's range a curve may stray before it leaves the picture


def state_gallery(result: Result, tracks: Sequence[Track]) -> Gallery:
    model, estimate = result.model, result.estimate
    start = "its fitted start" if estimate.initial else "its first row"
    caption = f"Dots are measurements. Lines are the model, simulated for each run from {start}"
    lost = ". Where that loses track of the data, it restarts from them at intervals, and has no band"
    caption += lost * any(track.restarted for track in tracks) + "."
    if any(track.band for track in tracks):
        caption += f" Bands hold {LEVEL:.0%} of the refits, and leave out the noise of a measurement."
        caption += f" The first {MOST_BANDS} runs have them." * (len(tracks) > MOST_BANDS)
    panels = [
        Panel(f"{state.name} over time", partial(_draw_state, result, tracks, index))
        for index, state in enumerate(model.states[:MOST_STATES])
    ]
    panels += [
        Panel(f"the input {signal.name} over time", partial(_draw_input, result, tracks, index))
        for index, signal in enumerate(model.inputs[:MOST_STATES])
    ]
    return Gallery("Trajectories", caption + _left_out(result, MOST_ROWS), panels if tracks else [])


def rate_gallery(result: Result, simulator: Simulator) -> Gallery:
    runs = result.data.runs if result.estimate.fitted_to == "rates" else ()
    pairs = []
    for run in runs[:MOST_RUNS]:
        if run.rates is not None:
            whole = np.isfinite(run.states).all(axis=1)
            fitted = simulator.f(run.states[whole], run.inputs[whole] if result.model.inputs else None)
            pairs.append((run.rates[whole], fitted))
    panels = [
        Panel(f"measured against fitted {state.name}'", partial(_draw_rates, pairs, index, f"{state.name}'"))
        for index, state in enumerate(result.model.states[:MOST_STATES])
        if pairs and state.name in result.estimate.misfit
    ]
    caption = (
        "Each measured rate against the model's at the same state. A pattern in the residuals is a misfit."
    )
    return Gallery("Rates", caption + _left_out(result, np.inf), panels)


def _left_out(result: Result, most_rows: float) -> str:
    runs = result.data.runs
    limits = {
        f"{MOST_STATES} states": len(result.model.states) > MOST_STATES,
        f"{MOST_RUNS} runs": len(runs) > MOST_RUNS,
        f"{most_rows:,} rows of a run": any(len(run.states) > most_rows for run in runs),
    }
    passed = [limit for limit, is_passed in limits.items() if is_passed]
    return f" Only the first {' and '.join(passed)} are drawn." if passed else ""


def _with_residuals(canvas: Canvas) -> tuple[Axes, Axes]:
    above, below = canvas.subplots(2, 1, sharex=True, height_ratios=(3, 1))
    below.axhline(0, color=GREY, linewidth=0.8)
    below.set_ylabel("residual")
    canvas.align_ylabels()
    return above, below


def _draw_state(result: Result, tracks: Sequence[Track], index: int, canvas: Canvas) -> None:
    state = result.model.states[index]
    measured = np.concatenate([track.run.states[:, index] for track in tracks])
    is_seen = bool(np.isfinite(measured).any())
    has_residuals = is_seen and result.estimate.fitted_to != "rates"
    above, below = _with_residuals(canvas) if has_residuals else (canvas.subplots(),) * 2
    for number, track in enumerate(tracks):
        shade, values = colour(number), track.run.states[:, index]
        # Matplotlib hides a label that begins with an underscore.
        name = f"run {track.run.name}" if track.run.name.isdigit() else f" {track.run.name}"
        label = name if 1 < len(tracks) <= len(COLOURS) else None
        above.plot(track.dense, track.curve[:, index], color=shade, linewidth=1.3, label=label)
        dots(above, track.times, values, shade, len(measured))
        if has_residuals:
            dots(below, track.times, values - track.fitted[:, index], shade, len(measured))
        if track.band:
            reach = 1e3 * np.nanmax(abs(track.curve[:, index]))
            low, high = (
                drawable(end[:, index].clip(-reach, reach)) for end in (track.band.low, track.band.high)
            )
            above.fill_between(track.dense, low, high, color=shade, alpha=0.2, linewidth=0)
    keep_in_view(above, measured if is_seen else np.concatenate([track.fitted[:, index] for track in tracks]))
    above.set_ylabel(state.name + " (not measured)" * (not is_seen))
    _label_time(below, result)
    legend_below(canvas, above)


def keep_in_view(axes: Axes, values: Floats, side: str = "y") -> None:
    """A curve that blows up must not flatten the data."""
    values = values[np.isfinite(drawable(values))]
    if len(values) and (room := _ROOM * np.ptp(values)):
        low, high = axes.get_ylim() if side == "y" else axes.get_xlim()
        axes.set(**{f"{side}lim": (max(low, values.min() - room), min(high, values.max() + room))})


def _draw_input(result: Result, tracks: Sequence[Track], index: int, canvas: Canvas) -> None:
    axes = canvas.subplots()
    for number, track in enumerate(tracks):
        inputs = drawable(track.run.inputs[:, index])
        axes.step(track.times, inputs, where="post", color=colour(number), linewidth=1.2)
    axes.set_ylabel(f"{result.model.inputs[index].name} (input)")
    _label_time(axes, result)


def _draw_rates(pairs: Sequence[tuple[Floats, Floats]], index: int, name: str, canvas: Canvas) -> None:
    above, below = _with_residuals(canvas)
    crowd = sum(len(measured) for measured, _ in pairs)
    for number, (measured, fitted) in enumerate(pairs):
        dots(above, fitted[:, index], measured[:, index], colour(number), crowd)
        dots(below, fitted[:, index], (measured - fitted)[:, index], colour(number), crowd)
    ends = above.get_xlim()
    above.plot(ends, ends, color=GREY, linewidth=0.8, zorder=1, scalex=False)
    above.set_ylabel(f"measured {name}")
    below.set_xlabel(f"fitted {name}")
    below.locator_params("x", nbins=5)


def _label_time(axes: Axes, result: Result) -> None:
    axes.set_xlabel("step" if result.model.discrete else "time")
    axes.locator_params("x", nbins=6, steps=[1, 2, 5, 10])  # years must not run into each other
