"""A cone in floats, at points whose values determine its members (Löfberg and Parrilo; Papp and Yıldız)."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lapack, null_space, orth

from sosdsl.algebra.monomials import Monomial, vandermonde
from sosdsl.algebra.ring import Terms
from sosdsl.arrays import Floats
from sosdsl.solve.program import Blocks
from sosdsl.sos.cone import Cone
from sosdsl.sos.loci import float_values

_CANDIDATES_PER_POINT = 4
_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Nodes:
    """Block b of group k has the factor `to_exact[k] @ L / sqrt(norms[k][b])` in the group's exact basis."""

    places: dict[Monomial, int]
    evaluation: Floats  # (points, places): takes coefficients to values, after reducing by the equalities
    free_values: Floats  # (points, any): the multiples of the equalities that the blocks span
    blocks: tuple[Blocks, ...]
    to_exact: tuple[Floats, ...]
    norms: tuple[Floats, ...]

    def powers(self, monomials: Sequence[Monomial]) -> Floats:
        return self.evaluation[:, [self.places[monomial] for monomial in monomials]]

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
    members = cone.members
    places, spanning = _coefficients(members + cone.ideal)
    own = spanning[:, : len(members)]
    points = _leja_points(cone, list(places), own)
    evaluation, free_values = vandermonde(points, places), np.zeros((len(points), 0))
    if cone.ideal:
        # A polynomial is a part that the blocks span plus multiples of the equalities, which are left out.
        values = evaluation @ own
        evaluation = values @ np.linalg.pinv(spanning, _RANK_TOLERANCE)[: len(members)]
        outside = null_space(own.T, _RANK_TOLERANCE)
        multiples = orth(spanning[:, len(members) :], _RANK_TOLERANCE)
        _, singular, directions = np.linalg.svd(outside.T @ multiples)
        shared = multiples @ directions[(singular > _RANK_TOLERANCE).sum() :].T
        free_values = np.linalg.qr(vandermonde(points, places) @ shared)[0] * np.sqrt(len(points))

    factors = np.array([*(float_values(g, points) for g in cone.space.nonnegative), np.ones(len(points))])
    blocks, to_exact, norms = [], [], []
    for group in cone.groups:
        monomials, coefficients = _coefficients(group.terms)
        basis, triangle = np.linalg.qr(vandermonde(points, monomials) @ coefficients / np.sqrt(len(points)))
        weights = factors[np.array([(*multiplier, -1, -1)[:2] for multiplier in group.multipliers])].prod(
            axis=1
        )
        norms.append(abs(weights).max(axis=1))
        blocks.append(Blocks(basis * np.sqrt(len(points)), weights / norms[-1][:, None]))
        to_exact.append(np.linalg.inv(triangle))
    return Nodes(places, evaluation, free_values, tuple(blocks), tuple(to_exact), tuple(norms))


def _leja_points(cone: Cone, monomials: list[Monomial], members: Floats) -> Floats:
    """The rows that a pivoted LU picks from Chebyshev-distributed candidates."""
    space, count = cone.space, members.shape[1]
    low, high = np.array([[float(end) for end in ends] for ends in space.window]).reshape(-1, 2).T
    angles = np.random.default_rng(0).uniform(0, np.pi, (_CANDIDATES_PER_POINT * count + 8, len(low)))
    candidates = low + (high - low) * (1 + np.cos(angles)) / 2
    candidates[:, space.free :] = 0
    order = np.arange(len(candidates))
    for row, swap in enumerate(lapack.dgetrf(vandermonde(candidates, monomials) @ members)[1].tolist()):
        order[row], order[swap] = order[swap], order[row]
    return candidates[order[:count]]


def _coefficients(polys: Sequence[Terms]) -> tuple[dict[Monomial, int], Floats]:
    """The row of each monomial, and a column for each polynomial."""
    places = {monomial: place for place, monomial in enumerate({m: None for poly in polys for m in poly})}
    coefficients = np.zeros((len(places), len(polys)))
    for column, poly in enumerate(polys):
        for monomial, value in poly.items():
            coefficients[places[monomial], column] = float(value)
    return places, coefficients
