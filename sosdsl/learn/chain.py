"""Least squares for a path whose rows each hold one node or two neighbours: a banded system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from sosdsl.arrays import Floats, Indices

_NUDGE = 0.02  # the relative change in weights from which a trace is found


@dataclass(frozen=True)
class Chain:
    """The slopes of weighed rows: on single states, on links, and on the first node of each run."""

    singles: Floats  # (nodes, states), squared
    by_start: Floats  # (links, states, states)
    by_end: Floats
    firsts: Indices
    by_first: Floats  # (runs, rows, states)

    @cached_property
    def _band(self) -> Floats:
        band = _band_of(self.by_start, self.by_end, self.firsts, self.by_first)
        band[0] = band[0] * (1 + 1e-15) + self.singles.ravel()
        return band

    @cached_property
    def _factor(self) -> Floats:
        factor, failed = lapack.dpbtrf(self._band, lower=1)
        return factor * np.nan if failed else factor

    def solve(self, forces: Floats) -> Floats:
        """The normal equations, for forces of shape (nodes, states, columns). NaN if they are singular."""
        flat = forces.reshape(self.singles.size, forces.shape[2])
        return lapack.dpbtrs(self._factor, flat, lower=1)[0].reshape(forces.shape) if flat.size else forces

    def forces(self, on_links: Floats, on_firsts: Floats) -> Floats:
        """The transposed slopes times values for the rows, each with a last axis of columns."""
        forces = np.zeros((*self.singles.shape, on_links.shape[2]))
        forces[:-1] = self.by_start.mT @ on_links
        forces[1:] += self.by_end.mT @ on_links
        forces[self.firsts] += self.by_first.mT @ on_firsts
        return forces

    def on_links(self, moves: Floats) -> Floats:
        return self.by_start @ moves[:-1] + self.by_end @ moves[1:]

    @cached_property
    def log_determinant(self) -> float:
        return float(2 * np.log(self._factor[0]).sum())

    def covariances(self) -> tuple[Floats, Floats]:
        """Blocks of H⁻¹: each node's with itself, and with the next.

        The factor gives Σₖ = Cₖ + AₖΣₖ₊₁Aₖᵀ, which is summed over spans that double.
        """
        nodes, size = self.singles.shape
        blocks, columns = np.zeros((nodes, 3 * size, size)), np.arange(size)[:, None]
        blocks[:, columns + np.arange(2 * size), columns] = self._factor.T.reshape(nodes, size, 2 * size)
        roots = np.linalg.inv(blocks[:, :size]).mT
        gains = -(roots @ blocks[:, size : 2 * size].mT)[:-1]
        own, carried, span = roots @ roots.mT, gains, 1
        while span < nodes:
            own[:-span] += carried @ own[span:] @ carried.mT
            carried, span = carried[:-span] @ carried[span:], 2 * span
        return own, gains @ own[1:]

    def spent_by_singles(self, state: int, squared_weights: Floats) -> float:
        added = np.zeros_like(self._band)
        added[0, state :: self.singles.shape[1]] = squared_weights
        return self._leverage(added)

    def spent_by_links(self, state: int) -> float:
        rows = slice(state, state + 1)
        added = _band_of(self.by_start[:, rows], self.by_end[:, rows], self.firsts[:0], self.by_first[:0])
        return self._leverage(added)

    def _leverage(self, added: Floats) -> float:
        """tr(H⁻¹·added), which is the slope of log det H: one more factorisation gives it."""
        factor, _ = lapack.dpbtrf(self._band + _NUDGE * added, lower=1)
        return float(2 * np.log(factor[0] / self._factor[0]).sum() / np.log1p(_NUDGE))


def _band_of(by_start: Floats, by_end: Floats, firsts: Indices, by_first: Floats) -> Floats:
    """The normal matrix of these rows, in LAPACK's lower banded storage."""
    size = by_start.shape[2]
    blocks = np.zeros((len(by_start) + 1, 3 * size, size))
    blocks[:-1, : 2 * size] = np.concatenate([by_start, by_end], axis=2).mT @ by_start
    blocks[1:, :size] += by_end.mT @ by_end
    blocks[firsts, :size] += by_first.mT @ by_first
    columns = np.arange(size)[:, None]
    return blocks[:, columns + np.arange(2 * size), columns].reshape(-1, 2 * size).T
