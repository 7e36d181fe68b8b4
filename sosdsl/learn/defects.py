"""By how much each link of a path misses the field, with the slopes that Newton's method needs."""

from typing import Protocol

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.learn.field import Field
from sosdsl.learn.hermite import HermiteDefects
from sosdsl.learn.mesh import Mesh
from sosdsl.learn.radau import RadauDefects


class Defects(Protocol):
    values: Floats  # (links, states)
    by_start: Floats  # (links, states, states): the slopes of `values` by the link's first node
    by_end: Floats
    sound: bool  # whether a path without defects is a solution
    unseen_growth: float  # the e-folds of an instability that its links are too long to show

    def slopes(self, directions: Floats) -> Floats:
        """(links, states, directions): of `values`, along directions of the unknowns."""

    def errors(self) -> Floats:
        """(links, states): a generous estimate of what each link's length costs in accuracy."""

    def between(self, links: Indices, fractions: Floats) -> Floats:
        """The states at these fractions of these links."""


def defects_of(field: Field, mesh: Mesh, path: Floats, unknowns: Floats, floors: Floats | float) -> Defects:
    if field.layout.model.discrete:
        return _MapDefects(field, mesh, path, unknowns)
    if mesh.stiff:
        return RadauDefects(field, mesh, path, unknowns, floors)
    return HermiteDefects(field, mesh, path, unknowns)


class _MapDefects:
    """x₁ − f(x₀)."""

    sound, unseen_growth = True, 0.0

    def __init__(self, field: Field, mesh: Mesh, path: Floats, unknowns: Floats) -> None:
        self._field, self._starts, self._unknowns = field, mesh.points(path[:-1]), unknowns
        images, jacobians = field.rates_and_jacobians(self._starts, unknowns)
        self.values, self.by_start = path[1:] - images, -jacobians
        self.by_end = np.broadcast_to(np.eye(field.states), jacobians.shape)

    def slopes(self, directions: Floats) -> Floats:
        return -self._field.design(self._starts, self._unknowns, directions)

    def errors(self) -> Floats:
        return np.zeros_like(self.values)

    def between(self, links: Indices, fractions: Floats) -> Floats:
        return self._starts[links, : self._field.states]
