"""Fitting a switched model, and the two things that can come of it: a fit, or a refutation."""

import functools
import os
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from sosdsl.api.fit import Fit
from sosdsl.api.model import Model, public
from sosdsl.api.outputs import guard_output
from sosdsl.arrays import Floats, Indices
from sosdsl.certify.verdict import Verification
from sosdsl.codegen.runtime.stops import Stop
from sosdsl.codegen.simulator import input_errors
from sosdsl.data.read import read_data
from sosdsl.data.runs import Data
from sosdsl.deadline import Deadline
from sosdsl.errors import Error, Infeasible
from sosdsl.fit.file import Stored, write_fit_file
from sosdsl.language.hints import counted
from sosdsl.report.outline import verification_summary
from sosdsl.switched import claims, stored, text
from sosdsl.switched.decide import NoneExist, decide
from sosdsl.switched.exact import Refutation
from sosdsl.switched.problem import Problem
from sosdsl.switched.runtime import SwitchedSystem
from sosdsl.switched.score import mean_r_squared
from sosdsl.switched.steps import (
    check_limits,
    column_names,
    problem_of,
    skipped_steps,
    statement,
    tolerance_of,
)
from sosdsl.switched.system import Errors, learn_system, measure, module_source
from sosdsl.switched.tree import Centre

KIND = "switched"

_ROUGH = "the time limit cut the polishing short: the matrices meet the bound, but may be less accurate"


