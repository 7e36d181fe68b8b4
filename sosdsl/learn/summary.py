"""Puts the figures of a finished fit, and notes on it, into an Estimate."""

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.fit.estimate import Estimate
from sosdsl.language.model import Model
from sosdsl.learn.descent import Trial
from sosdsl.learn.losses import total
from sosdsl.learn.misfit import Misfit, persistences, standardised
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.rates import RateMisfit


def summarise(misfit: Misfit) -> Estimate:
    model = misfit.field.layout.model
    names, loss = [state.name for state in model.states], model.learning.loss
    units = misfit.noise.units(misfit.levels)
    if isinstance(misfit, RateMisfit) and loss == "l2" and misfit.noise.shape is None:
        counts = misfit.counts
        squares = np.array([(part.at(misfit.unknowns) ** 2).sum() for part in misfit.parts])
        objective = float(squares @ units**-2.0)
    else:
        residuals = misfit.residuals()
        counts, squares = np.isfinite(residuals).sum(axis=0), np.nansum(residuals**2, axis=0)
        objective = total(loss, standardised(misfit), units / misfit.levels)

    def by_name(values: Floats) -> dict[str, float]:
        return {name: float(value) for name, value, count in zip(names, values, counts, strict=True) if count}

    errors, noise = by_name(np.sqrt(squares / np.maximum(counts, 1))), by_name(misfit.levels)
    if not isinstance(misfit, PathMisfit):
        return Estimate("rates", errors, noise, objective)
    initial = tuple(dict(zip(names, start, strict=True)) for start in misfit.fitted_starts().tolist())
    drift = dict(zip(names, misfit.drift.tolist(), strict=True)) if misfit.drift.any() else {}
    return Estimate("trajectories", errors, noise, objective, initial=initial, drift=drift)


def choices_made(layout: Layout, unknowns: Floats, trial: Trial) -> tuple[str, ...]:
    """In sentences for the user."""
    model, notes = layout.model, []
    if any(poly.highest is None for poly in model.polys):
        notes.append(f"Degree {layout.degree} was chosen from the data.")
    if model.polys and (model.learning.prior or model.learning.sparse):
        coefficients = unknowns[len(model.params) :]
        kept = f"{np.count_nonzero(coefficients)} of the {len(coefficients)} terms of the polys are kept"
        notes.append(kept + (", each shrunk as far as the data allow." if model.learning.prior else "."))
    drifts = isinstance(trial.misfit, PathMisfit) and trial.misfit.drift.any()
    if trial.redundancy > 1:
        notes.append(
            f"The errors persist over about {trial.redundancy:.0f} rows, so the model is only approximate; "
            "it was kept simpler for that."
        )
    elif model.params and not drifts and (repeats := persistences(trial.misfit).max()) > 2:
        notes.append(
            f"The errors persist over about {repeats:.0f} rows, so the model is only approximate; "
            "the standard errors allow for that."
        )
    if drifts:
        notes.append(
            "No exact solution was found to follow a whole run, so the runs were fitted as if disturbed at "
            "random. The misfit is that of the disturbed paths; a simulation will stray further."
        )
    if isinstance(trial.misfit, PathMisfit) and not trial.misfit.starts.real.all():
        notes.append(
            "No solution was found across the gaps in the data, so each stretch has a start of its own."
        )
    return tuple(notes)


def twins(model: Model, rivals: tuple[Floats, ...], stderr: dict[str, float]) -> tuple[str, ...]:
    """A note on a rival that is far from the first, as when absorption and elimination trade places."""
    for rival in rivals[1:]:
        moves = zip(model.params, rival, rivals[0], strict=True)
        far = [
            f"{param.name} = {value:.3g}"
            for param, value, own in moves
            if abs(value - own) > max(5 * stderr[param.name], 0.1 * abs(own))
        ]
        if far:
            return (f"The data fit as well with {', '.join(far)}. Bound a param to choose between the two.",)
    return ()
