"""How well a fit predicts data: the mean R² of its runs."""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.data.runs import Data, Run
from sosdsl.errors import Error, Undecided
from sosdsl.fit.result import Result
from sosdsl.learn.bridges import recovered
from sosdsl.learn.field import Field
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.tracks import Tracks

_INEXACT = 1e9  # paths that still drift miss less than solutions do, and count only if there are none


def score(result: Result, data: Data) -> float:
    """Each run is simulated from its first row, and R² is averaged over the states that vary in it.

    A run that blows up scores −inf. A table of rates with no times is scored on its rates.
    """
    simulator, scores, timed = Simulator(result.dynamics), [], []
    for run in data.runs:
        if run.times is None and run.rates is not None:
            whole = np.isfinite(run.states).all(axis=1)
            rates = simulator.f(run.states[whole], run.inputs[whole] if run.inputs.shape[1] else None)
            scores.append(_explained(run.rates[whole], rates))
        elif run.times is None and not result.model.discrete:
            raise Error(f"run {run.name} has neither times nor rates, so there is nothing to score")
        elif np.isfinite(run.states).any(axis=1).sum() > 1:
            timed.append(_from_first_measurement(run))
    for run, start in zip(timed, _starts(result, timed), strict=True):
        scores.append(_explained(run.states, simulate_run(simulator, run, start)))
    if np.isnan(scores).all():
        raise Error("no measurement varies within a run, so R² is undefined")
    return float(np.nanmean(scores))


def simulate_run(simulator: Simulator, run: Run, start: Floats) -> Floats:
    """The states at the run's rows; NaN after a blow-up."""
    times = np.arange(float(len(run.states))) if simulator.dynamics.discrete else run.times
    return simulator.run(start, times, run.inputs if run.inputs.shape[1] else None)[0]


def _from_first_measurement(run: Run) -> Run:
    rows = slice(np.isfinite(run.states).any(axis=1).argmax(), None)
    return Run(
        run.name, None if run.times is None else run.times[rows], run.states[rows], run.inputs[rows], None
    )


def _starts(result: Result, runs: list[Run]) -> Floats:
    """The first rows, with what they lack fitted to their runs."""
    starts = np.array([run.states[0] for run in runs]).reshape(-1, len(result.model.states))
    lacking = np.flatnonzero(np.isnan(starts).any(axis=1))
    if not len(lacking):
        return starts
    model, field = result.model, Field(result.layout)
    learning = replace(model.learning, initial={}, initial_from_data=True, noise="auto")
    tracks = Tracks.of(tuple(runs[index] for index in lacking), model.discrete)
    problem, least = PathProblem(replace(model, learning=learning), tracks, ()), np.full(len(lacking), np.inf)
    levels = 0.05 * problem.spreads
    for guide in (None, *(np.array([*start.values()]) for start in result.estimate.initial[:2])):
        fitted = recovered(problem, field, result.proof.values, levels, guide, 0 * levels)
        if fitted.solved:
            missed = np.nansum((fitted.residuals() / fitted.spreads) ** 2, axis=1)
            missed = np.add.reduceat(missed, tracks.firsts) + _INEXACT * fitted.drift.any()
            starts[lacking[missed < least]] = fitted.fitted_starts()[missed < least]
            least = np.minimum(least, missed)
    if np.isinf(least).any():
        raise Undecided("no start could be fitted for the states that the runs' first rows lack")
    return starts


def _explained(measured: Floats, predicted: Floats) -> float:
    shares = []
    for values, model in zip(measured.T, predicted.T, strict=True):
        seen = np.isfinite(values)
        if seen.any() and np.ptp(values[seen]) > 0:
            with np.errstate(over="ignore"):
                missed = np.mean((values - model)[seen] ** 2) / values[seen].var()
            shares.append(-np.inf if np.isnan(missed) else 1 - missed)
    return float(np.mean(shares)) if shares else np.nan
