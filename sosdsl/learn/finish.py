"""The last steps, under the clauses themselves, and the certificate."""

from dataclasses import replace

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats, Indices
from sosdsl.certify.proof import Proof
from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.losses import Loss
from sosdsl.learn.misfit import standardised
from sosdsl.learn.rates import RateMisfit
from sosdsl.solve.program import Affine, Objective
from sosdsl.sos.constraints import Constraints

_HARMLESS = 0.05  # by how much the certified cost may differ from that under the sampled inequalities
_STEPS = 8
_HELD = 1e6  # a damping under which the data move nothing


def positions_in(wide: Layout, narrow: Layout) -> Indices:
    """Where the unknowns of a layout stand in one of higher degree."""
    polys = zip(wide.polys, narrow.polys, strict=True)
    return np.concatenate(
        [np.arange(len(wide.params)), *(w.start + np.arange(len(n.exponents)) for w, n in polys)]
    )


def restricted(part: Affine, kept: Indices) -> Affine:
    """Over the sorted `kept` unknowns alone, the others being 0."""
    inside = np.isin(part.columns, kept)
    return Affine(np.searchsorted(kept, part.columns[inside]), part.matrix[:, inside], part.offset)


def certified(descent: Descent, trial: Trial, constraints: Constraints, kept: Indices) -> tuple[Trial, Proof]:
    """`constraints` are over the `kept` unknowns of the trial."""
    space = descent.space

    def widened(values: Floats) -> Floats:
        unknowns = np.zeros(len(space.origin))
        unknowns[kept] = values
        return unknowns

    def objective(parts: list[Affine]) -> Objective:
        return Objective(squares=tuple(restricted(part, kept) for part in parts))

    def certify(trial: Trial, final: Objective) -> tuple[Trial, Proof]:
        proof = constraints.certify(final)
        unknowns = widened(proof.values)
        return replace(trial, misfit=trial.misfit.at(unknowns), position=space.position(unknowns)), proof

    misfit = trial.misfit
    if isinstance(misfit, RateMisfit) and descent.loss in ("l1", "linf") and not len(misfit.field.nonlinear):
        return certify(trial, _cornered(descent, trial, misfit, kept))
    for attempt in range(4):
        local = Local(space, trial)
        # If the step to the certificate misleads, it is held ever closer to the trial.
        damping = trial.damping if attempt < 2 else max(trial.damping, 1e-8) * 1e3 ** (attempt - 1)
        proven, proof = certify(trial, objective(local.objective(trial.prior, damping)))
        excess = proven.cost - trial.cost
        linear = isinstance(misfit, RateMisfit) and not len(misfit.field.nonlinear) and descent.loss == "l2"
        if linear or excess < _HARMLESS * (1 if attempt == 0 else 20):
            break
        if attempt == 0:
            exact = replace(
                descent,
                steps=_STEPS,
                tolerance=_HARMLESS / 10,
                minimise=lambda parts: widened(constraints.minimise(objective(parts))),
            )
            stepped = exact.run(proven if np.isfinite(excess) else replace(trial, evidence=np.inf))
            trial = stepped if np.isfinite(stepped.evidence) else trial
    else:
        # Paths through noise may be found only once. They stand, if the proof leaves the unknowns in place.
        local = Local(space, trial)
        held, held_proof = certify(trial, objective(local.objective(trial.prior, _HELD)))
        if local.metric @ (held.position - trial.position) ** 2 < _HARMLESS**2:
            return trial, held_proof
    return proven, proof


def cornered_rows(misfit: RateMisfit, loss: Loss, scales: Floats) -> Objective:
    """l1 or linf on every measurement, with each state's residuals multiplied by its scale."""
    rows = replace(misfit, weights=None).rows()
    parts = tuple(
        Affine(p.columns, s * p.matrix, s * p.offset)
        for p, s in zip(rows, scales, strict=True)
        if len(p.offset)
    )
    return Objective(absolute=parts) if loss == "l1" else Objective(largest=parts)


def _cornered(descent: Descent, trial: Trial, misfit: RateMisfit, kept: Indices) -> Objective:
    """The loss as −2 log-likelihood of Laplace or of uniform noise, beside the prior."""
    largest = max(np.nanmax(abs(standardised(misfit))), 1e-3)
    weight = 2 * (np.sqrt(2) if descent.loss == "l1" else misfit.counts.sum() / largest)
    loss = cornered_rows(misfit, descent.loss, weight / misfit.levels)
    space, variances = descent.space, trial.prior.variances
    prior = []
    for group in space.groups:
        shrunk = group.directions[(trial.prior.shrunk & (variances > 0))[group.directions]]
        rows = np.column_stack([np.diag(variances[shrunk] ** -0.5), np.zeros(len(shrunk))])
        prior += [space.over_unknowns(shrunk, rows)] if len(shrunk) else []
    return Objective(
        *(tuple(restricted(part, kept) for part in parts) for parts in (prior, loss.absolute, loss.largest))
    )
