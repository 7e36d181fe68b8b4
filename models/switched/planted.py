"""Random switched systems, as in appendix D of Berger and others (2022)."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import special_ortho_group

RUN_LENGTH = 10
NOISE = 0.05
LARGEST_ENTRY = 9.9  # so that the true matrices lie within bound − gap


@dataclass(frozen=True)
class Planted:
    matrices: np.ndarray  # (modes, states, states)
    runs: np.ndarray  # (runs, RUN_LENGTH + 1, states)
    modes: np.ndarray  # (steps,)

    @property
    def x(self) -> np.ndarray:
        return self.runs[:, :-1].reshape(len(self.modes), -1)

    @property
    def y(self) -> np.ndarray:
        return self.runs[:, 1:].reshape(len(self.modes), -1)


def similar_to_diagonal(states: int, rng: np.random.Generator) -> np.ndarray:
    while True:
        basis = rng.normal(size=(states, states))
        matrix = basis * rng.uniform(-1, 1, states) @ np.linalg.inv(basis)
        if np.abs(matrix).max() <= LARGEST_ENTRY:
            return matrix


def rotation(states: int, rng: np.random.Generator) -> np.ndarray:
    """A uniformly random rotation, slightly damped."""
    return rng.uniform(0.8, 0.99) * special_ortho_group.rvs(states, random_state=rng)


def plant(states: int, modes: int, steps: int, seed: int, rotating: bool = False) -> Planted:
    """Runs from [−1, 1]ⁿ with a random mode and uniform process noise at each step."""
    rng = np.random.default_rng([states, modes, seed])
    draw = rotation if rotating else similar_to_diagonal
    matrices = np.array([draw(states, rng) for _ in range(modes)])
    chosen = rng.integers(modes, size=(steps // RUN_LENGTH, RUN_LENGTH))
    rows = [rng.uniform(-1, 1, (len(chosen), states))]
    for mode in chosen.T:
        noise = rng.uniform(-NOISE, NOISE, rows[0].shape)
        rows.append(np.einsum("kij,kj->ki", matrices[mode], rows[-1]) + noise)
    return Planted(matrices, np.stack(rows, axis=1), chosen.ravel())
