"""Identities that link the equations, but that the optimum does not press on.

Most of the work on a coupled part goes into its links. If the data keep well clear of them, as of a trapping
ball, the rest is solved alone, and each link is then only a search for Gram matrices.
"""

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.solve.guess import free_fit
from sosdsl.solve.parts import Part
from sosdsl.solve.program import Affine, Identity

_CLEARANCE = 0.1  # a link's least value, as a share of its mean


def slack_links(part: Part) -> list[tuple[int, Identity]]:
    """The part's links, if a fit without constraints is clear of them all. A wrong guess only costs time."""
    if not part.links:
        return []
    guess = free_fit(part.squares + part.absolute, part.columns[-1] + 1)
    links = part.identities[: part.links]
    values = (identity.values.at(guess) for _, identity in links)
    return links if all(value.min() > _CLEARANCE * value.mean() for value in values) else []


def held_at(place: int, identity: Identity, unknowns: Floats) -> Part:
    """The identity as a part of its own, with no unknowns left."""
    none, offset = np.empty(0, np.intp), identity.values.at(unknowns)
    return Part(none, [(place, Identity(Affine(none, np.empty((len(offset), 0)), offset), identity.cone))])
