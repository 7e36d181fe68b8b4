"""Levenberg-Marquardt steps on the misfit and the prior, each under the clauses."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.arrays import Floats, Indices
from sosdsl.deadline import Deadline
from sosdsl.learn.losses import Loss, least_steps
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.prior import Posterior, Prior, posterior, with_prior
from sosdsl.learn.selection import Family, select
from sosdsl.learn.space import Space
from sosdsl.learn.squares import among, constrained, stacked
from sosdsl.solve.components import linked
from sosdsl.solve.program import Affine

_LEAST_DAMPING = 1e-13  # of each column's squared length: below this a column is rounding error
_NOTHING = 1e-8  # a gain in cost that is rounding
_RETRIES = 8
_SETTLED_NOISE = 0.1  # a change in the logarithm of a noise level that no longer matters
_UNRESOLVED = 0.3  # a difference in cost that the fitted paths are too rough to show


@dataclass(frozen=True)
class Trial:
    misfit: Misfit
    position: Floats
    prior: Prior
    evidence: float = np.inf  # its cost; infinite until the position obeys the clauses and the prior
    damping: float = 0.0
    redundancy: float = 1.0  # this many rows count as one

    @property
    def cost(self) -> float:
        return self.misfit.cost / self.redundancy + self.prior.cost_at(self.position)


class Local:
    """The problem near a trial, as a function of u − centre, where the centre is that of the prior."""

    def __init__(self, space: Space, trial: Trial, wanted: np.ndarray | bool = False) -> None:
        self.space = space
        self.centre = np.where(trial.prior.shrunk, 0.0, trial.position)
        self.here = trial.position - self.centre
        columns = np.flatnonzero((trial.prior.variances > 0) | (self.here != 0) | wanted)
        self.linearised = trial.misfit.linearised(space.basis[:, columns])
        weight = trial.redundancy**-0.5
        self.parts = tuple(
            Affine(columns[part.columns], weight * part.matrix, weight * part.at(-self.here[columns]))
            for part in self.linearised.parts
        )
        self.lengths = np.zeros(len(self.here))  # squared, of each column
        for part in self.parts:
            self.lengths[part.columns] += (part.matrix**2).sum(axis=0)
        # Marquardt's scaling, except that a direction with no effect as yet is still held back.
        self.metric = np.maximum(self.lengths, 1e-3 * self.lengths.sum() / max(len(columns), 1))
        links = [part.columns for part in self.parts] + [group.directions for group in space.groups]
        self._independent = linked(len(self.here), links)

    def problems(self, prior: Prior, damping: float) -> list[tuple[Indices, Floats]]:
        """Independent problems [A | b] without the prior's rows, each with its directions."""
        found = []
        for together in self._independent:
            if len(columns := together[prior.variances[together] > 0]):
                weights = np.sqrt(
                    (damping * self.metric + _LEAST_DAMPING * ~prior.shrunk * self.lengths)[columns]
                )
                held = np.column_stack([np.diag(weights), -weights * self.here[columns]])
                found.append((columns, np.vstack([stacked(self.parts, columns), held[weights > 0]])))
        return found

    def posteriors(self, prior: Prior, damping: float) -> list[tuple[Indices, Posterior]]:
        problems = self.problems(prior, damping)
        return [(columns, posterior(problem, prior.variances[columns])) for columns, problem in problems]

    def obedient(self, posteriors: list[tuple[Indices, Posterior]]) -> Floats | None:
        """The best position under the inequalities at their sample points."""
        position = self.centre.copy()
        for columns, found in posteriors:
            limits = []
            for group in self.space.groups:
                kept = np.flatnonzero(among(group.directions, columns))
                if len(kept) and len(group.limits):
                    limit = group.limit(kept, self.centre)
                    limits.append(replace(limit, columns=np.searchsorted(columns, group.directions[kept])))
            if (solved := constrained(found.mean, found.root, limits)) is None:
                return None
            position[columns] += solved[0]
        return position

    def squares(self, position: Floats) -> Floats:
        return np.array([(part.at(position - self.centre) ** 2).sum() for part in self.parts])

    def spare(self, posteriors: list[tuple[Indices, Posterior]]) -> Floats:
        """For each part, its rows less those spent on the paths and the unknowns."""
        spent = [
            sum(((stacked([part], columns)[:, :-1] @ found.root) ** 2).sum() for columns, found in posteriors)
            for part in self.parts
        ]
        return self.linearised.counts - np.array(spent)

    def objective(self, prior: Prior, damping: float) -> list[Affine]:
        """The problem with its prior, as sums of squares over c."""
        parts = []
        for columns, problem in self.problems(prior, damping):
            rows = with_prior(problem, prior.variances[columns])
            rows[:, -1] -= rows[:, :-1] @ self.centre[columns]
            parts.append(self.space.over_unknowns(columns, rows))
        return parts


