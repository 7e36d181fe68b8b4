"""Refits to resampled data, which keep the fit's terms, prior and noise levels.

The residuals are redrawn about the fitted values, and the prior's centre about the fitted coefficients, so
that the refits also spread where the data say nothing.
"""

from dataclasses import replace

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.simulator import Simulator
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Undecided
from sosdsl.fit.result import Result
from sosdsl.learn.bridges import recovered
from sosdsl.learn.descent import Descent, Local, Trial
from sosdsl.learn.field import Field
from sosdsl.learn.finish import certified
from sosdsl.learn.losses import searching_loss
from sosdsl.learn.misfit import Misfit, about_the_fit, relative_variances, standardised
from sosdsl.learn.noise import persistence
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.prior import Prior
from sosdsl.learn.problem import PathProblem, natural_sizes, pose
from sosdsl.learn.rates import RateMisfit, rate_misfit
from sosdsl.learn.score import simulate_run
from sosdsl.learn.smoothing import loose_paths
from sosdsl.learn.space import build_space
from sosdsl.learn.summary import summarise
from sosdsl.solve.workers import one_blas_thread
from sosdsl.sos.constraints import Constraints

_FEW_SPARE = 3  # below this the residuals say too little of the noise, and normal noise is drawn
_MANY_ROWS = 60  # from here each row keeps the size of its own residual


class Resampler:
    """Prepares once; each `refit` is then a few steps and a certificate."""

    def __init__(self, result: Result, solver: str | None = None) -> None:
        layout, estimate, unknowns = result.layout, result.estimate, result.proof.values
        if estimate.fitted_to == "nothing" or not layout.count:
            raise Error("nothing in this model was learned from data, so there is nothing to resample")
        if not result.data.runs:
            raise Error("this fit does not hold its data, so it cannot be resampled; fit the model again")
        self._result, self._solver = result, solver
        problem, field = pose(layout.model, result.data), Field(layout)
        spreads = np.array(estimate.spreads) if estimate.spreads else np.full(layout.count, np.inf)
        sizes, zeros = natural_sizes(field, problem, unknowns), np.flatnonzero(spreads == 0).tolist()
        self._constraints = Constraints(layout, sizes, solver, Deadline(), zeros=zeros)
        self._space = space = build_space(field, self._constraints, sizes, problem, unknowns, Deadline())
        variances = space.variances(spreads)
        misfit: Misfit
        if isinstance(problem, PathProblem):
            misfit = self._fitted_paths(problem, field)
        else:
            misfit = rate_misfit(problem, field, unknowns)
            misfit = replace(misfit, levels=self._by_state(estimate.noise, misfit.levels))
        misfit = about_the_fit(misfit)
        self._trial = Trial(misfit, space.position(unknowns), Prior(variances, np.zeros(1)), evidence=0.0)
        smooth = misfit.reweighed(searching_loss(layout.model.learning.loss))
        local = Local(space, replace(self._trial, misfit=smooth))
        self._spare = local.spare(local.posteriors(self._trial.prior, 0.0))[: field.states]
        self._residuals = standardised(misfit)
        self._unequal = (relative_variances(misfit) != 1).any(axis=0)

    def _by_state(self, values: dict[str, float], others: Floats) -> Floats:
        states = self._result.layout.model.states
        return np.array([values.get(state.name, other) for state, other in zip(states, others, strict=True)])

    def _fitted_paths(self, problem: PathProblem, field: Field) -> PathMisfit:
        result, guide = self._result, None
        if problem.unmeasured.any():
            simulator, starts = Simulator(result.dynamics), result.estimate.initial
            runs = zip(result.data.runs, starts, strict=True)
            guide = np.vstack(
                [simulate_run(simulator, run, np.array([*start.values()])) for run, start in runs]
            )
            guide = guide if np.isfinite(guide).all() else None
        levels = self._by_state(
            result.estimate.noise, loose_paths(problem, field, result.proof.values).levels
        )
        drift = self._by_state(result.estimate.drift, 0 * levels)
        misfit = recovered(problem, field, result.proof.values, levels, guide, drift)
        misfit = replace(misfit, tunes_drift=False).refined(0.03)
        if not misfit.solved:
            raise Undecided("the fitted paths could not be recovered from the data")
        return misfit

    def refit(self, seed: int) -> Result:
        random, fitted = np.random.default_rng(seed), self._trial
        prior, loss = fitted.prior, self._result.layout.model.learning.loss
        centre = prior.shrunk * (
            fitted.position + np.sqrt(prior.variances) * random.normal(size=len(prior.variances))
        )
        descent = Descent(self._space.shifted(centre), Deadline(), loss, 0.02, 20, tunes_noise=False)
        with one_blas_thread():
            trial = replace(
                fitted, misfit=self._resampled(fitted.misfit, random), position=fitted.position - centre
            )
            if (
                not isinstance(trial.misfit, RateMisfit)
                or len(trial.misfit.field.nonlinear)
                or loss not in ("l1", "l2", "linf")
            ):
                trial = descent.run(trial)
            if not np.isfinite(trial.cost):
                raise Undecided("a refit lost track of its data")
            trial, proof = certified(descent, trial, self._constraints, np.arange(self._result.layout.count))
        estimate = replace(summarise(trial.misfit), spreads=self._result.estimate.spreads)
        return Result(self._result.layout, proof, self._result.data, estimate)

    def _resampled(self, misfit: Misfit, random: np.random.Generator) -> Misfit:
        drifts = isinstance(misfit, PathMisfit) and misfit.drift.any()
        drawn = np.zeros_like(self._residuals)
        for state, (residuals, spare) in enumerate(zip(self._residuals.T, self._spare, strict=True)):
            seen = np.isfinite(residuals)
            drawn[seen, state] = _redrawn(
                residuals[seen], 0.0 if drifts else spare, self._unequal[state], random
            )
        shape = misfit.noise.shape
        change = np.nan_to_num(drawn + self._residuals) * misfit.levels * (1.0 if shape is None else shape)
        if isinstance(misfit, RateMisfit):
            return replace(misfit, measured=misfit.measured + change).compressed()
        assert isinstance(misfit, PathMisfit)
        assert misfit.solved
        links = misfit.solved.links
        kicks = (
            (misfit.link_roots > 0)[:, :, None] * random.normal(size=links.shape) - links if drifts else 0.0
        )
        tracks = replace(misfit.tracks, states=misfit.tracks.states + change)
        return replace(misfit, tracks=tracks, kicks=kicks).settled()


def _redrawn(residuals: Floats, spare: float, unequal: bool, random: np.random.Generator) -> Floats:
    """Noise like that behind the residuals. Its size varies as a χ² does, which gives Student's intervals."""
    count = len(residuals)
    if spare < _FEW_SPARE:
        return random.normal(size=count)
    drawn = residuals if count >= _MANY_ROWS or unequal else random.choice(residuals, count)
    # Errors that persist move a fit as larger independent ones would.
    variance = persistence(residuals) * count / random.chisquare(spare)
    return drawn * random.choice([-1.0, 1.0], count) * np.sqrt(variance)
