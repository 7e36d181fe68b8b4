"""A beam search for the few terms that explain the data."""

import numpy as np

from sosdsl.arrays import Floats, Indices

_WIDTH = 48
_USUAL_VOLUME = 10.0  # what a term pays for its variance, when that may be as small as the term
_PATIENCE = 3  # terms added without gain before the search ends; some terms only pay in pairs
# The search works on squares, which lose their small differences when the signal is stronger than this.
_STRONGEST_SIGNAL, _LONGEST_COLUMN = 1e10, 1e13


def best_subsets(
    problem: Floats, variance: float, prices: Floats, count: int, breadth: float = 0.0
) -> list[tuple[float, Indices]]:
    """The cheapest subsets of the columns of [A | b], with their costs, cheapest first.

    A subset costs its prices and its evidence under a normal prior. Each member of the beam carries a partial
    Cholesky factor, from which the gain of every further column follows at once. A term's variance may be
    less than `variance` by up to twice `breadth` in its logarithm.
    """
    gram = problem.T @ problem
    gram *= min(1.0, _STRONGEST_SIGNAL / max(gram[-1, -1], 1e-300))
    size = len(prices)
    scales = np.append(
        np.sqrt(variance / np.maximum(1, variance * gram.diagonal()[:-1] / _LONGEST_COLUMN)), 1.0
    )
    gram = gram * np.outer(scales, scales) + np.diag(np.append(np.ones(size), 0.0))
    keys = np.random.default_rng(0).integers(1 << 56, size=size)

    members, names = np.zeros((1, 0), dtype=np.intp), np.zeros(1, dtype=np.int64)
    factors, costs = np.zeros((1, 0, size + 1)), gram[-1:, -1]
    lengths, overlaps = gram.diagonal()[None, :-1], gram[None, -1, :-1]
    found, idle = [(float(costs[0]), members[0])], 0
    while members.shape[1] < size and idle < _PATIENCE:
        lengths = np.maximum(lengths, 1.0)
        volumes = np.log(lengths)
        volumes -= (volumes - _USUAL_VOLUME).clip(0, 2 * breadth)
        grown = costs[:, None] - overlaps**2 / lengths + volumes + prices
        grown[np.arange(len(members))[:, None], members] = np.inf
        wanted = min(4 * _WIDTH, len(members) * (size - members.shape[1]))
        order = np.argpartition(grown.ravel(), wanted - 1)[:wanted]
        order = order[np.argsort(grown.ravel()[order])]
        _, firsts = np.unique((names[:, None] ^ keys).ravel()[order], return_index=True)
        parents, added = np.divmod(order[np.sort(firsts)[:_WIDTH]], size)
        factors, costs = factors[parents], grown[parents, added]
        pivots = factors[np.arange(len(added)), :, added]
        row = (gram[added] - (pivots[:, None] @ factors)[:, 0]) / np.sqrt(lengths[parents, added])[:, None]
        factors = np.concatenate([factors, row[:, None]], axis=1)
        lengths = lengths[parents] - row[:, :-1] ** 2
        overlaps = overlaps[parents] - row[:, :-1] * row[:, -1:]
        members, names = np.column_stack([members[parents], added]), names[parents] ^ keys[added]
        idle = 0 if costs[0] < found[0][0] else idle + 1
        found = sorted([*found, *zip(costs.tolist(), members, strict=True)], key=lambda pair: pair[0])[:count]
    return found
