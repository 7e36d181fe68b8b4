"""How well a fit predicts data: the mean R² of its runs."""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.data.runs import Data, Run
from sosdsl.errors import Error, Undecided
from sosdsl.fit.result import Result
from sosdsl.learn.exact import tightened
from sosdsl.learn.field import Field
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.smoothing import loose_paths
from sosdsl.learn.tracks import Tracks, steps_of


def score(result: Result, data: Data) -> float:
    """Each run is simulated from its first row, and R² is averaged over the states that vary in it.

    A run that blows up scores −inf. A table of rates with no times is scored on its rates.
    """
    simulator, scores = Simulator(result.dynamics), []
    discrete = result.layout.model.discrete
    for run in data.runs:
        if run.times is None and run.rates is not None:
            whole = np.isfinite(run.states).all(axis=1)
            rates = simulator.f(run.states[whole], run.inputs[whole] if run.inputs.shape[1] else None)
            scores.append(_explained(run.rates[whole], rates))
        elif run.times is None and not discrete:
            raise Error(f"run {run.name} has neither times nor rates, so there is nothing to score")
        elif len((run := _from_first_measurement(run)).states) > 1:
            scores.append(_explained(run.states, simulate_run(simulator, run, _start(result, run))))
    if np.isnan(scores).all():
        raise Error("no measurement varies within a run, so R² is undefined")
    return float(np.nanmean(scores))


def simulate_run(simulator: Simulator, run: Run, start: Floats) -> Floats:
    """The states at the run's rows; NaN after a blow-up."""
    times, inputs, rows = run.times, run.inputs, np.arange(len(run.states))
    if simulator.dynamics.discrete:
        rows = steps_of((run,))[0].astype(np.intp)
        times = np.arange(rows[-1] + 1.0)
        inputs = inputs[np.searchsorted(rows, times, side="right") - 1]
    return simulator.run(start, times, inputs if inputs.shape[1] else None)[0][rows]


def _from_first_measurement(run: Run) -> Run:
    rows = slice(np.isfinite(run.states).any(axis=1).argmax(), None)
    return Run(
        run.name, None if run.times is None else run.times[rows], run.states[rows], run.inputs[rows], None
    )


def _start(result: Result, run: Run) -> Floats:
    """The first row, with what it lacks fitted to the run."""
    first = run.states[0]
    if np.isfinite(first).all() or np.isnan(first).all():
        return np.nan_to_num(first)
    model, field = result.layout.model, Field(result.layout)
    learning = replace(model.learning, initial={}, initial_from_data=True, noise="auto")
    problem = PathProblem(replace(model, learning=learning), Tracks.of((run,), model.discrete), ())
    guides = [None, *(np.array([*start.values()]) for start in result.estimate.initial[:2])]
    fits = []
    for guide in guides:
        loose = loose_paths(problem, field, result.proof.values, guide)
        loose = replace(loose, levels=0.05 * loose.spreads).settled()
        fits += [tightened(loose, 0 * loose.drift)] if loose.solved else []
    if not fits:
        raise Undecided(f"no start could be fitted for the unmeasured states of run {run.name}")
    best = min(fits, key=lambda fit: (fit.drift.any(), fit.cost))
    return best.fitted_starts()[0]


def _explained(measured: Floats, predicted: Floats) -> float:
    shares = []
    for values, model in zip(measured.T, predicted.T, strict=True):
        seen = np.isfinite(values)
        if seen.any() and np.ptp(values[seen]) > 0:
            with np.errstate(over="ignore"):
                missed = np.mean((values - model)[seen] ** 2) / values[seen].var()
            shares.append(-np.inf if np.isnan(missed) else 1 - missed)
    return float(np.mean(shares)) if shares else np.nan
