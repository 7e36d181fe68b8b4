"""Writing a system as a Python module that stands alone."""

import contextlib
import hashlib
import os
import sys
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.embed import assemble
from sosdsl.codegen.field import write_field
from sosdsl.files import write_whole

_METHOD_FILES = {
    "Iteration": ["iteration"],
    "RungeKutta": ["tableau", "runge_kutta", "rosenbrock"],
    "Taylor": ["tableau", "taylor", "rosenbrock"],
}
_BEFORE = ["system", "stops", "arguments", "series", "method", "review", "driver", "points", "model"]
_AFTER = ["values", "memory", "elementary", "machine", "caching", "native"]

_BEGINNING = """\
STATES = {states!r}
INPUTS = {inputs!r}
DISCRETE = {discrete}
__all__ = ["DISCRETE", "INPUTS", "STATES", "BlowUpWarning", "f", "jacobian", "rhs", "simulate"]


# The equations, arranged for speed. x0, x1, … are the states in order, and u0, u1, … the inputs.
{rates}"""

_ENDING = """\
_SYSTEM = System(
    rates=rates,
    switches=switches,
    states=STATES,
    inputs=INPUTS,
{settings}
    fingerprint=own_fingerprint(),
)
_MODEL = Model(_SYSTEM, Native(_SYSTEM), {method}, {stiff})
f, jacobian, simulate, rhs = _MODEL.f, _MODEL.jacobian, _MODEL.simulate, _MODEL.engine.rhs()
"""


def module_source(dynamics: Dynamics, heading: str) -> str:
    """The text of the module. `heading` is shown at its top, and may hold anything."""
    field = write_field(dynamics)
    beginning = _BEGINNING.format(
        states=tuple(map(str, dynamics.states)),
        inputs=tuple(map(str, dynamics.inputs)),
        discrete=dynamics.discrete,
        rates=field.source,
    )
    ending = _ENDING.format(
        settings="\n".join(f"    {name}={value!r}," for name, value in field.settings.items()),
        method=field.method,
        stiff=None if dynamics.discrete else "Rosenbrock",
    )
    files = [f"sosdsl.codegen.runtime.{name}" for name in _BEFORE + _METHOD_FILES[field.method] + _AFTER]
    return assemble(heading, _usage(dynamics), beginning, files, ending)


def _usage(dynamics: Dynamics) -> str:
    u = ", u" if dynamics.inputs else ""
    result, times = ("next state", "steps") if dynamics.discrete else ("rates", "times")
    calls = {
        f"simulate(x0, t{u})": f"the states at the {times} t, from one start or from each row of x0",
        f"f(x{u}), jacobian(x{u})": f"the {result} and the derivatives, at one point or at each row of x",
        f"rhs(t, x{u})": "f at one point, for SciPy's solve_ivp and for your own @njit code",
    }
    return "Use:\n" + "\n".join(f"    {call:<26}{meaning}" for call, meaning in calls.items())


def save_module(path: str | os.PathLike[str], source: str) -> None:
    write_whole(path, source)
    # Python trusts bytecode while the source keeps its size and its time in whole seconds.
    if Path(path).suffix == ".py":
        with contextlib.suppress(OSError):
            os.unlink(cache_from_source(os.path.abspath(path)))


def write_module(path: str | os.PathLike[str], source: str) -> ModuleType:
    """Writes `source` to `path`, and returns it imported."""
    save_module(path, source)
    file = Path(path).absolute()
    # The file's own name could shadow another module, or an earlier model that is still in use.
    digest = hashlib.sha256(os.fsencode(file) + source.encode()).hexdigest()[:16]
    module = ModuleType(f"sosdsl_model_{digest}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    return module