@dataclass(frozen=True)
class Descent:
    """How to descend. `minimise` replaces the sampled inequalities by the clauses themselves."""

    space: Space
    deadline: Deadline
    loss: Loss
    tolerance: float = 0.2  # a predicted gain in cost that ends the descent
    steps: int = 30
    tunes_noise: bool = True
    reselect: Callable[[Local, Prior], Prior] | None = None
    minimise: Callable[[list[Affine]], Floats] | None = None

    def chosen(self, local: Local, prior: Prior, family: Family, degree: int) -> Prior:
        """The likeliest prior of a family, for the linearised problem."""
        return select(self.space, local.parts, local.centre, prior, family, degree, self.deadline)

    def run(self, trial: Trial) -> Trial:
        change = np.inf if self.tunes_noise else 0.0
        trial, previous_gain = replace(trial, damping=0.0), np.inf
        for step in range(self.steps + 1):
            self.deadline.check()
            trial = replace(trial, misfit=trial.misfit.reweighed(self.loss))
            if not np.isfinite(trial.misfit.cost):
                return replace(trial, evidence=np.inf)
            local = Local(self.space, trial)
            if self.reselect and (step < 2 or step % 3 == 0):
                trial = replace(trial, prior=self.reselect(local, trial.prior))
            posteriors = local.posteriors(trial.prior, 0.0)
            volume = sum(found.volume for _, found in posteriors) + trial.prior.costs.sum()
            volume += local.linearised.volume / trial.redundancy
            if np.isfinite(trial.evidence):
                trial = replace(trial, evidence=trial.cost + volume)
            if step == self.steps or not (stepped := self._step(local, trial, posteriors, previous_gain)):
                break
            moved, gain = stepped
            held_back = trial.damping > moved.damping and gain > previous_gain  # small only for its damping
            trial, previous_gain = replace(moved, evidence=moved.cost + volume), gain
            settled = gain < self.tolerance and change < _SETTLED_NOISE
            if settled and not held_back and step >= least_steps(self.loss):
                break
            if self.tunes_noise:
                spare = local.spare(posteriors) / trial.redundancy
                misfit, change = trial.misfit.retuned(local.squares(trial.position), spare)
                trial = replace(trial, misfit=misfit)
        return trial

    def _step(
        self, local: Local, trial: Trial, undamped: list[tuple[Indices, Posterior]], previous_gain: float
    ) -> tuple[Trial, float] | None:
        """The next trial, and the gain that was predicted for it."""
        damping, obeys = trial.damping, np.isfinite(trial.evidence)
        for _ in range(_RETRIES):
            if self.minimise:
                position = self.space.position(self.minimise(local.objective(trial.prior, damping)))
            elif (
                found := local.obedient(local.posteriors(trial.prior, damping) if damping else undamped)
            ) is None:
                return None
            else:
                position = found
            gain = trial.cost - local.squares(position).sum() - trial.prior.cost_at(position)
            natural = abs(gain) / max(float(local.metric @ (position - trial.position) ** 2), 1e-300)
            unknowns = self.space.unknowns(position)
            if trial.misfit.field.nears_pole(trial.misfit.unknowns, unknowns):
                damping = max(5 * damping, natural / 3)
                continue
            moved = replace(trial, misfit=trial.misfit.at(unknowns), position=position)
            achieved = trial.cost - moved.cost
            if not obeys and np.isfinite(achieved) and achieved > gain - 10 * (abs(gain) + trial.cost):
                return replace(moved, damping=0.0), np.inf
            if gain < _UNRESOLVED and achieved > -_UNRESOLVED:
                # Steps this small are taken on trust, and damped if they fail to shrink.
                circling = gain > max(0.5 * previous_gain, _NOTHING) and achieved < gain / 4
                damping = max(3 * damping, natural / 3) if circling else damping / 10
                return replace(moved, damping=damping), gain
            if achieved > 0.05 * gain > 0:
                damping = damping / 10 if achieved > 0.5 * gain else max(damping, natural / 10)
                return replace(moved, damping=damping), gain
            damping = max(5 * damping, natural / 3)
        return (replace(trial, damping=0.0), 0.0) if obeys else None
