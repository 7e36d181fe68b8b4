"""The first fit to data with several time scales: the fastest motion first, then ever slower.

Over a long link a wrong fast term is wrong many times over, and hides the way to the right one. So links are
cut short at a horizon, which grows while the terms are chosen and fitted again.
"""

from dataclasses import replace

import numpy as np

from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import Prior
from sosdsl.learn.selection import first_prior
from sosdsl.learn.smoothing import through_the_decades

_GROWTH = 4.0
_STEPS = 6


def shortsighted(loose: PathMisfit) -> PathMisfit:
    """Within the first horizon. The horizon does the work of the drift, which would push nodes astray."""
    return _within(replace(loose, drift=2 * loose.least_drift), loose.tracks.quickest / 8)


def _within(misfit: PathMisfit, horizon: float) -> PathMisfit:
    """With links cut short at `horizon`. Over the rest of one, the state rises about as the data do."""
    mesh, path = misfit.tracks.mesh(), misfit.path[misfit.mesh.rows]
    shares = (1 - horizon / np.maximum(mesh.lengths, horizon))[:, None]
    rises, short = np.diff(path, axis=0), replace(mesh, lengths=np.minimum(mesh.lengths, horizon))
    whole = replace(misfit, mesh=short, path=path, skipped=0.0, leeway=0.0).gauged()
    # Noise must not pass for a rise, or a field that leaves it alone would seem to explain it.
    noise = whole.gauge * whole.precision
    skipped = shares * rises * (1 - np.exp(-((rises / (4 * noise)) ** 2)))
    leeway = np.hypot(skipped, shares * noise) / 2
    return (
        replace(whole, skipped=skipped, leeway=leeway) if shares.any() else through_the_decades(whole)
    ).settled()


def widened(descent: Descent, trial: Trial, degree: int) -> Trial:
    """From a `shortsighted` misfit, the fit to whole links, with terms up to `degree`."""
    held = replace(descent, steps=_STEPS, tunes_noise=False)
    while np.isfinite((trial := held.run(trial)).evidence):
        if trial.prior.shrunk.any():
            trial = _reselected(held, trial, degree)
        paths = trial.misfit
        assert isinstance(paths, PathMisfit)
        if np.ndim(paths.skipped) == 0:
            break
        trial = replace(trial, misfit=_within(paths, _GROWTH * paths.mesh.lengths.max()))
    return trial


def _reselected(descent: Descent, trial: Trial, degree: int) -> Trial:
    """Fast terms may pay only as a pair in two equations, so each also chooses with the others left free."""
    space = descent.space
    local = Local(space, trial, space.degrees <= degree)
    fitted = {trial.prior.terms: trial} if trial.prior.costs.any() else {}
    for others in (trial.prior, first_prior(space, degree)):
        prior = descent.chosen(local, others, "either", degree)
        if prior.terms not in fitted:
            fitted[prior.terms] = descent.run(replace(trial, prior=prior, evidence=np.inf))
    best = min(fitted.values(), key=lambda trial: trial.evidence)
    if best is trial and len(fitted) > 1:
        rivals = [rival.prior for rival in fitted.values()]
        best = min(trial, _by_way_of_all(descent, trial, rivals, degree), key=lambda trial: trial.evidence)
    return best if np.isfinite(best.evidence) else trial


def _by_way_of_all(descent: Descent, trial: Trial, rivals: list[Prior], degree: int) -> Trial:
    """The jump to other terms may be too far, so they are first fitted beside the present ones."""
    own, offered = trial.prior.variances, np.max([rival.variances for rival in rivals], axis=0)
    wide = descent.run(replace(trial, prior=replace(trial.prior, variances=np.where(own > 0, own, offered))))
    local = Local(descent.space, wide, descent.space.degrees <= degree)
    prior = descent.chosen(local, wide.prior, "either", degree)
    if prior.terms == trial.prior.terms:
        return trial
    return descent.run(replace(wide, prior=prior, evidence=np.inf))
