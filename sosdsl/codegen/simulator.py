"""Simulating in this process, with a compiler only for jobs that repay it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from sosdsl.arrays import Floats
from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.field import write_field
from sosdsl.codegen.impatient import Impatient, TooSlow
from sosdsl.codegen.runtime.arguments import InputError
from sosdsl.codegen.runtime.iteration import Iteration
from sosdsl.codegen.runtime.model import Model
from sosdsl.codegen.runtime.rosenbrock import Rosenbrock
from sosdsl.codegen.runtime.runge_kutta import RungeKutta
from sosdsl.codegen.runtime.stops import Stop, warn_of
from sosdsl.codegen.runtime.system import System
from sosdsl.codegen.runtime.taylor import Taylor
from sosdsl.errors import Error

_METHODS = {method.__name__: method for method in (Iteration, RungeKutta, Taylor)}


@contextlib.contextmanager
def input_errors() -> Iterator[None]:
    """The runtime cannot raise sosdsl's errors, as modules stand alone."""
    try:
        yield
    except InputError as error:
        raise Error(str(error)) from None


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
        with input_errors():
            with contextlib.suppress(TooSlow):
                return function(self._interpreted, *arguments)
            return function(self._compiled, *arguments)

    @functools.cached_property
    def _interpreted(self) -> Model:
        # Uncompiled, the arithmetic of series costs more than its longer steps save.
        return build_model(self.dynamics, Impatient, allow_taylor=False)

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
        switches=namespace["switches"],
        states=tuple(map(str, dynamics.states)),
        inputs=tuple(map(str, dynamics.inputs)),
        fingerprint="uncached",
        **field.settings,
    )
    return Model(system, engine(system), _METHODS[field.method], None if dynamics.discrete else Rosenbrock)
