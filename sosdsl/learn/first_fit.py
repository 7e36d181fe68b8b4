"""The first fit: from each start, with all terms up to a modest degree, on to exact paths if they will do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.exact import is_lost, keeps_up, made_exact
from sosdsl.learn.horizon import widened
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import Prior
from sosdsl.learn.selection import first_prior

_FIRST_DEGREE, _FIRST_TERMS = 3, 300
_AGREEING = 3  # starts that must reach the best fit before the rest are passed over


def first_fit(descent: Descent, misfits: list[Misfit], progress: Callable[[str], None]) -> list[Trial]:
    """The best fit and its equals from other starts, at the first degree that lets the clauses hold."""
    space = descent.space
    degree = min(_FIRST_DEGREE, space.top)
    while degree > 1 and np.count_nonzero(space.degrees <= degree) > _FIRST_TERMS:
        degree -= 1
    for attempted in range(degree, space.top + 1):
        trials: list[Trial] = []
        for number, misfit in enumerate(misfits, 1):
            progress(f"fitting from start {number} of {len(misfits)}")
            if np.isfinite((trial := _from_start(descent, misfit, attempted)).evidence):
                trials = sorted([*trials, trial], key=_rank)
                if len(_tied(trials)) >= _AGREEING and not is_lost(trials[0].misfit):
                    break
        if trials:
            return _tied(trials)
    return []


def _tied(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if abs(_rank(trial)[1] - _rank(trials[0])[1]) < 1]


def _rank(trial: Trial) -> tuple[bool, float]:
    """Params alone go by their likelihood: the evidence would reward one that the data leave loose."""
    misfit = trial.misfit
    strays = isinstance(misfit, PathMisfit) and misfit.strays
    if strays or trial.prior.shrunk.any():
        return strays, trial.evidence
    counts = np.isfinite(misfit.residuals()).sum(axis=0)
    return False, misfit.cost + float(2 * counts @ np.log(misfit.levels))


def _from_start(descent: Descent, misfit: Misfit, degree: int) -> Trial:
    space = descent.space

    def reselect(local: Local, prior: Prior) -> Prior:
        return descent.chosen(local, prior, "full", degree)

    position = space.position(misfit.unknowns)
    trial = Trial(misfit.at(space.unknowns(position)), position, first_prior(space, degree))
    paths = trial.misfit
    if isinstance(paths, PathMisfit) and paths.tracks.stiff:
        trial = widened(descent, trial, degree)
    else:
        descent = replace(descent, reselect=reselect if trial.prior.shrunk.any() else None)
        if isinstance(paths, PathMisfit) and not paths.seen.any(axis=0).all() and paths.drift.any():
            trial = _with_unmeasured(descent, trial, paths)
    trial = descent.run(trial)
    if isinstance(trial.misfit, PathMisfit) and trial.misfit.strays and np.isfinite(trial.evidence):
        # Drift can also hide a fast transient that the field could learn.
        exact = descent.run(made_exact(descent, trial))
        return exact if keeps_up(exact, trial) else trial
    return trial


def _with_unmeasured(descent: Descent, trial: Trial, paths: PathMisfit) -> Trial:
    """Left to the evidence, the drift would stand in for the unmeasured states."""
    factors = np.maximum(1, 0.1 * paths.extents / paths.precision)
    levels = paths.levels * (factors[paths.seen.any(axis=0)].min() if paths.noise.shared else factors)
    trial = replace(trial, misfit=replace(paths, levels=levels, tunes_drift=False).settled())
    held = replace(descent, steps=8, tunes_noise=False)
    return made_exact(held, held.run(trial))
