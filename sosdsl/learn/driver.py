"""From a model and its data to a certified fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sosdsl.algebra.layout import Layout
from sosdsl.arrays import Floats
from sosdsl.certify.proof import Proof
from sosdsl.data.runs import Data
from sosdsl.deadline import Deadline
from sosdsl.errors import Infeasible, Undecided
from sosdsl.fit.result import Result
from sosdsl.language.model import Model
from sosdsl.language.unknown import Unknown
from sosdsl.learn.degrees import degrees_to_try, first_feasible
from sosdsl.learn.descent import Descent, Trial
from sosdsl.learn.disturbance import disturbed_instead
from sosdsl.learn.doubts import find_doubts
from sosdsl.learn.exact import is_lost
from sosdsl.learn.excerpts import excerpt_of
from sosdsl.learn.field import Field
from sosdsl.learn.finish import certified, positions_in
from sosdsl.learn.first_fit import first_fit
from sosdsl.learn.guesses import first_misfits
from sosdsl.learn.losses import searching_loss
from sosdsl.learn.misfit import Misfit
from sosdsl.learn.paths import PathMisfit
from sosdsl.learn.plain import is_plain, prove, regress
from sosdsl.learn.prior import UNSHRUNK, Prior
from sosdsl.learn.problem import PathProblem, Problem, RateProblem, natural_sizes, pose
from sosdsl.learn.search import Search
from sosdsl.learn.space import auto_degrees, build_space
from sosdsl.learn.summary import choices_made, summarise, twins
from sosdsl.learn.uncertainty import standard_errors
from sosdsl.solve.program import Objective
from sosdsl.solve.workers import one_blas_thread
from sosdsl.sos.constraints import Constraints

_SPARE_VARIANCE = 1e-4


def learn(
    model: Model,
    data: Data,
    *,
    solver: str | None = None,
    deadline: Deadline | None = None,
    progress: Callable[[str], None] | None = None,
) -> Result:
    deadline = deadline or Deadline()
    params = [param.symbol for param in model.params]
    known = not any(e.has(Unknown, *params) for e in (*model.equations, *model.learning.initial.values()))
    with one_blas_thread():
        if known and (not data.runs or model.polys or model.params):
            return prove(model, data, solver, deadline)
        problem = pose(model, data)
        if isinstance(problem, RateProblem) and is_plain(model):
            field = Field(Layout(model, problem.scaling, 0))
            if not len(field.nonlinear):
                return regress(problem, field, data, solver, deadline)
        return _Learner(problem, data, solver, deadline, progress or (lambda _: None)).result()


@dataclass(frozen=True)
class _Explored:
    search: Search
    trial: Trial
    sizes: Floats
    rivals: tuple[Floats, ...] = ()  # params from other starts that fitted as well

    @property
    def degree(self) -> int:
        """The least `degree auto` that holds the chosen terms."""
        space, degrees = self.search.space, auto_degrees(self.trial.misfit.field)
        chosen = space.degrees[self.trial.prior.variances > 0]
        return int(max(chosen.max(initial=1), degrees[space.origin != 0].max(initial=1)))


@dataclass(frozen=True)
class _Learner:
    problem: Problem
    data: Data
    solver: str | None
    deadline: Deadline
    progress: Callable[[str], None]

    def result(self) -> Result:
        problem = self.problem
        if isinstance(problem, RateProblem):
            explored = self._best_degree(problem)
            return self._certified(explored, explored.trial.misfit)
        pieces = problem.in_pieces()
        excerpt = excerpt_of(pieces)
        explored = self._best_degree(excerpt)
        search, drifting = explored.search, explored.trial
        if excerpt is pieces:
            explored = _exact_or_disturbed(explored, pieces)
        elif disturbed := _if_disturbed(explored, excerpt):
            explored = replace(disturbed, trial=search.extended(disturbed.trial, pieces))
        else:
            drifting = search.extended(drifting, pieces)
            explored = replace(explored, trial=search.without_drift(drifting))
        if pieces is not problem:
            explored = replace(explored, trial=search.joined(explored.trial, problem))
        return self._certified(explored, drifting.misfit)

    def _layout(self, degree: int) -> Layout:
        return Layout(self.problem.model, self.problem.scaling, degree)

    def _best_degree(self, problem: Problem) -> _Explored:
        degrees = iter(degrees_to_try(problem.model, problem.scaling))
        best = first_feasible(degrees, lambda degree: self._explore(problem, degree), self.deadline)
        while best.degree == best.trial.misfit.field.layout.degree and (degree := next(degrees, 0)):
            higher = self._raised(problem, degree, best)
            if higher.trial.evidence < best.search.recounted(best.trial, higher.trial.redundancy).evidence:
                best = higher
            else:
                break
        return best

    def _explore(self, problem: Problem, degree: int) -> _Explored:
        field = Field(self._layout(degree))
        misfits = first_misfits(problem, field, self.deadline)
        search, constraints, sizes = self._search(problem, field, misfits[0].unknowns)
        trials = first_fit(search.descent, misfits, self.progress)
        if not trials:
            constraints.certify(Objective())  # raises, with the reason, if the clauses are to blame
            raise _unfitted(problem.model)
        rivals = () if problem.model.polys else tuple(trial.misfit.unknowns for trial in trials)
        return _Explored(search, search.selected(trials[0], search.space.top), sizes, rivals)

    def _raised(self, problem: Problem, degree: int, lower: _Explored) -> _Explored:
        """Carries a fit over to a higher degree, and chooses its terms again."""
        field, known = Field(self._layout(degree)), lower.trial
        unknowns, spreads = np.zeros((2, field.layout.count))
        places = positions_in(field.layout, known.misfit.field.layout)
        unknowns[places], spreads[places] = (
            known.misfit.unknowns,
            lower.search.space.spreads(known.prior.variances),
        )
        search, _, sizes = self._search(problem, field, unknowns)
        space = search.space
        costs = np.full(len(space.groups), known.prior.costs.sum() / len(space.groups))
        prior = Prior(np.where(space.orders < 0, UNSHRUNK, space.variances(spreads)), costs)
        trial = replace(
            known,
            misfit=known.misfit.moved_to(field, unknowns),
            position=space.position(unknowns),
            prior=prior,
        )
        return _Explored(search, search.selected(trial, space.top), sizes)

    def _search(self, problem: Problem, field: Field, guess: Floats) -> tuple[Search, Constraints, Floats]:
        sizes = natural_sizes(field, problem, guess)
        constraints = Constraints(field.layout, sizes, self.solver, self.deadline)
        space = build_space(field, constraints, sizes, problem, guess, self.deadline)
        return Search(space, problem.model.learning, self.deadline, self.progress), constraints, sizes

    def _certified(self, explored: _Explored, whitened: Misfit) -> Result:
        """`whitened` is a misfit whose drift, if any, has taken up the errors that persist."""
        space, sizes = explored.search.space, explored.sizes
        trial, descent = explored.search.finished(explored.trial)
        self.progress("certifying")
        trial, layout, proof = self._proven(descent, trial, self._layout(explored.degree), sizes)
        wide = trial.misfit.field.layout

        variances = np.where(trial.prior.shrunk, trial.prior.variances / trial.redundancy, np.inf)
        spreads = space.spreads(variances)
        smooth, used = trial.misfit.reweighed(searching_loss(descent.loss)), variances > 0
        stderr, flags = standard_errors(smooth, space.basis[:, used], variances[used], sizes)
        free = self._layout(max(layout.degree, min(3, wide.degree)))
        kept = positions_in(wide, free)
        doubts = find_doubts(
            whitened, kept, sizes, lambda: Constraints(free, sizes[kept], self.solver, self.deadline)
        )
        estimate = replace(
            summarise(trial.misfit),
            stderr=stderr,
            flags=flags,
            notes=self.problem.notes
            + choices_made(layout, proof.values, trial)
            + twins(layout.model, explored.rivals, stderr),
            doubts=doubts,
            spreads=tuple(spreads[positions_in(wide, layout)].tolist()),
        )
        return Result(layout, proof, self.data, estimate)

    def _proven(
        self, descent: Descent, trial: Trial, layout: Layout, sizes: Floats
    ) -> tuple[Trial, Layout, Proof]:
        """Terms were chosen against sample points. If they admit no proof, others return, held small."""
        space, wide, variances = descent.space, trial.misfit.field.layout, trial.prior.variances
        attempts = [(layout, variances)]
        for looser in (layout, wide):
            widened = np.where(
                (variances == 0) & (space.degrees <= looser.degree), _SPARE_VARIANCE, variances
            )
            attempts += [(looser, widened)] if (widened != attempts[-1][1]).any() else []
        for number, (layout, variances) in enumerate(attempts, 1):
            kept = positions_in(wide, layout)
            zeros = np.flatnonzero(np.isin(kept, space.free[variances == 0])).tolist()
            try:
                constraints = Constraints(layout, sizes[kept], self.solver, self.deadline, zeros=zeros)
                start = replace(trial, prior=replace(trial.prior, variances=variances))
                proven, proof = certified(descent, start, constraints, kept)
            except Infeasible, Undecided:
                self.deadline.check()
                if number == len(attempts):
                    raise
            else:
                if np.isfinite(proven.cost):
                    return proven, layout, proof
        raise _unfitted(self.problem.model)


def _exact_or_disturbed(explored: _Explored, problem: PathProblem) -> _Explored:
    trial = explored.search.without_drift(explored.trial)
    if disturbed := disturbed_instead(explored.search, trial, problem):
        return replace(explored, trial=disturbed, rivals=())
    return replace(explored, trial=trial)


def _if_disturbed(explored: _Explored, excerpt: PathProblem) -> _Explored | None:
    """Where no exact solution follows an excerpt, none need be sought for the whole."""
    paths = explored.trial.misfit
    assert isinstance(paths, PathMisfit)
    if not (paths.strays or is_lost(paths)):
        return None
    found = _exact_or_disturbed(explored, excerpt)
    return found if isinstance(found.trial.misfit, PathMisfit) and found.trial.misfit.is_disturbed else None


def _unfitted(model: Model) -> Undecided:
    suspect = "clauses" if model.clauses else "equations"
    return Undecided(f"no model could be made to follow the data; check the data and the {suspect}")
