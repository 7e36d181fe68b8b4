"""Steps as scaled constraints, and the room that it takes to project onto them."""

import numpy as np

from sosdsl.switched import projection
from sosdsl.switched.problem import Problem

# Cuts stay this share of the gap inside what is claimed, which leaves the exact checks room for rounding.
MARGIN = 0.01

_NORMS = {"linf": projection.LINF, "l1": projection.L1, "l2": projection.L2}


def constraints(problem: Problem, shrink: float) -> tuple[projection.Pool, np.ndarray]:
    """The entries' bounds and the steps, with `shrink` of the gap taken off `eps` and `bound`.

    Each is divided by a scale, which is returned too, so that all are of one size.
    """
    tolerance, columns = problem.tolerance, len(problem.x)
    gap, bound = float(tolerance.gap), float(tolerance.bound)
    sizes = np.concatenate([np.ones(columns), problem.sizes])
    allowed = np.concatenate([np.full(columns, bound), problem.allowed])
    scale = np.maximum(sizes, 1e-9 * allowed)
    x = np.concatenate([np.eye(columns), problem.x.T]) / scale[:, None]
    y = np.concatenate([np.zeros((columns, len(problem.y))), problem.y.T]) / scale[:, None]
    allowed, room = allowed / scale, gap * sizes / scale
    cut = allowed - shrink * room
    pool = projection.Pool(
        np.ascontiguousarray(x),
        np.ascontiguousarray(y),
        cut,
        cut + MARGIN * room,
        allowed - MARGIN / 2 * room,
        _NORMS[tolerance.norm],
        float(cut[0]),
    )
    return pool, scale


def empty_sets(pool: projection.Pool, levels: int) -> projection.Sets:
    states, columns = pool.y.shape[1], pool.x.shape[1]
    rows = 1 if pool.norm == projection.LINF else states
    each, unknowns = (levels, states // rows), rows * columns
    return projection.Sets(
        point=np.zeros((*each, unknowns)),
        active=np.zeros(each, np.intp),
        source=np.empty((*each, unknowns + 1), np.intp),
        direction=np.empty((*each, unknowns + 1, rows)),
        multiplier=np.empty((*each, unknowns + 1)),
        basis=np.empty((*each, unknowns + 1, unknowns)),
        triangle=np.empty((*each, unknowns + 1, unknowns + 1)),
        work=np.empty(unknowns + 1),
    )
