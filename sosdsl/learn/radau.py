"""Defects for stiff fields: x₁ − Φ(x₀), where Φ is one step of the Radau IIA method of order 5.

The method damps fast motion as the field does, and a defect is no larger than a state on any link.
"""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.learn.field import Field
from sosdsl.learn.mesh import Mesh

_STAGES = 3  # an odd number, so that a fast decay keeps its sign
_NODES = np.array([(4 - np.sqrt(6)) / 10, (4 + np.sqrt(6)) / 10, 1.0])
_POWERS = np.arange(1, _STAGES + 1)
# Row i integrates a quadratic from 0 to node i, given its values at the nodes.
_WEIGHTS = (_NODES[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(_NODES[:, None] ** (_POWERS - 1))
_NEWTON_STEPS = 8
_CONVERGED, _ROUNDING = 1e-7, 1e-4  # moves of the stages, in the states' scales
_MOST_GROWTH = 3.0  # e-folds in a link; past 3.6 the method would damp what the field amplifies


class _Step:
    """From each start, the stages Zᵢ = x₀ + h·Σⱼ aᵢⱼ f(Zⱼ), by Newton's method from a straight line.

    Drift can push a start to where the field runs away, as below 0 under x' = −x². Such a link is not
    `sound`: it gets the field linearised along the line, which always has an answer and leads the path back.
    """

    def __init__(self, field: Field, mesh: Mesh, starts: Floats, ends: Floats, unknowns: Floats) -> None:
        self._field, self._mesh, self._starts, self._unknowns = field, mesh, starts, unknowns
        self.weights = mesh.lengths[:, None, None] * _WEIGHTS
        self.stages = line = starts[:, None] + _NODES[:, None] * (ends - starts)[:, None]
        for _ in range(_NEWTON_STEPS):
            if not (moves := self._newton()).max() > _CONVERGED:
                break
        self.outgrowth = _outgrowth(mesh.lengths[:, None, None, None] * self._jacobians)
        self.sound = (moves < _ROUNDING) & ~self.outgrowth.any(axis=1)
        if not self.sound.all():
            self.stages = np.where(self.sound[:, None, None], self.stages, line)
            self._newton()

    def _newton(self) -> Floats:
        """Moves the stages, by no more than the states' scales, and says how far for each link."""
        links, count = self._starts.shape
        self.points = self._mesh.points(self.stages)
        rates, jacobians = self._field.rates_and_jacobians(self.points, self._unknowns)
        self._jacobians = jacobians.reshape(links, _STAGES, count, count)
        pulls = self.weights[:, :, None, :, None] * self._jacobians.transpose(0, 2, 1, 3)[:, None]
        self.matrix = np.eye(_STAGES * count) - pulls.reshape(links, _STAGES * count, _STAGES * count)
        missed = self._starts[:, None] + self.weights @ rates.reshape(links, _STAGES, count) - self.stages
        move = np.linalg.solve(self.matrix, missed.reshape(links, -1, 1)).reshape(missed.shape)
        sizes = abs(move / self._field.layout.scaling.scales[:count]).max(axis=(1, 2))
        self.stages = self.stages + move / np.maximum(sizes, 1)[:, None, None]
        return sizes


def _outgrowth(jacobians: Floats) -> Floats:
    """The e-folds past the method's reach, from h·J at each stage. Gershgorin's discs settle most links."""
    diagonals = np.diagonal(jacobians, axis1=2, axis2=3)
    discs = diagonals - abs(diagonals) + np.einsum("lsij->lsj", abs(jacobians))
    suspect = discs.reshape(len(discs), -1).max(axis=1) > _MOST_GROWTH
    growth = np.zeros(jacobians.shape[:2])
    growth[suspect] = np.linalg.eigvals(jacobians[suspect]).real.max(axis=2)
    return np.maximum(growth - _MOST_GROWTH, 0)


def advanced(field: Field, mesh: Mesh, starts: Floats, unknowns: Floats) -> Floats:
    """Each start, moved along its link."""
    return _Step(field, mesh, starts, starts, unknowns).stages[:, -1]


class RadauDefects:
    """Below its floor, a state is stepped from the floor, and Φ is continued in a straight line."""

    def __init__(
        self, field: Field, mesh: Mesh, path: Floats, unknowns: Floats, floors: Floats | float
    ) -> None:
        self._field, self._mesh, self._unknowns = field, mesh, unknowns
        self._path = raised = np.maximum(path, floors)
        links, count = path[1:].shape
        self.by_end = np.broadcast_to(np.eye(count), (links, count, count))
        try:
            self._step = step = _Step(field, mesh, raised[:-1], raised[1:], unknowns)
            # How the last stage answers to each stage's equation.
            self._answers = np.linalg.inv(step.matrix)[:, -count:].reshape(links, count, _STAGES, count)
            self.values, self.by_start = path[1:] - step.stages[:, -1], -self._answers.sum(axis=2)
            self.values += (self.by_start @ (path - raised)[:-1, :, None])[:, :, 0]
            self.sound, self.unseen_growth = bool(step.sound.all()), float(step.outgrowth.min(axis=1).sum())
        except np.linalg.LinAlgError:  # an overflow, which the misfit sees as an infinite cost
            self.values, self.by_start, self.sound = np.full((links, count), np.nan), self.by_end, False

    def slopes(self, directions: Floats) -> Floats:
        links, count = self.values.shape
        design = self._field.design(self._step.points, self._unknowns, directions)
        by_rates = (self._step.weights.mT[:, None] @ self._answers).reshape(links, count, _STAGES * count)
        return -by_rates @ design.reshape(links, _STAGES * count, -1)

    def errors(self) -> Floats:
        """Against two steps of half the length."""
        links, half = np.arange(len(self.values)), replace(self._mesh, lengths=self._mesh.lengths / 2)
        middles, ends = self.between(links, np.full(len(links), 0.5)), self._step.stages[:, -1]
        with np.errstate(all="ignore"):
            middles = _Step(self._field, half, self._path[:-1], middles, self._unknowns).stages[:, -1]
            errors = abs(_Step(self._field, half, middles, ends, self._unknowns).stages[:, -1] - ends)
        return 2 * np.nan_to_num(errors)

    def between(self, links: Indices, fractions: Floats) -> Floats:
        """Straight from stage to stage: a polynomial would overshoot a transient."""
        corners = np.concatenate([self._path[:-1, None], self._step.stages], axis=1)[links]
        hats = np.column_stack(
            [np.interp(fractions, np.append(0, _NODES), row) for row in np.eye(_STAGES + 1)]
        )
        return (hats[:, None] @ corners)[:, 0] + fractions[:, None] * self.values[links]
