"""Simulating in this process, with a compiler only for jobs that repay it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sosdsl.arrays import Floats
from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.field import fingerprint, write_field
from sosdsl.codegen.interpreter import Interpreter
from sosdsl.codegen.runtime.arguments import InputError
from sosdsl.codegen.runtime.iteration import Iteration
from sosdsl.codegen.runtime.model import Model, Stop, warn_of
from sosdsl.codegen.runtime.rosenbrock import Rosenbrock
from sosdsl.codegen.runtime.runge_kutta import RungeKutta
from sosdsl.codegen.runtime.system import System
from sosdsl.codegen.runtime.taylor import Taylor
from sosdsl.errors import Error

_METHODS = {method.__name__: method for method in (Iteration, RungeKutta, Taylor)}
# Work is counted, not timed, so that results repeat. The unit is about a microsecond of interpreting.
_PATIENCE = 1.2e6  # about what a compilation takes


class Simulator:
    """`f`, `jacobian` and `simulate` as in a generated module."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulator, (self.dynamics,)

    def f(self, x: Any, u: Any = None) -> Floats:
        return self._call(Model.f, x, u)

    def jacobian(self, x: Any, u: Any = None) -> Floats:
        return self._call(Model.jacobian, x, u)

    def simulate(self, x0: Any, t: Any, u: Any = None, rtol: float = 1e-8, atol: Any = None) -> Floats:
        states, stops = self.run(x0, t, u, rtol, atol)
        if stops:
            warn_of(stops, states)
        return states

    def run(
        self, x0: Any, t: Any, u: Any = None, rtol: float = 1e-8, atol: Any = None
    ) -> tuple[Floats, list[Stop]]:
        """As `simulate`, but returns the trajectories that stopped early instead of warning of them."""
        return self._call(Model.run, x0, t, u, rtol, atol)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            try:
                return function(self._interpreted, *arguments)
            except _TooSlow:
                pass
            return function(self._compiled, *arguments)
        except InputError as error:
            raise Error(str(error)) from None

    @functools.cached_property
    def _interpreted(self) -> Model:
        # Uncompiled, the arithmetic of series costs more than its longer steps save.
        return build_model(self.dynamics, Patient, allow_taylor=False)

    @functools.cached_property
    def _compiled(self) -> Model:
        from sosdsl.codegen.runtime.native import Native

        return build_model(self.dynamics, functools.partial(Native, on_disk=False))


def build_model(dynamics: Dynamics, engine: Callable[[System], Any], allow_taylor: bool = True) -> Model:
    field = write_field(dynamics, allow_taylor)
    namespace: dict[str, Any] = {}
    exec(field.source, namespace)  # holds only numbers and generated names
    system = System(
        rates=namespace["rates"],
        states=tuple(map(str, dynamics.states)),
        inputs=tuple(map(str, dynamics.inputs)),
        fingerprint=fingerprint(field.source),
        **field.settings,
    )
    return Model(system, engine(system), _METHODS[field.method], None if dynamics.discrete else Rosenbrock)


class _TooSlow(Exception):
    pass


class Patient:
    """Interprets each kind of job until that has cost, or is about to cost, as much as compiling it."""

    threads = 1

    def __init__(self, system: System, patience: float = _PATIENCE) -> None:
        self._system = system
        self._patience = patience
        self._spent: dict[str, float] = {}

    def kernel(self, name: str, algorithm: Callable[..., int], registers: int) -> Callable[..., int]:
        n, operations = len(self._system.states), self._system.operations

        def spend(work: float, expected: float = 0.0) -> None:
            self._spent[name] = self._spent.get(name, 0.0) + work
            if self._spent[name] + expected > self._patience:
                self._spent[name] = np.inf
                raise _TooSlow

        def at_points(arrays: tuple[Floats, ...]) -> int:
            passes = 1 if name == "f" else 5 * n
            spend(passes * (operations + 5 * n) * (1 + arrays[0].size / n / 700))
            return algorithm(Interpreter(n, lambda: None), *arrays)

        def along_trajectories(arrays: tuple[Floats, ...]) -> int:
            starts, times, inputs, tolerances, out, stops = arrays
            count, stopped = starts.size // n, 0
            rows = inputs.reshape(count, -1) if inputs.size > times.size * len(self._system.inputs) else None
            evaluation = (12 + operations / 8) * (1 + n * (name == "Rosenbrock") / 2)
            m = Interpreter(n, lambda: spend(evaluation))
            spend(0.0, count * evaluation)
            before = self._spent[name]
            for k, start in enumerate(starts.reshape(count, n)):
                spend(0.0, (self._spent[name] - before) / max(k, 1) * (count - k))
                stop, own = stops[3 * stopped :], inputs if rows is None else rows[k]
                found = algorithm(m, start, times, own, tolerances, out.reshape(count, -1)[k], stop)
                if found < 0:
                    return found
                stop[0] = k
                stopped += found
            return stopped

        return np.errstate(all="ignore")(at_points if name in ("f", "jacobian") else along_trajectories)
