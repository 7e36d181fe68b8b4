"""Moving points onto a set, in floats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sosdsl.arrays import Floats

_STEPS = 60
_PROBE = 1e-7  # of a finite difference, in widths
_DAMPING = 1e-12  # keeps the step finite where faces are parallel


@dataclass(frozen=True)
class Projection:
    """Onto the points within `low` and `high` where the first `inequalities` levels are >= 0, the rest 0."""

    levels: Callable[[Floats], Floats]  # (points, variables) to (points, constraints)
    inequalities: int
    low: Floats
    high: Floats
    widths: Floats  # the unit of distance along each variable

    def apply(self, points: Floats, tolerance: float, enough: float = np.inf) -> Floats:
        """Gauss-Newton steps on the violated constraints, until `enough` points are within `tolerance`.

        The points that did not get there are dropped.
        """
        points = points.clip(self.low, self.high)
        arrived, moving = np.zeros(len(points), dtype=bool), np.arange(len(points))
        with np.errstate(all="ignore"):
            for _ in range(_STEPS):
                distances, normals = self._linearised(points[moving])
                furthest = abs(distances).max(axis=1)
                arrived[moving[furthest <= tolerance]] = True
                far = furthest > tolerance  # an undefined point is neither
                if arrived.sum() >= enough or not far.any():
                    break
                moving = moving[far]
                points[moving] = self._stepped(points[moving], distances[far], normals[far])
        return points[arrived]

    def _linearised(self, points: Floats) -> tuple[Floats, Floats]:
        """The signed distance to each violated constraint, and its unit normal."""
        count, size = points.shape
        probes = points + _PROBE * np.vstack([np.zeros(size), np.diag(self.widths)])[:, None]
        levels = self.levels(probes.reshape(-1, size))
        levels = levels.reshape(size + 1, count, levels.shape[1])
        here, slopes = levels[0], np.moveaxis(levels[1:] - levels[0], 0, 2) / _PROBE
        steepness = np.sqrt(np.vecdot(slopes, slopes)) + 1e-300
        here[:, : self.inequalities] = np.minimum(here[:, : self.inequalities], 0)
        return here / steepness, np.nan_to_num(slopes * ((here != 0) / steepness)[:, :, None])

    def _stepped(self, points: Floats, distances: Floats, normals: Floats) -> Floats:
        distances = distances.clip(-1e3, 1e3)[:, :, None]
        # A variable that presses on its bound stays there, or clipping would undo most of each step.
        descent = (normals.mT @ distances)[:, :, 0]
        normals = normals * (points != np.where(descent > 0, self.low, self.high))[:, None]
        system = normals @ normals.mT + _DAMPING * np.eye(normals.shape[1])
        moves = (normals.mT @ np.linalg.solve(system, distances))[:, :, 0]
        return (points - self.widths * moves).clip(self.low, self.high)
