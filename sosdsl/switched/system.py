"""Completing fitted matrices to a system that predicts, here or in a generated module."""

import functools
import hashlib
import inspect
import pprint
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from sosdsl.arrays import Floats
from sosdsl.codegen.embed import assemble
from sosdsl.language.model import Model
from sosdsl.switched import runtime
from sosdsl.switched.mixture import nearest_noise
from sosdsl.switched.polish import sample
from sosdsl.switched.problem import Problem, lengths
from sosdsl.switched.runtime import SwitchedSystem, Switching
from sosdsl.switched.switching import learn_switching

_PATIENCE = 1_000_000  # interpreted operations that cost as much as loading Numba
_MODULES = [
    "codegen.runtime.stops",
    "codegen.runtime.arguments",
    "codegen.runtime.caching",
    "switched.runtime",
]
_USAGE = """Use, with u as the next argument after x, t or states if there are inputs:
    simulate(x0, t, modes=None, seed=0)  the states at the steps t, from one start or many
    f(x, mode=None), jacobian(x)         the next state and its derivatives, at one point or many
    mode(x)                              the mode that is expected at x
    log_likelihood(states)               of a run, with a row for each time"""

_spent = 0


@dataclass(frozen=True)
class Errors:
    """Means over the steps, in the model's norm."""

    best_mode: float  # the paper's measure, which picks the mode after seeing the next state
    prediction: float
    no_change: float
    worst_share: float  # the largest share of its allowed error that a step takes


def build_system(
    model: Model, matrices: Floats, switching: Switching, levels: Floats, growth: float
) -> SwitchedSystem:
    states, inputs = (tuple(variable.name for variable in group) for group in (model.states, model.inputs))
    return SwitchedSystem(states, inputs, matrices, switching, levels, growth, _engine)


def learn_system(model: Model, problem: Problem, matrices: Floats) -> SwitchedSystem:
    part = sample(problem)
    noise = nearest_noise(part, matrices)
    x, y = problem.x.T, problem.y.T
    fits = runtime.log_densities(matrices, noise.levels, noise.growth, x, y)
    switching = learn_switching(x[:, : len(model.variables)], fits, runtime.continues(x, y))
    return build_system(model, matrices, switching, noise.levels, noise.growth)


def measure(system: SwitchedSystem, problem: Problem) -> Errors:
    norm, least = problem.tolerance.norm, problem.errors(system.matrices).min(axis=0)
    return Errors(
        best_mode=float(least.mean()),
        prediction=float(lengths(problem.y - system.forecast(problem.x.T, problem.y.T).T, norm).mean()),
        no_change=float(lengths(problem.y - problem.x[: len(problem.y)], norm).mean()),
        worst_share=float((least / problem.allowed).max()),
    )


def module_source(system: SwitchedSystem, heading: str) -> str:
    generated = (
        f"STATES = {system.states!r}\nINPUTS = {system.inputs!r}\nDISCRETE = True\n"
        f"MATRICES = {_literal(system.matrices)}\n"
        '__all__ = ["DISCRETE", "INPUTS", "MATRICES", "STATES", "BlowUpWarning"]\n'
        '__all__ += ["f", "jacobian", "log_likelihood", "mode", "simulate"]'
    )
    switching = "".join(
        f"    {field.name}={_literal(getattr(system.switching, field.name))},\n"
        for field in fields(Switching)
    )
    ending = (
        f"_SWITCHING = Switching(\n{switching})\n"
        f"_ROLL = cached(roll, {_kernel_name()!r})\n"
        f"_LEVELS, _GROWTH = {_literal(system.levels)}, {system.growth!r}\n"
        "_SYSTEM = SwitchedSystem(STATES, INPUTS, MATRICES, _SWITCHING, _LEVELS, _GROWTH, lambda _: _ROLL)\n"
        "f, jacobian, mode = _SYSTEM.f, _SYSTEM.jacobian, _SYSTEM.mode\n"
        "simulate, log_likelihood = _SYSTEM.simulate, _SYSTEM.log_likelihood\n"
    )
    return assemble(heading, _USAGE, generated, [f"sosdsl.{name}" for name in _MODULES], ending)


def _literal(array: Floats) -> str:
    if not array.size:
        return f"np.empty({array.shape})"
    return f"np.array({pprint.pformat(array.tolist(), width=100, compact=True)})"


@functools.cache
def _kernel_name() -> str:
    return "roll_" + hashlib.sha256(inspect.getsource(runtime).encode()).hexdigest()[:16]


def _engine(work: int) -> Callable[..., None]:
    global _spent
    _spent += work
    return runtime.roll if _spent < _PATIENCE else _compiled()


@functools.cache
def _compiled() -> Any:
    from sosdsl.codegen.runtime.caching import cached

    return cached(runtime.roll, _kernel_name())
