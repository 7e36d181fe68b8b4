"""Fits that are one convex problem: measured rates with no prior, or nothing to learn at all."""

from dataclasses import replace

import numpy as np

from sosdsl.algebra.field import expand_field
from sosdsl.algebra.layout import Layout
from sosdsl.algebra.scaling import choose_scaling
from sosdsl.data.runs import Data
from sosdsl.deadline import Deadline
from sosdsl.fit.estimate import Estimate
from sosdsl.fit.result import Result
from sosdsl.language.model import Model
from sosdsl.learn.degrees import degrees_to_try, first_feasible
from sosdsl.learn.doubts import find_doubts
from sosdsl.learn.field import Field
from sosdsl.learn.finish import cornered_rows
from sosdsl.learn.problem import RateProblem
from sosdsl.learn.rates import RateMisfit, rate_misfit
from sosdsl.learn.summary import summarise
from sosdsl.learn.uncertainty import standard_errors
from sosdsl.solve.program import Affine, Objective
from sosdsl.sos.constraints import Constraints


def is_plain(model: Model) -> bool:
    learning = model.learning
    fixed = not model.polys or not (
        learning.prior or learning.sparse or any(p.highest is None for p in model.polys)
    )
    return fixed and learning.noise != "relative" and learning.loss in ("l2", "l1", "linf")


def prove(model: Model, data: Data, solver: str | None, deadline: Deadline) -> Result:
    """For equations without unknowns. Any that stand only in clauses, as a Lyapunov function, are found."""
    scaling = choose_scaling(model)

    def attempt(degree: int) -> Result:
        layout = Layout(model, scaling, degree)
        sizes = expand_field(layout).sizes(scaling.scales)
        smallest = Affine(np.arange(len(sizes)), np.diag(1 / sizes), np.zeros(len(sizes)))
        proof = Constraints(layout, sizes, solver, deadline).certify(
            Objective((smallest,) if len(sizes) else ())
        )
        return Result(layout, proof, data, Estimate())

    degrees = degrees_to_try(model, scaling)
    return first_feasible(iter([*range(2, degrees[0], 2), *degrees]), attempt, deadline)


def regress(problem: RateProblem, field: Field, data: Data, solver: str | None, deadline: Deadline) -> Result:
    layout, loss = field.layout, problem.model.learning.loss
    sizes = field.terms.sizes(problem.rate_scales)
    constraints = Constraints(layout, sizes, solver, deadline)
    misfit = rate_misfit(problem, field, np.zeros(layout.count))
    if not misfit.noise.shared:
        misfit = _with_least_squares_noise(misfit)
    weights = 1 / misfit.levels
    weights /= (weights * misfit.noise.sizes).max()
    if loss == "l2":
        parts = zip(misfit.parts, weights, strict=True)
        objective = Objective(
            tuple(Affine(p.columns, w * p.matrix, w * p.offset) for p, w in parts if len(p.offset))
        )
    else:
        objective = cornered_rows(misfit, loss, weights)
    proof = constraints.certify(objective)
    misfit = misfit.at(proof.values)
    if misfit.noise.shared:
        counts = misfit.counts
        spare = counts * max(1 - constraints.dimension / counts.sum(), 0.5 / counts.sum())
        squares = np.array([(part.at(proof.values) ** 2).sum() for part in misfit.parts])
        misfit = replace(misfit, levels=misfit.noise.levels(squares, spare))
    unshrunk = np.full(constraints.dimension, np.inf)
    stderr, flags = standard_errors(misfit, constraints.basis, unshrunk, sizes) if layout.params else ({}, {})
    doubts = find_doubts(misfit, np.arange(layout.count), sizes, lambda: constraints)
    estimate = replace(summarise(misfit), stderr=stderr, flags=flags, notes=problem.notes, doubts=doubts)
    return Result(layout, proof, data, estimate)


def _with_least_squares_noise(misfit: RateMisfit) -> RateMisfit:
    squares, spare = [], []
    for part, count in zip(misfit.parts, misfit.counts, strict=True):
        matrix = part.matrix / (np.linalg.norm(part.matrix, axis=0) + 1e-300)
        solution, _, rank, _ = np.linalg.lstsq(matrix, -part.offset, rcond=1e-10)
        squares.append(((matrix @ solution + part.offset) ** 2).sum())
        spare.append(count - rank)
    return replace(misfit, levels=misfit.noise.levels(np.array(squares), np.array(spare, dtype=float)))
