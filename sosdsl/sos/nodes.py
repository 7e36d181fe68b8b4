"""A cone in floats, at points whose values determine its members (Löfberg and Parrilo; Papp and Yıldız)."""

from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lapack

from sosdsl.algebra.projection import Projection
from sosdsl.algebra.ring import Terms, float_values, remainder, terms_of
from sosdsl.arrays import Floats
from sosdsl.clauses.space import Space
from sosdsl.solve.program import Blocks
from sosdsl.sos.cone import Cone

_CANDIDATES_IN_A_BOX, _CANDIDATES_IN_A_SET = 4, 1.5  # for each point
_SWEEPS, _DRAWS = 3, 4  # of the Gibbs sampler; the points need only be spread roughly like the set
_ON_THE_SET = 1e-15  # a distance; the multiples of the equalities must vanish to rounding
_WEAKEST_PIVOT = 1e-6  # below this, a residual at the points would be a large remainder on the box


@dataclass(frozen=True, eq=False)
class Nodes:
    """Block b of group k has the factor `to_exact[k] @ L / sqrt(norms[k][b])` in the group's exact basis."""

    points: Floats
    free_values: Floats  # (points, any): the multiples of the set's equalities, unless they vanish there
    blocks: tuple[Blocks, ...]
    to_exact: tuple[Floats, ...]
    norms: tuple[Floats, ...]

    @property
    def total_size(self) -> int:
        return sum(group.basis.shape[1] * len(group.weights) for group in self.blocks)

    @property
    def centre_values(self) -> Floats:
        """The member whose Gram matrices are all I/`total_size`."""
        parts = [group.weights.sum(axis=0) * (group.basis**2).sum(axis=1) for group in self.blocks]
        return np.sum(parts, axis=0) / self.total_size


_nodes: WeakKeyDictionary[Cone, Nodes] = WeakKeyDictionary()


def nodes_of(cone: Cone) -> Nodes:
    if cone not in _nodes:
        _nodes[cone] = _place_nodes(cone)
    return _nodes[cone]


def _place_nodes(cone: Cone) -> Nodes:
    members, multiples = cone.members, []
    points = _inside(cone.space, members)
    if points is None:
        multiples = list(cone.multiples.values())
        polys = members + multiples
        points = _leja_points(_in_window(cone.space, _CANDIDATES_IN_A_BOX * len(polys) + 8), polys)[0]
    free_values = np.linalg.qr(float_values(multiples, points))[0] * np.sqrt(len(points))
    factors = float_values([terms_of(g) for g in cone.space.nonnegative], points).T
    blocks, to_exact, norms = [], [], []
    for group in cone.groups:
        basis, triangle = np.linalg.qr(float_values(group.terms, points) / np.sqrt(len(points)))
        weights = np.array([factors[list(multiplier)].prod(axis=0) for multiplier in group.multipliers])
        norms.append(abs(weights).max(axis=1))
        blocks.append(Blocks(basis * np.sqrt(len(points)), weights / norms[-1][:, None]))
        to_exact.append(np.linalg.inv(triangle))
    return Nodes(points, free_values, tuple(blocks), tuple(to_exact), tuple(norms))


def _inside(space: Space, members: list[Terms]) -> Floats | None:
    """Points of the set that determine the members well; None for a box, or if the set is too thin.

    There the multiples of the equalities vanish, and the solver starts far nearer to its optimum.
    """
    reduced = (remainder(space.nominal(g), space.zero) for g in space.nonnegative if sum(g.degrees()) > 1)
    slanted = [terms_of(g) for g in reduced if g]
    equalities = [terms_of(space.nominal(h)) for h in space.zero]
    if not slanted and not equalities:
        return None
    candidates = _in_window(space, int(_CANDIDATES_IN_A_SET * len(members)) + 60)
    if slanted:
        _wander(space, slanted, candidates)
    if equalities:
        low, high = space.float_window
        projection = Projection(partial(float_values, equalities), 0, low, high, high - low)
        candidates = projection.apply(candidates, _ON_THE_SET, enough=0.9 * len(candidates))
    if len(candidates) < len(members):
        return None
    points, weakest = _leja_points(candidates, members)
    return points if weakest > _WEAKEST_PIVOT else None


def _wander(space: Space, constraints: list[Terms], points: Floats) -> None:
    """Gibbs sampling, in place: each coordinate in turn takes the first of some draws that violates least."""
    count, size = points.shape
    axes = [axis for axis in range(size) if any(m[axis] for poly in constraints for m in poly)]
    for sweep in range(_SWEEPS):
        draws = _in_window(space, _DRAWS * count, seed=sweep + 1).reshape(_DRAWS, count, size)
        for axis in axes:
            trials = np.tile(points, (_DRAWS + 1, 1, 1))
            trials[:-1, :, axis] = draws[:, :, axis]
            violations = -np.minimum(float_values(constraints, trials.reshape(-1, size)), 0).sum(axis=1)
            points[:] = trials[violations.reshape(-1, count).argmin(axis=0), np.arange(count)]


def _in_window(space: Space, count: int, seed: int = 0) -> Floats:
    """Points in Chebyshev's distribution."""
    low, high = space.float_window
    angles = np.random.default_rng(seed).uniform(0, np.pi, (count, len(low)))
    candidates = low + (high - low) * (1 + np.cos(angles)) / 2
    candidates[:, space.free :] = 0
    return candidates


def _leja_points(candidates: Floats, polys: list[Terms]) -> tuple[Floats, float]:
    """The rows that a pivoted LU picks, and its smallest pivot."""
    factors, swaps, _ = lapack.dgetrf(float_values(polys, candidates), overwrite_a=True)
    order = list(range(len(candidates)))
    for row, swap in enumerate(swaps.tolist()):
        order[row], order[swap] = order[swap], order[row]
    return candidates[order[: len(polys)]], abs(factors.diagonal()).min()