class SwitchedFit(Fit):
    """Matrices that explain every step. What picks the mode is learned when it is first needed."""

    def __init__(
        self, model: Model, data: Data, matrices: Floats, modes: Indices, fewer: Refutation | None = None
    ) -> None:
        self.model, self.data = model, data
        self.matrices = matrices  # (modes, states, states + inputs + 1 if affine), the most used first
        self.modes = modes  # the mode with the least error, for each step
        self._fewer = fewer
        matrices.flags.writeable = modes.flags.writeable = False

    @functools.cached_property
    def system(self) -> SwitchedSystem:
        return learn_system(self.model, problem_of(self.model, self.data), self.matrices)

    @functools.cached_property
    def errors(self) -> Errors:
        return measure(self.system, problem_of(self.model, self.data))

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.data.notes, *_skipped(self.data, len(self.modes)))

    @property
    def switching(self) -> str:
        """What picks the mode: "guard" or "markov"."""
        return "guard" if len(self.system.switching.guard) else "markov"

    @property
    def transition(self) -> Floats:
        """The chance of the column's mode after the row's."""
        return self.system.switching.transition.copy()

    @property
    def fewest(self) -> bool:
        """Whether it is proven that fewer modes cannot meet eps − gap and bound − gap."""
        return (self._fewer is not None or len(self.matrices) == 1) and self.verification.ok

    def f(self, x: Any, u: Any = None, mode: Any = None) -> Floats:
        """The next state in `mode`; without one, in the guard's mode, or the mean over the chain's."""
        with self._in_use():
            return self.system.f(x, u, mode)

    def jacobian(self, x: Any, u: Any = None, mode: Any = None) -> Floats:
        with self._in_use():
            return self.system.jacobian(x, u, mode)

    def mode(self, x: Any, u: Any = None) -> Indices:
        """The guard's mode at x, or the chain's most frequent."""
        with self._in_use():
            return self.system.mode(x, u)

    def simulate(self, x0: Any, t: Any, u: Any = None, modes: Any = None, seed: Any = 0) -> Floats:
        """The states at the steps t, in the given modes, the guard's, or the chain's as drawn with `seed`."""
        with self._in_use():
            return self.system.simulate(x0, t, u, modes, seed)

    def run(
        self, x0: Any, t: Any, u: Any = None, modes: Any = None, seed: Any = 0
    ) -> tuple[Floats, list[Stop]]:
        """As `simulate`, but returns the trajectories that blew up instead of warning of them."""
        with self._in_use():
            return self.system.run(x0, t, u, modes, seed)

    def score(self, data: Any = None) -> float:
        """The mean R² of the runs, each simulated from its first row."""
        self.require_proof()
        return mean_r_squared(self.system, self._problem(data))

    def log_likelihood(self, data: Any = None) -> float:
        """Of all steps of the data, given where each run starts. The likeliest of several fits classifies."""
        self.require_proof()
        problem = self._problem(data)
        return self.system.steps_log_likelihood(problem.x.T, problem.y.T)

    def errors_on(self, data: Any) -> Errors:
        """As `errors`, on other data."""
        self.require_proof()
        return measure(self.system, self._problem(data))

    def verify(self, data: Any = None) -> Verification:
        """Checks the error bound exactly, on the fit's own data or on `data`.

        A fit whose file did not hold its data can be used once this has passed.
        """
        own = _own_problem(self.model, self.data)
        problem = own if data is None else self._problem(data)
        verdicts = [claims.matrices_verdict(self.matrices, tolerance_of(self.model), problem)]
        if self._fewer is not None:
            verdicts.append(claims.refutation_verdict(self._fewer, own or problem))
        verification = Verification(tuple(verdicts))
        if own is None and verification.ok:
            self.verification = verification
        return verification

    def save(self, path: str | os.PathLike[str]) -> None:
        self.require_proof()
        guard_output(path, self.model)
        body = {"answer": "matrices", **stored.encode_system(self.system, self.modes, self.errors)}
        if self._fewer is not None:
            body["fewer"] = stored.encode_refutation(self._fewer)
        write_fit_file(path, KIND, self.model, self.data, body)

    def source(self) -> str:
        self.require_proof()
        heading = f"A switched system, learned from {Path(self.model.file).name}.\n\n"
        return module_source(self.system, heading + text.describe_system(self.system, self.modes))

    def summary(self) -> dict[str, Any]:
        system = self.system
        return {
            "kind": KIND,
            "answer": "matrices",
            "states": list(system.states),
            "inputs": list(system.inputs),
            "affine": statement(self.model).affine,
            "matrices": self.matrices.tolist(),
            "modes": self.modes.tolist(),
            "fewest": self.fewest,
            "switching": self.switching,
            "transition": self.transition.tolist(),
            "guard": text.guard_forms(system).tolist() or None,
            "errors": asdict(self.errors),
            **verification_summary(self.verification),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        sections = [text.describe_system(self.system, self.modes), text.describe_errors(self.errors)]
        lines = [f"every step has a mode with {claims.demand(tolerance_of(self.model))}"]
        if not self.verification.ok:
            lines = str(self.verification).splitlines()
        elif self._fewer is not None:
            lines.append(f"one mode fewer is refuted: {claims.refuted(self._fewer)}")
        elif statement(self.model).modes is None and not self.fewest:
            lines.append("one mode fewer was not found within the time limit, but it is not refuted")
        return "\n\n".join([*sections, "\n".join(lines + [f"note: {note}" for note in self.notes])])

    def __repr__(self) -> str:
        return f"<SwitchedFit of {self.model.file}: {claims.count_modes(len(self.matrices))}>"

    def _in_use(self) -> AbstractContextManager[None]:
        self.require_proof()
        return input_errors()

    def _problem(self, data: Any) -> Problem:
        if data is None and not self.data.runs:
            raise Error("the data were too large for the fit file; pass them")
        return problem_of(self.model, self.data if data is None else read_data(self.model, data))


class Refuted(Infeasible):
    """It is proven that so many modes cannot meet eps − gap. `tau` is a value at which they meet eps."""

    def __init__(self, model: Model, data: Data, refutation: Refutation, tau: float) -> None:
        more = "" if refutation.modes is None else "use more modes (`modes: auto` finds the fewest), or "
        message = (
            f"{claims.refuted(refutation)}: {claims.extent(refutation)}; {more}raise tau: {tau:g} would fit"
        )
        super().__init__(message, statement(model).span)
        self.model, self.data, self.refutation, self.tau = model, data, refutation, tau

    def __reduce__(self) -> tuple[Any, ...]:
        return Refuted, (self.model, self.data, self.refutation, self.tau)

    def verify(self, data: Any = None) -> Verification:
        """Checks the proof exactly, and that its steps are among the stored data or `data`."""
        problem = _own_problem(self.model, self.data if data is None else read_data(self.model, data))
        return Verification((claims.refutation_verdict(self.refutation, problem),))

    def save(self, path: str | os.PathLike[str]) -> None:
        guard_output(path, self.model)
        body = {"answer": "refutation", "tau": repr(self.tau), **stored.encode_refutation(self.refutation)}
        write_fit_file(path, KIND, self.model, self.data, body)


def fit_switched(model: Model, data: Data, deadline: Deadline, solver: str | None = None) -> SwitchedFit:
    """Raises `Refuted` with a proof that there are no such matrices, or `Undecided` at the deadline."""
    check_limits(model)
    answer = decide(problem_of(model, data), statement(model).modes, deadline, _centre(model, solver))
    if isinstance(answer, NoneExist):
        raise Refuted(model, data, answer.refutation, answer.enough_tau)
    if answer.witness.is_rough:
        data = replace(data, notes=(*data.notes, _ROUGH))
    return SwitchedFit(model, data, answer.witness.matrices, answer.witness.modes, answer.fewer)


def describe_switched(model: Model, data: Data) -> str:
    check_limits(model)
    switched, tolerance = statement(model), tolerance_of(model)
    form = "affine" if switched.affine else "linear"
    modes = "the fewest modes" if switched.modes is None else claims.count_modes(switched.modes)
    lines = [
        f"a switched {form} model: {modes}, with {len(model.states)} × {len(column_names(model))} matrices",
        f"finds matrices such that every step has a mode with {claims.demand(tolerance)}",
        f"or proves that there are none with {claims.demand(tolerance, tolerance.gap)}",
    ]
    if not data.runs:
        return "\n".join([*lines, "data: none yet"])
    steps = problem_of(model, data).count
    lines.append(f"data: {counted(steps, 'step')} in {counted(len(data.runs), 'run')}")
    return "\n".join(lines + [f"note: {note}" for note in (*data.notes, *_skipped(data, steps))])


def load_switched(file: Stored) -> SwitchedFit | Refuted:
    """Call within `fit.file.decoding`. A refutation is returned, not raised, so that it can be verified."""
    model, body = public(file.model), file.body
    check_limits(model)
    if body["answer"] == "refutation":
        refutation = stored.decode_refutation(model, body, statement(model).modes)
        return Refuted(model, file.data, refutation, float(body["tau"]))
    if body["answer"] != "matrices":
        raise ValueError("its answer is neither matrices nor a refutation")
    system, modes, errors = stored.decode_system(model, body)
    fewer = (
        stored.decode_refutation(model, body["fewer"], len(system.matrices) - 1) if "fewer" in body else None
    )
    if file.data.runs:  # then nothing that follows from them need be believed
        modes = _best_modes(problem_of(model, file.data), system.matrices, modes)
    fit = SwitchedFit(model, file.data, system.matrices, modes, fewer)
    fit.system = system
    if not file.data.runs:
        fit.errors = errors
    return fit


def _best_modes(problem: Problem, matrices: Floats, saved: Indices) -> Indices:
    """The saved modes only settle ties."""
    if problem.count != len(saved):
        raise ValueError("there is not one mode for each step")
    with np.errstate(all="ignore"):
        errors = problem.errors(matrices)
    return np.where(errors[saved, np.arange(len(saved))] == errors.min(axis=0), saved, errors.argmin(axis=0))


def _centre(model: Model, solver: str | None) -> Centre | None:
    if solver is not None:
        from sosdsl.solve.solver import check_solver_name

        check_solver_name(solver)
    if not statement(model).mve:
        return None
    from sosdsl.switched.ellipsoid import EllipsoidCentres

    return EllipsoidCentres("cvxopt" if solver in (None, "sosdsl") else str(solver))


def _own_problem(model: Model, data: Data) -> Problem | None:
    return problem_of(model, data) if data.runs else None


def _skipped(data: Data, steps: int) -> list[str]:
    skipped = skipped_steps(data, steps) if data.runs else 0
    return [f"{counted(skipped, 'step')} left out for a missing value or row"] if skipped > 0 else []
