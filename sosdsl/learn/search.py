"""The search for the terms, the noise and the unknowns, against the inequalities at sample points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.deadline import Deadline
from sosdsl.language.model import Learning
from sosdsl.learn.bridges import bridged, carried_over
from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.exact import is_lost, keeps_up, made_exact
from sosdsl.learn.losses import searching_loss
from sosdsl.learn.misfit import about_the_fit, standardised
from sosdsl.learn.noise import redundancy
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import UNSHRUNK, Prior
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.selection import Family
from sosdsl.learn.space import Space

_ROUNDS, _REWEIGHINGS = 4, 3
_COARSE = 10.0  # by this factor the data are discounted, to find the largest terms
_FINAL_GAIN = 1e-4
_FINAL_MESH = 0.003  # the error allowed in a step of collocation, in noise levels
_LARGEST_DESIGN = 2e7  # entries; on long data, terms of a higher degree are tried only within this


@dataclass(frozen=True)
class Search:
    space: Space
    learning: Learning
    deadline: Deadline
    progress: Callable[[str], None]

    @property
    def descent(self) -> Descent:
        return Descent(self.space, self.deadline, searching_loss(self.learning.loss))

    def selected(self, trial: Trial, top: int) -> Trial:
        """With the likeliest terms up to degree `top`. Errors that persist count once."""
        if not trial.prior.shrunk.any() or not (self.learning.prior or self.learning.sparse or top):
            return trial
        for attempt in range(3):
            drifts = isinstance(trial.misfit, PathMisfit) and trial.misfit.drift.any()
            found = 1.0 if drifts else redundancy(standardised(trial.misfit))
            if attempt and not trial.redundancy > 1.5 * found:
                break
            trial = self._chosen(self.recounted(trial, found), top)
        return trial

    def recounted(self, trial: Trial, redundancy: float) -> Trial:
        if redundancy == trial.redundancy:
            return trial
        return self.descent.run(replace(trial, redundancy=redundancy))

    def _chosen(self, trial: Trial, top: int) -> Trial:
        """Chooses terms on the problem linearised at a trial, fits them, and repeats from there."""
        # Errors that persist show that no few terms are the whole truth, so weak ones are worth keeping.
        either = self.learning.prior and trial.redundancy == 1
        family: Family = "sparse" if self.learning.sparse else "either" if either else "smooth"
        fitted = {trial.prior.terms: trial} if family == "either" else {}

        def best_from(trial: Trial, prior: Prior) -> Trial:
            for _ in range(_ROUNDS):
                if prior.terms in fitted:
                    break
                fitted[prior.terms] = refitted = self._refitted(trial, prior)
                trial = _better(refitted, trial)
                prior = self._proposed(trial, family, top)
            return _better(min(fitted.values(), key=lambda trial: trial.evidence), trial)

        if family == "smooth" or not isinstance(trial.misfit, PathMisfit):
            return best_from(trial, self._proposed(trial, family, top))
        # A linearisation undervalues terms that would change the paths' stability. So a few terms get a
        # fit of their own in any case, and so do the largest, if they are not among those.
        first = self._proposed(trial, "sparse", top)
        best = best_from(trial, first)
        coarse = self._proposed(replace(best, redundancy=best.redundancy * _COARSE), "sparse", top)
        return best_from(best, coarse) if coarse.variances[best.prior.variances == 0].any() else best

    def _proposed(self, trial: Trial, family: Family, top: int) -> Prior:
        self.progress("choosing terms")
        local = Local(self.space, trial, self.space.degrees <= top)
        return self.descent.chosen(local, trial.prior, family, top)

    def _refitted(self, trial: Trial, prior: Prior) -> Trial:
        start = replace(trial, prior=prior, evidence=np.inf)
        if isinstance(trial.misfit, PathMisfit) and trial.misfit.tracks.stiff:
            # Wrong terms make stiff steps very dear, so they get only a few to prove themselves.
            start = replace(self.descent, steps=8, tunes_noise=False).run(start)
            return self.descent.run(start) if start.evidence < trial.evidence + 30 else start
        refitted = self.descent.run(start)
        if refitted.evidence > trial.evidence + 30 and isinstance(misfit := trial.misfit, PathMisfit):
            # The jump to the new terms may have been too far for paths held so tightly.
            loose = replace(misfit, drift=np.maximum(3 * misfit.drift, misfit.precision)).settled()
            again = replace(start, misfit=loose)
            if not misfit.tunes_drift:
                again = made_exact(self.descent, replace(self.descent, steps=4).run(again))
            again = self.descent.run(again)
            return min(refitted, again, key=lambda trial: trial.evidence)
        return refitted

    def extended(self, trial: Trial, whole: PathProblem) -> Trial:
        """From a fit to an excerpt, the fit to all the data."""
        short = trial.misfit
        assert isinstance(short, PathMisfit)
        self.progress("fitting all the rows")
        extended = self.descent.run(replace(trial, misfit=carried_over(short, whole), redundancy=1.0))
        return extended if short.is_disturbed else self._reselected(extended)

    def joined(self, trial: Trial, whole: PathProblem) -> Trial:
        """From a fit to pieces of runs, the fit to whole ones; unless no solution joins the pieces."""
        pieces = trial.misfit
        assert isinstance(pieces, PathMisfit)
        if pieces.drift.any():
            return trial
        self.progress("crossing the gaps")
        drifting = self.descent.run(replace(trial, misfit=bridged(pieces, whole), redundancy=1.0))
        exact = self._reselected(self.descent.run(made_exact(self.descent, drifting)))
        return exact if keeps_up(exact, trial) else trial

    def _reselected(self, trial: Trial) -> Trial:
        assert isinstance(trial.misfit, PathMisfit)
        used = int(self.space.degrees[trial.prior.variances > 0].max(initial=0))
        for degree in (self.space.top, used):
            size = trial.misfit.path.size * np.count_nonzero(self.space.degrees <= degree)
            if size < _LARGEST_DESIGN and np.isfinite(trial.evidence):
                return self.selected(trial, degree)
        return trial

    def without_drift(self, trial: Trial) -> Trial:
        """The fit of exact solutions, unless they cannot follow the data."""
        drifting = trial.misfit
        if not isinstance(drifting, PathMisfit) or not drifting.drift.any():
            return trial
        self.progress("fitting exact solutions")
        exact = made_exact(self.descent, trial)
        if not drifting.strays and exact.evidence < trial.evidence + 10:
            return self._reselected(exact) if is_lost(exact.misfit) else exact
        # A weak term, such as slight damping, passes for drift until the drift is gone.
        if keeps_up(exact := self._reselected(self.descent.run(exact)), trial):
            return exact
        if not drifting.strays:
            return trial
        disturbed = self._reselected(self.descent.run(replace(trial, misfit=drifting.disturbed())))
        return min(trial, disturbed, key=lambda trial: trial.evidence)

    def finished(self, trial: Trial) -> tuple[Trial, Descent]:
        """The fit as the model asks for it: with its own loss, and no prior if it wants none."""
        self.progress("refining")
        if not self.learning.prior:
            offered = self.space.degrees <= self.space.degrees[trial.prior.variances > 0].max(initial=0)
            kept = trial.prior.variances > 0 if self.learning.sparse else offered
            trial = replace(
                trial, prior=replace(trial.prior, variances=np.where(kept, UNSHRUNK, 0.0)), redundancy=1.0
            )
        descent = replace(self.descent, tolerance=_FINAL_GAIN, steps=60)
        if isinstance(trial.misfit, PathMisfit) and (finer := trial.misfit.refined(_FINAL_MESH)).solved:
            trial = replace(trial, misfit=finer)
        for _ in range(1 if trial.misfit.noise.shape is None else _REWEIGHINGS):
            trial = _better(descent.run(replace(trial, misfit=about_the_fit(trial.misfit))), trial)
        if self.learning.loss != descent.loss:
            descent = replace(
                descent, loss=self.learning.loss, tunes_noise=False, tolerance=_FINAL_GAIN / 100
            )
            trial = _better(descent.run(trial), trial)
        return trial, replace(descent, tunes_noise=False)


def _better(new: Trial, old: Trial) -> Trial:
    return new if np.isfinite(new.evidence) else old
