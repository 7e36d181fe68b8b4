"""Regression on measured rates, compressed in one pass so that nothing later grows with the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sosdsl.algebra.monomials import vandermonde
from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Error
from sosdsl.learn.field import Field
from sosdsl.learn.losses import Loss, Weights, weigh
from sosdsl.learn.misfit import Linearised, standardised
from sosdsl.learn.noise import Noise
from sosdsl.learn.problem import RateProblem
from sosdsl.learn.squares import triangle
from sosdsl.solve.program import Affine

_CHUNK = 4096  # rows; a chunk's table of monomials stays in the cache


@dataclass(frozen=True)
class RateMisfit:
    field: Field
    points: Floats
    measured: Floats
    noise: Noise
    levels: Floats
    unknowns: Floats
    weights: Weights | None = None
    parts: tuple[Affine, ...] = ()  # over c, for each state; weighed, but not yet divided by the level

    def compressed(self) -> RateMisfit:
        """Equations with the same monomials and the same rows share one factorisation."""
        alike: dict[object, list[int]] = {}
        plain = self.weights is None and self.noise.shape is None and not len(self.field.nonlinear)
        for state, equation in enumerate(self.field.equations):
            complete = plain and self.counts[state] == len(self.points)
            alike.setdefault((equation.monomials.tobytes(),) if complete else state, []).append(state)
        parts = {}
        for states in alike.values():
            factor = None
            for rows in self._tables(states):
                factor = triangle(rows if factor is None else np.vstack([factor, triangle(rows)]))
            assert factor is not None
            for position, state in enumerate(states):
                width = factor.shape[1] - len(states)
                target = factor[:, width + position]
                own = np.column_stack([factor[: width + 1, :width], target[: width + 1]])
                own[width:, -1] = np.linalg.norm(target[width:])
                parts[state] = self._affine(state, own)
        return replace(self, parts=tuple(parts[state] for state in range(len(parts))))

    def rows(self) -> list[Affine]:
        """Like `parts`, with a row for every measurement."""
        return [self._affine(state, np.vstack([*self._tables([state])])) for state in range(len(self.levels))]

    def _tables(self, states: list[int]) -> Iterator[Floats]:
        """Chunks of rows: the monomials, the slopes in nonlinear params, then the rates of `states`."""
        field, first = self.field, states[0]
        for start in range(0, len(self.points), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            points, targets = self.points[chunk], self.measured[chunk][:, states]
            columns = [vandermonde(field.lifted(points, self.unknowns), field.equations[first].monomials).T]
            if len(field.nonlinear):
                columns.append(field.nonlinear_slopes(points, self.unknowns)[:, first].T)
            rows = np.vstack([*columns, targets.T]).T
            if self.noise.shape is not None:
                rows /= self.noise.shape[chunk, first, None]
            if self.weights is not None:
                rows[:, -1] -= self.weights.shifts[chunk, first] * self.levels[first]
                rows *= self.weights.roots[chunk, first, None]
            yield rows if self.counts[first] == len(self.points) else rows[np.isfinite(targets[:, 0])]

    def _affine(self, state: int, rows: Floats) -> Affine:
        equation, nonlinear = self.field.equations[state], self.field.nonlinear
        values = rows[:, : len(equation.monomials)] @ equation.weights
        slopes = rows[:, len(equation.monomials) : -1]
        return Affine(
            np.concatenate([equation.columns, nonlinear]),
            np.hstack([values[:, :-1], slopes]),
            values[:, -1] - rows[:, -1] - slopes @ self.unknowns[nonlinear],
        )

    @cached_property
    def counts(self) -> Indices:
        return np.array([np.count_nonzero(np.isfinite(column)) for column in self.measured.T])

    @property
    def cost(self) -> float:
        squares = np.array([(part.at(self.unknowns) ** 2).sum() for part in self.parts])
        cost = float(squares @ self.levels**-2.0)
        return cost if np.isfinite(cost) else np.inf

    def residuals(self) -> Floats:
        chunks = np.array_split(self.points, 1 + len(self.points) // _CHUNK)
        return np.vstack([self.field.rates(chunk, self.unknowns) for chunk in chunks]) - self.measured

    def at(self, unknowns: Floats) -> RateMisfit:
        moved = replace(self, unknowns=unknowns)
        return moved.compressed() if len(self.field.nonlinear) else moved

    def moved_to(self, field: Field, unknowns: Floats) -> RateMisfit:
        return replace(self, field=field, unknowns=unknowns).compressed()

    def linearised(self, directions: Floats) -> Linearised:
        parts = []
        for part, level in zip(self.parts, self.levels, strict=True):
            along = directions[part.columns]
            touched = np.flatnonzero(along.any(axis=0))
            matrix = part.matrix @ along[:, touched] / level
            parts.append(Affine(touched, matrix, part.at(self.unknowns) / level))
        return Linearised(
            tuple(parts), self.counts.astype(float), float(2 * self.counts @ np.log(self.levels))
        )

    def retuned(self, squares: Floats, spare: Floats) -> tuple[RateMisfit, float]:
        inflation = 1.0 if self.weights is None else self.weights.inflation
        levels = self.noise.levels(squares * self.levels**2 / inflation, spare)
        return replace(self, levels=levels), float(abs(np.log(levels / self.levels)).max())

    def with_noise(self, noise: Noise) -> RateMisfit:
        return replace(self, noise=noise).compressed()

    def reweighed(self, loss: Loss) -> RateMisfit:
        if loss == "l2" and self.weights is None:
            return self
        units = self.noise.units(self.levels) / self.levels
        return replace(self, weights=weigh(loss, standardised(self), units, self.weights)).compressed()


def rate_misfit(problem: RateProblem, field: Field, unknowns: Floats) -> RateMisfit:
    if not len(field.nonlinear):
        _require_defined(field, problem.points, unknowns)
    noise = Noise.of(problem.model, problem.measured, problem.rate_scales)
    levels = noise.levels(np.zeros(field.states), np.zeros(field.states))
    return RateMisfit(field, problem.points, problem.measured, noise, levels, unknowns).compressed()


def _require_defined(field: Field, points: Floats, unknowns: Floats) -> None:
    """Refuses a row at which a term of the equations has no value."""
    if not field.terms.atoms:
        return
    undefined = np.argwhere(~np.isfinite(field.atoms(points, unknowns)))
    if len(undefined):
        row, atom = undefined[0]
        names = (variable.name for variable in field.layout.model.variables)
        where = ", ".join(f"{name} = {value:g}" for name, value in zip(names, points[row], strict=True))
        term = field.terms.atoms[atom].as_coeff_Mul()[1]
        raise Error(f"{term} has no value at the data's row with {where}; correct or remove that row")
