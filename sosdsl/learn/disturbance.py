"""A second try at data that exact solutions do not explain: the motion may be an answer to random kicks."""

from dataclasses import replace

import numpy as np

from sosdsl.learn.descent import Trial
from sosdsl.learn.exact import LOST, unexplained
from sosdsl.learn.guesses import first_misfits
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.search import Search
from sosdsl.learn.selection import first_prior

_DEGREE = 3
_MARGIN = 6.0  # in cost: what chance seldom gains by a drift, or by a second start


def disturbed_instead(search: Search, trial: Trial, problem: PathProblem) -> Trial | None:
    """From a regression of each row on the one before, if that leads to a plainly likelier fit."""
    paths, space, descent = trial.misfit, search.space, search.descent
    assert isinstance(paths, PathMisfit)
    if not (paths.strays or unexplained(paths) > LOST**2) or problem.unmeasured.any() or problem.tracks.stiff:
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


def _likelihood(trial: Trial) -> float:
    """As a cost. Params alone go without their volume, which would reward one that the data leave loose."""
    if trial.prior.shrunk.any() or not np.isfinite(trial.evidence):
        return trial.evidence
    return trial.cost + trial.misfit.linearised(np.zeros((len(trial.misfit.unknowns), 0))).volume
