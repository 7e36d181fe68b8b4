"""The degree of a condition's certificate, and what it costs."""

import math

from sosdsl.clauses.space import Space


def least_degree(space: Space, degree: int) -> int:
    """The lowest degree that can serve a polynomial of this degree, with each constraint in play."""
    return usable_degree(space, max(degree, space.constraint_degree))


def usable_degree(space: Space, degree: int) -> int:
    """An odd degree is half the work of the next even one, but only linear multipliers reach it."""
    return degree + degree % 2 if space.is_curved or not space.nonnegative else degree


def is_complete(space: Space, degree: int) -> bool:
    """Whether a theorem says that each nonnegative polynomial of this degree has a certificate of it."""
    if space.is_curved:  # the S-lemma
        return degree <= 2 and len(space.nonnegative + space.zero) == 1 and not space.directions
    if degree <= 1 or space.positions <= 1:  # Farkas; Markov and Lukács
        return degree == 0 or space.positions <= 1 or not space.directions
    # Quadratics: everywhere, and on a rectangle or a triangle (Anstreicher and Burer).
    planar = space.positions == 2 and (len(space.nonnegative) <= 3 or not space.constraint_degree)
    return degree == 2 and not space.directions and (planar or not space.nonnegative)


def points_needed(space: Space, degree: int) -> int:
    """The most points at which the identity is matched. Its Newton step costs their cube."""
    return math.comb(space.positions + degree, degree) * max(1, math.comb(space.directions + 1, 2))
