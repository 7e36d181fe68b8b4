"""The tree search's inner loops: choosing a step, trying each mode for it, and recording the proof.

They run as plain Python until `jit` swaps in Numba's versions.
"""

import math
from typing import NamedTuple

from sosdsl.arrays import Floats, Indices
from sosdsl.switched.projection import EMPTY, FEASIBLE, STALLED, Pool, Sets, error_of, project

PAUSED, EXPLAINED, REFUTED, TOO_DEEP = range(STALLED + 1, STALLED + 5)
DEPTH, DEEPEST, EXPANDED, NODES, TERMS = range(5)  # the places in `Tree.counters`


class Tree(NamedTuple):
    """The path to the current node, and the proof so far. Level k + 1 holds the mode changed at depth k."""

    counters: Indices
    step: Indices  # (levels,): the constraint that is branched on
    order: Indices  # (levels, modes): the children's modes, likeliest first
    children: Indices  # (levels,)
    tried: Indices  # (levels,)
    level: Indices  # (levels, modes): where each mode's set is held; 0 for a mode with no steps
    cited: Indices  # (constraints,): whether a leaf below its branch uses it
    marks: Indices  # (levels, 4): the proof's nodes and terms where this node, and its latest child, begin
    members: Indices  # (constraints,): scratch
    candidate: Floats  # (levels, states · columns)
    belief: Floats  # (levels, columns + states + 2, constraints): see `_observe`
    score: Floats  # (constraints + modes,): scratch
    nodes: Indices  # (room, 3): as in `Refutation`
    terms: Indices  # (room,)
    weights: Floats  # (room, rows)


def advance(pool: Pool, sets: Sets, tree: Tree, nodes: int) -> int:
    """Expands up to `nodes` nodes, depth first. After PAUSED, the newest candidate may be replaced."""
    counters = tree.counters
    for _ in range(nodes):
        depth = counters[DEPTH]
        counters[EXPANDED] += 1
        if depth + 1 == len(tree.step):
            return TOO_DEEP
        if not _branch(pool, tree, depth):
            return EXPLAINED
        while True:
            tried = tree.tried[depth]
            needless = tried > 0 and tree.cited[tree.step[depth]] == 0
            if needless:
                _hoist(tree, depth)
            if needless or tried == tree.children[depth]:
                depth -= 1
                if depth < 0:
                    return REFUTED
                continue
            status = _try_child(pool, sets, tree, depth)
            if status == STALLED:
                return STALLED
            if status == FEASIBLE:
                break
        counters[DEPTH] = depth + 1
        counters[DEEPEST] = max(counters[DEEPEST], depth + 1)
    return PAUSED


def _branch(pool: Pool, tree: Tree, depth: int) -> bool:
    """Of the steps that no candidate explains, takes the one likely to have the fewest live children."""
    count, columns = pool.x.shape
    states, modes, score = pool.y.shape[1], tree.level.shape[1], tree.score
    children = 1  # modes without steps are interchangeable, so only the first is tried
    while children < modes and tree.level[depth, children - 1] > 0:
        children += 1
    for k in range(count):
        score[k] = 0.0
    for mode in range(children):
        survival = tree.belief[tree.level[depth, mode], columns + states]
        for k in range(count):
            score[k] += survival[k]
    for above in range(depth):
        score[tree.step[above]] = math.inf
    while True:
        step, least = count, math.inf
        for k in range(columns, count):
            if score[k] < least:
                step, least = k, score[k]
        if step == count:
            return False
        for mode in range(children):
            if error_of(pool, step, tree.candidate, tree.level[depth, mode], 0, states) <= pool.allowed[step]:
                score[step] = math.inf
        if score[step] == least:
            break
    for mode in range(children):  # an insertion sort by the step's negative log-likelihood
        belief = tree.belief[tree.level[depth, mode]]
        variance = belief[columns + states + 1, step]
        surprise = states * math.log(variance)
        for row in range(states):
            surprise += belief[columns + row, step] ** 2 / variance
        place = mode
        while place > 0 and score[place - 1] > surprise:
            score[place], tree.order[depth, place] = score[place - 1], tree.order[depth, place - 1]
            place -= 1
        score[place], tree.order[depth, place] = surprise, mode
    tree.step[depth], tree.children[depth], tree.tried[depth] = step, children, 0
    tree.marks[depth, 0], tree.marks[depth, 1] = tree.counters[NODES], tree.counters[TERMS]
    _record(tree, tree.order[depth - 1, tree.tried[depth - 1] - 1] if depth else 0, step, children)
    return True


