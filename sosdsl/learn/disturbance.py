"""A second try at data that exact solutions do not explain: the motion may be an answer to random kicks."""

from dataclasses import replace

import numpy as np

from sosdsl.learn.descent import Trial
from sosdsl.learn.exact import is_lost
from sosdsl.learn.guesses import first_misfits
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.search import Search
from sosdsl.learn.selection import first_prior

_DEGREE = 3
_LEAST_ROWS = 20
_MARGIN = 6.0  # in cost: what chance seldom gains by a drift, or by a second start


def disturbed_instead(search: Search, trial: Trial, problem: PathProblem) -> Trial | None:
    """From a regression of each row on the one before, if that leads to a plainly likelier fit."""
    paths, space, descent = trial.misfit, search.space, search.descent
    assert isinstance(paths, PathMisfit)
    if not _is_suspect(paths) or problem.unmeasured.any() or problem.tracks.stiff:
        return None
    search.progress("fitting disturbed runs")
    loose, degree = first_misfits(problem, paths.field, search.deadline)[0], min(_DEGREE, space.top)
    position = space.position(loose.unknowns)
    start = Trial(loose.at(space.unknowns(position)), position, first_prior(space, degree))
    rival = replace(descent, tunes_noise=False).run(start)
    assert isinstance(rival.misfit, PathMisfit)
    rival = descent.run(replace(rival, misfit=rival.misfit.disturbed()))
    if not np.isfinite(rival.evidence):
        return None
    rival = search.selected(rival, degree)
    assert isinstance(rival.misfit, PathMisfit)
    likelier = _likelihood(rival) + _MARGIN < _likelihood(search.recounted(trial, 1.0))
    return rival if likelier and rival.misfit.strays else None


def _is_suspect(paths: PathMisfit) -> bool:
    """Disturbed already, but perhaps at a wrong optimum; or exact, with large errors that are not white."""
    if paths.strays or len(paths.tracks.times) < _LEAST_ROWS:
        return paths.strays and len(paths.field.nonlinear) > 0
    errors = np.ma.masked_invalid(paths.residuals()).anom(axis=0).filled(0)
    products = errors[1:] * errors[:-1]
    return is_lost(paths) and bool((products.sum(axis=0) ** 2 > _MARGIN * (products**2).sum(axis=0)).any())


def _likelihood(trial: Trial) -> float:
    """As a cost. Params alone go without their volume, which would reward one that the data leave loose."""
    if trial.prior.shrunk.any() or not np.isfinite(trial.evidence):
        return trial.evidence
    return trial.cost + trial.misfit.linearised(np.zeros((len(trial.misfit.unknowns), 0))).volume
