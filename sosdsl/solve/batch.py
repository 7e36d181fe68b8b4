"""The standard form that every solver gets, well scaled and with whitened unknowns u:

minimise ‖squares·u + misses‖² + linear·u + cost·x  subject to  matrix·u + offset = 𝒜x, with x ⪰ 0.

u is a run of groups of one width; most parts have one. Only the first rows, the links, see several groups.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.solve.dense import times, transposed_times
from sosdsl.solve.layout import Layout


@dataclass(frozen=True)
class Batch:
    """Parts of one shape, along the first axis of each array."""

    layout: Layout
    owners: Indices  # the group that each row after the links sees
    links: Floats  # (parts, groups × width, rows): the matrix's first rows, transposed
    local: Floats  # (parts, rows, width): its other rows, each over the columns of its own group
    offset: Floats
    squares: Floats  # (parts, groups, width + 1, width)
    misses: Floats  # (parts, groups, width + 1)
    linear: Floats
    metric: Floats  # weights of u² in the norm that is kept moderate where the optimum is not unique
    room: Floats  # how large that norm may grow before anything holds it back
    first_fit: Floats  # a u that fits the objective's rows, whatever the constraints say
    unwhiten: Floats  # (parts, groups, width, width): from u to z; zero along what nothing determines
    row_scales: Floats  # what each row was divided by

    def only(self, index: int) -> Batch:
        arrays = (getattr(self, item.name)[index : index + 1] for item in fields(self)[2:])
        return Batch(self.layout, self.owners, *arrays)

    @cached_property
    def runs(self) -> list[tuple[slice, slice]]:
        """The rows after the links, in runs that see one group, each with the group's place in u."""
        width, edges = (
            self.local.shape[2],
            np.flatnonzero(np.diff(self.owners, prepend=-1, append=-1)).tolist(),
        )
        return [
            (slice(start, stop), slice(self.owners[start] * width, (self.owners[start] + 1) * width))
            for start, stop in pairwise(edges)
        ]

    @cached_property
    def hessian(self) -> Floats:
        return 2 * (self.squares.mT @ self.squares)

    def objective(self, unknowns: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient of the objective's terms in u."""
        misses = times(self.squares, self.by_group(unknowns)) + self.misses
        gradient = 2 * transposed_times(self.squares, misses).reshape(unknowns.shape) + self.linear
        return np.einsum("bgr,bgr->b", misses, misses) + np.vecdot(self.linear, unknowns), gradient

    def by_group(self, unknowns: Floats) -> Floats:
        return unknowns.reshape(*self.squares.shape[:2], self.squares.shape[3])

    def times_local(self, local: Floats, unknowns: Floats) -> Floats:
        """`local` is laid out like the batch's own."""
        if not self.links.size:
            return times(local, unknowns)
        values = np.empty(local.shape[:2])
        for rows, group in self.runs:
            values[:, rows] = times(local[:, rows], unknowns[:, group])
        return values

    def transposed_times_local(self, local: Floats, values: Floats) -> Floats:
        if not self.links.size:
            return transposed_times(local, values)
        total = np.zeros(self.linear.shape)
        for rows, group in self.runs:
            total[:, group] += transposed_times(local[:, rows], values[:, rows])
        return total

    def times(self, unknowns: Floats) -> Floats:
        rows = self.times_local(self.local, unknowns)
        return np.hstack([transposed_times(self.links, unknowns), rows]) if self.links.size else rows

    def transposed_times(self, values: Floats) -> Floats:
        linked = self.links.shape[2]
        total = self.transposed_times_local(self.local, values[:, linked:])
        return total + times(self.links, values[:, :linked]) if linked else total
