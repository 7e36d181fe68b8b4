"""The search for the terms, the noise and the unknowns, against the inequalities at sample points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.deadline import Deadline
from sosdsl.language.model import Learning
from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.losses import searching_loss
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import UNSHRUNK, Prior
from sosdsl.learn.problem import PathProblem
from sosdsl.learn.selection import Family, first_prior, select
from sosdsl.learn.space import Space

_FIRST_DEGREE, _FIRST_TERMS = 3, 300
_ROUNDS = 5
_FINAL_GAIN = 1e-4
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

    @property
    def top(self) -> int:
        return int(self.space.degrees.max(initial=0))

    def started(self, misfits: list[Misfit], degree: int | None) -> Trial | None:
        """The best fit with all terms up to a modest degree; None if no degree lets the clauses hold."""
        first = min(_FIRST_DEGREE, self.top)
        while first > 1 and np.count_nonzero(self.space.degrees <= first) > _FIRST_TERMS:
            first -= 1
        for attempted in range(degree or first, self.top + 1):
            trials = []
            for number, misfit in enumerate(misfits):
                self.progress(f"fitting from start {number + 1} of {len(misfits)}")
                start = Trial(
                    misfit, self.space.position(misfit.unknowns), first_prior(self.space, attempted)
                )
                trials.append(self._smoothed(start, attempted))
            if np.isfinite((best := min(trials, key=lambda trial: trial.evidence)).evidence):
                return best
        return None

    def _smoothed(self, trial: Trial, degree: int) -> Trial:
        def reselect(local: Local, prior: Prior) -> Prior:
            return select(self.space, local.parts, local.centre, prior, "smooth", range(degree, degree + 1))

        return replace(self.descent, reselect=reselect if trial.prior.shrunk.any() else None).run(trial)

    def selected(self, trial: Trial, top: int) -> Trial:
        """Chooses terms on the problem linearised at the trial, fits them, and repeats."""
        if not trial.prior.shrunk.any():
            return trial
        family: Family = "sparse" if self.learning.sparse else "either" if self.learning.prior else "smooth"
        best = replace(trial, evidence=np.inf) if family == "sparse" else trial
        tried = {(trial.prior.variances > 0).tobytes()} if family != "sparse" else set()
        for _ in range(_ROUNDS):
            self.progress("choosing terms")
            local = Local(self.space, trial, self.space.degrees <= top)
            prior = select(
                self.space, local.parts, local.centre, trial.prior, family, range(min(1, top), top + 1)
            )
            if (terms := (prior.variances > 0).tobytes()) in tried:
                break
            tried.add(terms)
            if not np.isfinite((trial := self._refitted(trial, prior)).evidence):
                break
            best = min(best, trial, key=lambda trial: trial.evidence)
        return best if np.isfinite(best.evidence) else replace(best, evidence=1e300)

    def _refitted(self, trial: Trial, prior: Prior) -> Trial:
        refitted = self.descent.run(Trial(trial.misfit, trial.position, prior))
        if refitted.evidence > trial.evidence + 10 and isinstance(misfit := trial.misfit, PathMisfit):
            # The jump to the new terms was too far for paths held so tightly.
            loose = replace(misfit, drift=np.maximum(3 * misfit.drift, misfit.precision)).settled()
            again = self.descent.run(Trial(loose, trial.position, prior))
            return min(refitted, again, key=lambda trial: trial.evidence)
        return refitted

    def extended(self, trial: Trial, whole: PathProblem) -> Trial:
        """From a fit to an excerpt, the fit to all the data."""
        short = trial.misfit
        self.progress("fitting all the rows")
        loose = replace(whole.misfit(short.field, short.unknowns), levels=short.levels).settled()
        trial = self.descent.run(replace(trial, misfit=loose.tightened(loose.precision / 2)))
        degree = int(self.space.degrees[trial.prior.variances > 0].max(initial=0))
        size = whole.tracks.states.size * np.count_nonzero(self.space.degrees <= degree)
        return (
            self.selected(trial, degree) if size < _LARGEST_DESIGN and np.isfinite(trial.evidence) else trial
        )

    def finished(self, trial: Trial) -> tuple[Trial, Descent]:
        """The fit as the model asks for it: with exact paths, its own loss, and no prior if it wants none."""
        self.progress("refining")
        if not self.learning.prior:
            trial = replace(
                trial, prior=replace(trial.prior, variances=UNSHRUNK * (trial.prior.variances > 0))
            )
        descent = replace(self.descent, tolerance=_FINAL_GAIN, steps=60)
        if isinstance(trial.misfit, PathMisfit):
            trial = self._without_drift(trial, trial.misfit)
        trial = _better(descent.run(trial), trial)
        if self.learning.loss != descent.loss:
            descent = replace(
                descent, loss=self.learning.loss, tunes_noise=False, tolerance=_FINAL_GAIN / 100
            )
            trial = _better(descent.run(trial), trial)
        return trial, replace(descent, tunes_noise=False)

    def _without_drift(self, trial: Trial, drifting: PathMisfit) -> Trial:
        """Keeps the drift only where exact solutions cannot follow the data."""
        misfit, exact = replace(drifting, tunes_drift=False), trial
        while misfit.drift.any():
            last = (misfit.drift < 4 * misfit.least_drift).all()
            misfit = replace(misfit, drift=misfit.drift * (0 if last else 0.25)).refined(
                0.01 if last else 0.1
            )
            exact = replace(self.descent, steps=1 if last else 6).run(replace(exact, misfit=misfit))
            assert isinstance(exact.misfit, PathMisfit)
            misfit = exact.misfit
            if not np.isfinite(exact.evidence) or _lost_track(misfit, drifting):
                return trial
        return replace(exact, misfit=misfit.refined(0.01))


def _lost_track(exact: PathMisfit, drifting: PathMisfit) -> bool:
    before, after = (np.nanmean((fit.residuals() / fit.spreads) ** 2) ** 0.5 for fit in (drifting, exact))
    return bool(after > max(0.4, 1.5 * before))


def _better(new: Trial, old: Trial) -> Trial:
    return new if np.isfinite(new.evidence) else old
