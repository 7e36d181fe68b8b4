"""Moves matrices that nearly explain the steps as little as it takes to explain them all."""

import math

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.deadline import Deadline
from sosdsl.switched import jit, projection
from sosdsl.switched.convex import MARGIN, constraints, empty_sets
from sosdsl.switched.problem import Problem, largest, whiten

_ROUNDS = 40
_STEPS_PER_COLUMN = 8  # the worst steps that join a mode's constraints in each round
_CONCESSIONS = (0.0, 0.3, 0.6, 0.85)  # shares of a mode's worst overshoot that a round may leave


def repair(problem: Problem, target: Floats, start: Floats, deadline: Deadline) -> Floats | None:
    """Alternates giving each step its best mode, first by `start`, with projecting `target` onto the steps.

    Where a mode's steps admit no matrix, its worst error is lowered, so that steps can change hands.
    """
    bound = float(problem.tolerance.bound)
    matrices = np.clip(start, -bound, bound)
    watched = np.zeros(problem.count, bool)
    pending = start is not target
    for _ in range(_ROUNDS):
        errors = problem.errors(matrices)
        strain = errors.min(axis=0) / problem.allowed
        if strain.max() <= 1 and not pending:
            return matrices
        owners, moved = errors.argmin(axis=0), False
        for mode in range(len(matrices)):
            own = np.flatnonzero(owners == mode)
            overshoot = strain[own].max(initial=0.0) - 1
            if deadline.remaining <= 0 or not len(own) or (overshoot <= 0 and not pending):
                continue
            steps = problem.take(own)
            worst = steps.strain(target[mode, None]) if pending else strain[own]
            watched[own[largest(worst, _STEPS_PER_COLUMN * len(problem.x))]] = True
            part = problem.take(own[watched[own]])
            # In this metric the nearest matrix is the one that adds the least squared error.
            metric = whiten(steps.x / steps.allowed, floor=1 / bound**2 / steps.count)
            for concession in _CONCESSIONS:
                found = _project(part, target[mode], metric, concession * max(overshoot, 0.0), deadline)
                if found is not None:
                    matrices[mode], moved = np.clip(found, -bound, bound), True
                    break
        if not moved and not pending:
            break
        pending = False
    return None


def _project(
    part: Problem, target: Floats, metric: Floats, overshoot: float, deadline: Deadline
) -> Floats | None:
    pool, _ = constraints(part, shrink=2 * MARGIN)
    extra = overshoot * pool.allowed
    extra[: len(part.x)] = 0
    pool = pool._replace(
        x=pool.x @ metric.T,
        y=pool.y - pool.x @ target.T,
        cut=pool.cut + extra,
        met=pool.met + extra,
        bound=math.inf,
    )
    sets, members = empty_sets(pool, levels=1), np.arange(len(pool.x))
    for block in range(sets.point.shape[1]):
        status = jit.run(projection.project, deadline, pool, sets, 0, block, members, len(members))
        if status != projection.FEASIBLE:
            return None
    return target + sets.point.reshape(target.shape) @ metric
