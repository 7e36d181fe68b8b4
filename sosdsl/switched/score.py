"""How well a switched system's simulations follow measured runs."""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.errors import Error
from sosdsl.switched.problem import Problem
from sosdsl.switched.runtime import SwitchedSystem, continues


def mean_r_squared(system: SwitchedSystem, problem: Problem) -> float:
    """Over states, and over unbroken stretches of steps. Lone steps are pooled, as one stretch."""
    x, y = problem.x.T, problem.y.T
    starts = np.flatnonzero(~continues(x, y))
    counts = np.diff(starts, append=len(x))
    scores = []
    for count in np.unique(counts):
        steps = starts[counts == count, None] + np.arange(count)
        predicted, measured = expected_paths(system, x[steps]), y[steps]
        if count == 1:
            predicted, measured = predicted.swapaxes(0, 1), measured.swapaxes(0, 1)
        else:
            first = x[steps[:, :1], : len(system.states)]
            predicted, measured = np.hstack([first, predicted]), np.hstack([first, measured])
        spread = np.square(measured - measured.mean(axis=1, keepdims=True)).sum(axis=1)
        with np.errstate(all="ignore"):
            missed = np.nan_to_num(np.square(measured - predicted).sum(axis=1), nan=np.inf, posinf=np.inf)
        for errors, variations in zip(missed, spread, strict=True):
            if variations.any():  # a state that never moves has no R²
                scores.append(1 - np.mean(errors[variations > 0] / variations[variations > 0]))
    if not scores:
        raise Error("the states never change in these data, so there is no R²")
    return float(np.mean(scores))


def expected_paths(system: SwitchedSystem, x: Floats) -> Floats:
    """The state after each of the steps x, (runs, steps, columns), from the first state and the inputs alone.

    Under a chain it is the mean over all sequences of modes, which obeys a linear recursion of its own.
    """
    (runs, steps, _), n, switching = x.shape, len(system.states), system.switching
    if len(switching.guard):
        inputs = x[:, np.minimum(np.arange(steps + 1), steps - 1), n : len(switching.centre)]
        return system.run(x[:, 0, :n], np.arange(steps + 1), inputs)[0][:, 1:]
    paths, chances = np.empty((runs, steps, n)), switching.start
    parts = chances[:, None, None] * x[:, 0]  # the mean of (columns if the mode is j, else 0)
    with np.errstate(all="ignore"):
        for step in range(steps):
            parts[:, :, n:] = chances[:, None, None] * x[:, step, n:]
            moved = parts @ system.matrices.transpose(0, 2, 1)
            paths[:, step] = moved.sum(axis=0)
            parts[:, :, :n] = np.tensordot(switching.transition, moved, (0, 0))
            chances = chances @ switching.transition
    return paths
