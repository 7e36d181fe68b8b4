"""Finds clauses that the data contradict: an F test of the fit against one that is free of all clauses."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.errors import Error, Span
from sosdsl.fit.estimate import Doubt
from sosdsl.learn.misfit import Misfit, standardised
from sosdsl.learn.noise import redundancy
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import posterior
from sosdsl.learn.squares import stacked
from sosdsl.solve.components import linked
from sosdsl.solve.program import Affine, Objective
from sosdsl.sos.constraints import Constraints

_FREEDOM = 10.0  # how far the free fit may move, in the unknowns' natural sizes
_SIGNIFICANT = 2.8  # standard deviations: one chance in 400 for each equation
_NOTICEABLE = 1.03  # a smaller ratio of misfits is not worth a warning, however certain


@dataclass(frozen=True)
class _FreeFit:
    """Ridge regression about the fitted model, for equations that share no unknown with the others."""

    problem: Affine  # over c
    ridge: Affine
    squares: float
    spent: float
    count: float
    best: Floats

    def ratio(self, unknowns: Floats) -> float:
        """The RMS misfit of `unknowns` over that of the free fit; 1 if noise would explain it."""
        squares, spare = float((self.problem.at(unknowns) ** 2).sum()), self.count - self.spent
        if spare < 1 or self.spent < 1e-3 or squares - self.squares < self.spent:
            return 1.0
        # Paulson's normal approximation to the F distribution.
        root = ((squares - self.squares) / self.spent / (self.squares / spare)) ** (1 / 3)
        above, below = 2 / (9 * max(self.spent, 1)), 2 / (9 * spare)
        score = ((1 - below) * root - (1 - above)) / np.sqrt(above + below * root**2)
        ratio = float(np.sqrt(squares / self.squares))
        return ratio if score > _SIGNIFICANT and ratio > _NOTICEABLE else 1.0


def find_doubts(
    misfit: Misfit, kept: Indices, sizes: Floats, constraints: Callable[[], Constraints]
) -> tuple[Doubt, ...]:
    """The free fit has the `kept` unknowns, over which `constraints` are built only if the data object."""
    model = misfit.field.layout.model
    if not model.clauses or not len(kept):
        return ()
    fitted = misfit.unknowns[kept]
    directions = np.zeros((len(sizes), len(kept)))
    directions[kept, np.arange(len(kept))] = _FREEDOM * sizes[kept]
    linearised = misfit.linearised(directions)
    fits = []
    for columns in linked(len(kept), [part.columns for part in linearised.parts]):
        own = [
            k for k, part in enumerate(linearised.parts) if len(part.columns) and part.columns[0] in columns
        ]
        rows = stacked([linearised.parts[k] for k in own], columns)
        fits.append(_free_fit(rows, columns, fitted, _FREEDOM * sizes[kept], linearised.counts[own].sum()))
    if max(fit.ratio(fitted) for fit in fits) > 1 and not (
        isinstance(misfit, PathMisfit) and misfit.drift.any()
    ):
        freed = misfit.unknowns.copy()
        for fit in fits:
            freed[kept[fit.problem.columns]] = fit.best
        free = misfit.at(freed)
        repeats = redundancy(standardised(free if free.cost < misfit.cost else misfit))
        fits = [replace(fit, count=fit.spent + (fit.count - fit.spent) / repeats) for fit in fits]
    if max(fit.ratio(fitted) for fit in fits) == 1:
        return ()

    objective = Objective(squares=tuple(part for fit in fits for part in (fit.problem, fit.ridge)))
    everything, compiled = range(len(model.clauses)), constraints()

    def doubt(held: list[int], subject: str) -> list[Doubt]:
        try:
            unknowns = compiled.relaxed([index for index in everything if index not in held], objective)
        except Error:
            return []
        ratio = max(fit.ratio(unknowns) for fit in fits)
        message = (
            f"the data contradict {subject}: the misfit is {ratio:.3g} times that of a fit with no clauses"
        )
        return [Doubt(tuple(held), ratio, message)] if ratio > 1 else []

    if doubt([], "the bounds of the params"):
        return ()
    lines: dict[Span, list[int]] = {}
    for index, clause in enumerate(model.clauses):
        lines.setdefault(clause.span, []).append(index)
    names = {span: f"`{model.clauses[held[0]].name}` (line {span.line})" for span, held in lines.items()}
    found = [single for span, held in lines.items() for single in doubt(held, names[span])]
    if found or not doubt(list(everything), ""):
        return tuple(sorted(found, key=lambda doubt: -doubt.ratio))
    for span in list(lines):  # no line is wrong alone: keep a smallest set that is
        if doubt([index for other, held in lines.items() if other != span for index in held], ""):
            del lines[span]
    subject = " and ".join(names[span] for span in lines) + " taken together"
    return tuple(doubt([index for held in lines.values() for index in held], subject))


def _free_fit(rows: Floats, columns: Indices, fitted: Floats, units: Floats, count: float) -> _FreeFit:
    found, fitted, units = posterior(rows, np.ones(len(columns))), fitted[columns], units[columns]
    # The covariance's eigenvalues are the shares of the residual that the ridge leaves along each axis.
    spent = len(columns) - float(((found.root @ found.root.T) ** 2).sum())
    matrix = rows[:, :-1] / units
    problem = Affine(columns, matrix, rows[:, -1] - matrix @ fitted)
    ridge = Affine(columns, np.diag(1 / units), -fitted / units)
    squares = max(found.squares - float(found.mean @ found.mean), 1e-12)
    return _FreeFit(problem, ridge, squares, spent, count, fitted + units * found.mean)
