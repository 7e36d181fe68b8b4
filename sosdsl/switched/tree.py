"""The tree search of Berger and others on some of the steps: matrices that explain them, or a refutation."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.deadline import Deadline
from sosdsl.switched import branching, jit
from sosdsl.switched.convex import MARGIN, constraints, empty_sets
from sosdsl.switched.exact import Refutation
from sosdsl.switched.problem import Problem
from sosdsl.switched.projection import Pool, Sets

type Centre = Callable[[Problem], Floats | None]  # a matrix inside the set that some steps leave for one mode

MOST_MULTIPLIERS = 2_000_000  # a longer refutation takes too long to check and too much room to save

_SECONDS_BETWEEN_CLOCKS = 0.02


@dataclass(frozen=True)
class Outcome:
    """Neither `matrices` nor `refutation` is set if the nodes, the time or the proof's room ran out."""

    nodes: int
    depth: int
    matrices: Floats | None = None
    refutation: Refutation | None = None


def explore(
    problem: Problem,
    steps: Indices,
    modes: int,
    budget: int,
    deadline: Deadline,
    centre: Centre | None = None,
) -> Outcome:
    """Expands about `budget` nodes at most. Without `centre`, a set's candidate is its least-norm point."""
    part = problem.take(steps)
    pool, scale = constraints(part, shrink=1 - MARGIN)
    (_, columns), states = pool.x.shape, len(part.y)
    levels = min(part.count, modes * (2 * columns + 8)) + 2
    recentre = functools.partial(_recentre, part, centre) if centre else None
    status, spent = branching.TOO_DEEP, 0
    while status == branching.TOO_DEEP:
        sets = empty_sets(pool, levels)
        tree = _root(pool, sets, modes, budget)
        status, levels = _advance(pool, sets, tree, budget, deadline, recentre), 2 * levels
        spent += int(tree.counters[branching.EXPANDED])
    depth = int(tree.counters[branching.DEEPEST])
    if status == branching.EXPLAINED:
        candidates = tree.candidate[tree.level[tree.counters[branching.DEPTH]]]
        return Outcome(spent, depth, matrices=candidates.reshape(modes, states, columns))
    node_count, term_count = tree.counters[branching.NODES], tree.counters[branching.TERMS]
    if status != branching.REFUTED or node_count > len(tree.nodes) or term_count > len(tree.terms):
        return Outcome(spent, depth)
    proof, terms = tree.nodes[:node_count].copy(), tree.terms[:term_count]
    branches = proof[:, 1] >= 0
    used = np.unique(proof[branches, 1])
    proof[branches, 1] = np.searchsorted(used, proof[branches, 1])
    refutation = Refutation(
        problem=part.take(used - columns),
        places=steps[used - columns],
        modes=modes if len(used) > 1 else None,  # no matrix at all explains a lone step
        nodes=proof,
        terms=np.searchsorted(used, terms),
        weights=tree.weights[:term_count] / scale[terms, None],
    )
    return Outcome(spent, depth, refutation=refutation)


def _advance(
    pool: Pool,
    sets: Sets,
    tree: branching.Tree,
    budget: int,
    deadline: Deadline,
    recentre: Callable[[branching.Tree], None] | None,
) -> int:
    """Runs in stretches, since a node takes from a microsecond to a second."""
    status, stretch = branching.PAUSED, 1
    while status == branching.PAUSED and deadline.remaining > 0:
        nodes, start = min(stretch, budget - int(tree.counters[branching.EXPANDED])), time.monotonic()
        if nodes <= 0:
            break
        status = jit.run(branching.advance, deadline, pool, sets, tree, nodes)
        if recentre is None:
            quick = time.monotonic() - start < _SECONDS_BETWEEN_CLOCKS
            stretch = 2 * stretch if quick else max(1, stretch // 4)
        elif status == branching.PAUSED:
            recentre(tree)
    return status


def _root(pool: Pool, sets: Sets, modes: int, budget: int) -> branching.Tree:
    (count, columns), states = pool.x.shape, pool.y.shape[1]
    levels, _, cuts, rows = sets.direction.shape
    leaves = budget * modes
    room = min(leaves * cuts, MOST_MULTIPLIERS // rows)
    belief = np.empty((levels, columns + states + 2, count))
    belief[0, :columns], belief[0, columns:-2] = pool.bound * pool.x.T, pool.y.T
    belief[0, -1] = (belief[0, :columns] ** 2).sum(axis=0) + pool.met**2
    belief[0, -2] = belief[0, -1] / (belief[0, -1] + (pool.y**2).max(axis=1))
    return branching.Tree(
        counters=np.zeros(5, np.intp),
        step=np.zeros(levels, np.intp),
        order=np.zeros((levels, modes), np.intp),
        children=np.zeros(levels, np.intp),
        tried=np.zeros(levels, np.intp),
        level=np.zeros((levels, modes), np.intp),
        cited=np.zeros(count, np.intp),
        marks=np.zeros((levels, 4), np.intp),
        members=np.arange(count),
        candidate=np.zeros((levels, states * columns)),
        belief=belief,
        score=np.empty(count + modes),
        nodes=np.empty((min(2 * leaves, room), 3), np.intp),
        terms=np.empty(room, np.intp),
        weights=np.empty((room, rows)),
    )


def _recentre(part: Problem, centre: Centre, tree: branching.Tree) -> None:
    depth = tree.counters[branching.DEPTH]
    taken = tree.order[np.arange(depth), tree.tried[:depth] - 1]
    members = tree.step[:depth][taken == taken[-1]] - len(part.x)
    matrix = centre(part.take(np.sort(members)))
    if matrix is not None:
        tree.candidate[depth] = matrix.ravel()
