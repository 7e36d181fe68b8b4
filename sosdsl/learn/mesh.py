"""The nodes of all runs in one chain."""

from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats, Indices

_MOST_DECAY = 10.0  # e-folds of decay in a link, past which Hermite-Simpson collocation lets errors ring


@dataclass(frozen=True)
class Mesh:
    """Link k joins nodes k and k + 1. One that joins two runs has length 0."""

    lengths: Floats
    shares: Floats  # of the drift of a usual sampling step, in variance
    inputs: Floats  # held along each link
    rows: Indices  # the node of each row of the data
    runs: Indices  # the run of each node
    stiff: bool = False
    gauge: Floats | None = None  # (links, states): under relative noise, each state's size over its usual one

    def split(self, pieces: Indices) -> tuple[Mesh, Indices, Floats]:
        """With links cut in equal pieces; and for each new link, the old one and how far along it starts."""
        links = np.repeat(np.arange(len(pieces)), pieces)
        nodes = np.append(0, np.cumsum(pieces))
        runs = np.append(self.runs[links], self.runs[-1])
        finer = Mesh(
            (self.lengths / pieces)[links],
            (self.shares / pieces)[links],
            self.inputs[links],
            nodes[self.rows],
            runs,
            self.stiff,
            None if self.gauge is None else self.gauge[links],
        )
        return finer, links, (np.arange(len(links)) - nodes[links]) / pieces[links]

    def suited_to(self, jacobians: Floats) -> Mesh:
        """Stiff if the field, with these Jacobians at the links, dies away many times over within one."""
        decay = -np.einsum("k,kii->k", self.lengths, jacobians)
        return replace(self, stiff=True) if decay.max() > _MOST_DECAY else self

    def points(self, states: Floats) -> Floats:
        """Rows of states and inputs, from one or several states for each link."""
        rows = states.reshape(-1, states.shape[-1])
        if not self.inputs.shape[1]:
            return rows
        return np.hstack([rows, np.repeat(self.inputs, len(rows) // len(self.inputs), axis=0)])
