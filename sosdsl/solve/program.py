"""The convex problem that every fit comes down to, as plain arrays over a vector z of unknowns.

A polynomial identity q(x; z) = Σ g(x)·v(x)ᵀQv(x), with each Q ⪰ 0, is matched at points that determine it.
"""

from dataclasses import dataclass
from typing import Literal

from sosdsl.arrays import Floats, Indices

type Status = Literal["optimal", "infeasible", "stalled"]


@dataclass(frozen=True)
class Affine:
    """The vector `matrix @ z[columns] + offset`."""

    columns: Indices
    matrix: Floats
    offset: Floats

    def at(self, unknowns: Floats) -> Floats:
        return self.matrix @ unknowns[self.columns] + self.offset


@dataclass(frozen=True, eq=False)
class Blocks:
    """Gram blocks with one basis: block b adds `weights[b, p] * basis[p] @ Q[b] @ basis[p]` at point p."""

    basis: Floats  # (points, size), with orthogonal columns of mean square 1; size 1 makes Q a number
    weights: Floats  # (blocks, points): the multipliers g, of order one and of either sign


@dataclass(frozen=True)
class Identity:
    """`values` equals the sum of all blocks of `cone` at each point. The blocks span all the points.

    Identities on sets of one shape share their `cone` object.
    """

    values: Affine
    cone: tuple[Blocks, ...]


@dataclass(frozen=True)
class Program:
    """The constraints. They stay the same for many objectives, and need not bound every unknown."""

    size: int
    identities: tuple[Identity, ...]
    nonnegative: tuple[Affine, ...]


@dataclass(frozen=True)
class Objective:
    """Minimise Σr² over `squares`, plus Σ|r| over `absolute`, plus the one largest |r| over `largest`."""

    squares: tuple[Affine, ...] = ()
    absolute: tuple[Affine, ...] = ()
    largest: tuple[Affine, ...] = ()

    def at(self, unknowns: Floats) -> float:
        total = sum(float((part.at(unknowns) ** 2).sum()) for part in self.squares)
        total += sum(float(abs(part.at(unknowns)).sum()) for part in self.absolute)
        return total + max((float(abs(part.at(unknowns)).max(initial=0)) for part in self.largest), default=0)


@dataclass(frozen=True)
class Solution:
    """`factors[i][j]` is (blocks, size, size): an L with Q = LLᵀ for `identities[i].cone[j]`.

    "infeasible" is the solver's numerical opinion, never a proof. "stalled" carries the best iterate.
    """

    status: Status
    unknowns: Floats
    factors: tuple[tuple[Floats, ...], ...]