def _try_child(pool: Pool, sets: Sets, tree: Tree, depth: int) -> int:
    step, mode = tree.step[depth], tree.order[depth, tree.tried[depth]]
    old, new = tree.level[depth, mode], depth + 1
    columns, blocks, unknowns = pool.x.shape[1], sets.point.shape[1], sets.point.shape[2]
    rows = sets.direction.shape[3]
    tree.tried[depth] += 1
    tree.cited[step] = 0
    tree.marks[depth, 2], tree.marks[depth, 3] = tree.counters[NODES], tree.counters[TERMS]
    count = columns
    for above in range(new):
        if tree.order[above, tree.tried[above] - 1] == mode:
            tree.members[count] = tree.step[above]
            count += 1
    first = 0  # the row that is furthest off is the likeliest to fail
    for block in range(blocks):
        if abs(tree.belief[old, columns + block, step]) > abs(tree.belief[old, columns + first, step]):
            first = block
    for turn in range(blocks):
        block = (first + turn) % blocks
        sets.active[new, block] = sets.active[old, block]
        for i in range(unknowns):
            sets.point[new, block, i] = sets.point[old, block, i]
        for j in range(sets.active[old, block]):
            sets.source[new, block, j] = sets.source[old, block, j]
            sets.multiplier[new, block, j] = sets.multiplier[old, block, j]
            for i in range(rows):
                sets.direction[new, block, j, i] = sets.direction[old, block, j, i]
            for i in range(unknowns):
                sets.basis[new, block, j, i] = sets.basis[old, block, j, i]
            for i in range(j + 1):
                sets.triangle[new, block, j, i] = sets.triangle[old, block, j, i]
        status = project(pool, sets, new, block, tree.members, count)
        if status == EMPTY:
            _record_leaf(sets, tree, new, block, mode, columns)
        if status != FEASIBLE:
            return status
        for i in range(unknowns):
            tree.candidate[new, block * unknowns + i] = sets.point[new, block, i]
    for other in range(tree.level.shape[1]):
        tree.level[new, other] = new if other == mode else tree.level[depth, other]
    _observe(pool, tree.belief[old], tree.belief[new], step)
    return FEASIBLE


def _observe(pool: Pool, old: Floats, new: Floats, step: int) -> None:
    """Conditions a Gaussian stand-in for a mode's set on one step, by Potter's square-root filter.

    It only guides the branching. For each step it holds Σ^½x, the residual of the mean, a guess at the
    chance that the step fits, and the variance of its prediction.
    """
    count, columns = pool.x.shape
    states = pool.y.shape[1]
    survival, variance = new[columns + states], new[columns + states + 1]
    total = old[columns + states + 1, step]
    along = survival  # borrowed until the residuals are done
    for k in range(count):
        along[k] = 0.0
    for i in range(columns):
        factor = old[i, step] / total
        for k in range(count):
            along[k] += factor * old[i, k]
    damping = 1 / (1 + pool.met[step] / math.sqrt(total))
    for i in range(columns + states):
        factor = old[i, step] * (damping if i < columns else 1.0)
        for k in range(count):
            new[i, k] = old[i, k] - factor * along[k]
    for k in range(count):
        survival[k], variance[k] = 0.0, pool.met[k] * pool.met[k]
    for i in range(columns):
        for k in range(count):
            variance[k] += new[i, k] * new[i, k]
    for i in range(columns, columns + states):
        for k in range(count):
            survival[k] = max(survival[k], new[i, k] * new[i, k])
    for k in range(count):
        survival[k] = variance[k] / (variance[k] + survival[k])


def _record(tree: Tree, mode: int, step: int, count: int) -> None:
    """Past the proof's room the counters still run, so that the overflow shows."""
    at = tree.counters[NODES]
    if at < len(tree.nodes):
        tree.nodes[at, 0], tree.nodes[at, 1], tree.nodes[at, 2] = mode, step, count
    tree.counters[NODES] += 1


def _record_leaf(sets: Sets, tree: Tree, level: int, block: int, mode: int, columns: int) -> None:
    count = 0
    for j in range(sets.active[level, block]):
        k, at = sets.source[level, block, j], tree.counters[TERMS] + count
        multiplier = sets.multiplier[level, block, j]
        if k >= columns and multiplier > 0.0:
            tree.cited[k] = 1
            count += 1
            if at < len(tree.terms):
                tree.terms[at] = k
                for row in range(tree.weights.shape[1]):
                    tree.weights[at, row] = multiplier * sets.direction[level, block, j, row]
    tree.counters[TERMS] += count
    _record(tree, mode, -1 - block, count)


def _hoist(tree: Tree, depth: int) -> None:
    """A child refuted without this node's step refutes the node: its proof takes the node's place."""
    nodes, terms = tree.counters[NODES], tree.counters[TERMS]
    if nodes > len(tree.nodes) or terms > len(tree.terms):
        return
    node_shift = tree.marks[depth, 2] - tree.marks[depth, 0]
    term_shift = tree.marks[depth, 3] - tree.marks[depth, 1]
    tree.nodes[tree.marks[depth, 2], 0] = tree.nodes[tree.marks[depth, 0], 0]
    for at in range(tree.marks[depth, 2], nodes):
        for i in range(3):
            tree.nodes[at - node_shift, i] = tree.nodes[at, i]
    for at in range(tree.marks[depth, 3], terms):
        tree.terms[at - term_shift] = tree.terms[at]
        for i in range(tree.weights.shape[1]):
            tree.weights[at - term_shift, i] = tree.weights[at, i]
    tree.counters[NODES], tree.counters[TERMS] = nodes - node_shift, terms - term_shift
