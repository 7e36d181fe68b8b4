"""Writing a system as a Python module that stands alone."""

import hashlib
import os
import sys
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.embed import assemble
from sosdsl.codegen.field import fingerprint, write_field
from sosdsl.files import write_whole

_METHOD_FILES = {
    "Iteration": ["iteration"],
    "RungeKutta": ["tableau", "runge_kutta", "rosenbrock"],
    "Taylor": ["tableau", "taylor", "rosenbrock"],
}
_BEFORE = ["system", "arguments", "series", "method", "driver", "points", "model"]
_AFTER = ["values", "memory", "elementary", "machine", "caching", "native"]
_UNSET = "fingerprint=None"


def module_source(dynamics: Dynamics, heading: str) -> str:
    """The text of the module. `heading` is shown at its top, and may hold anything."""
    field = write_field(dynamics)
    names = "".join(
        f"{name} = {tuple(map(str, symbols))!r}\n"
        for name, symbols in (("STATES", dynamics.states), ("INPUTS", dynamics.inputs))
    )
    generated = (
        f"{names}DISCRETE = {dynamics.discrete}\n"
        '__all__ = ["DISCRETE", "INPUTS", "STATES", "BlowUpWarning", "f", "jacobian", "rhs", "simulate"]\n\n\n'
        f"# The equations, arranged for speed. x0, x1, … are the states in order.\n{field.source}"
    )
    settings = "".join(f"    {name}={value!r},\n" for name, value in field.settings.items())
    stiff = None if dynamics.discrete else "Rosenbrock"
    ending = (
        f"_SYSTEM = System(\n    rates=rates,\n    states=STATES,\n    inputs=INPUTS,\n{settings}    {_UNSET},\n)\n"
        f"_MODEL = Model(_SYSTEM, Native(_SYSTEM), {field.method}, {stiff})\n"
        "f, jacobian, simulate, rhs = _MODEL.f, _MODEL.jacobian, _MODEL.simulate, _MODEL.engine.rhs()\n"
    )
    files = [f"sosdsl.codegen.runtime.{name}" for name in _BEFORE + _METHOD_FILES[field.method] + _AFTER]
    source = assemble(heading, _usage(dynamics), generated, files, ending)
    head, _, tail = source.rpartition(_UNSET)
    return f'{head}fingerprint="{fingerprint(source)}"{tail}'


def _usage(dynamics: Dynamics) -> str:
    u = ", u" if dynamics.inputs else ""
    result, times = ("next state", "steps") if dynamics.discrete else ("rates", "times")
    calls = {
        f"simulate(x0, t{u})": f"the states at the {times} t, from one start or a row of x0 for each of many",
        f"f(x{u}), jacobian(x{u})": f"the {result} and the derivatives, at one point or a row of x for each of many",
        f"rhs(t, x{u})": "f at one point, for SciPy's solve_ivp and for your own @njit code",
    }
    return "Use:\n" + "\n".join(f"    {call:<26}{meaning}" for call, meaning in calls.items())


def write_module(path: str | os.PathLike[str], source: str) -> ModuleType:
    """Writes `source` to `path`, and returns it imported."""
    write_whole(path, source)
    file = Path(path).absolute()
    # Python trusts bytecode while the source keeps its size and its time in whole seconds.
    if file.suffix == ".py":
        Path(cache_from_source(str(file))).unlink(missing_ok=True)
    # The file's own name could shadow another module, or an earlier model that is still in use.
    digest = hashlib.sha256(os.fsencode(file) + source.encode()).hexdigest()[:16]
    module = ModuleType(f"sosdsl_model_{digest}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    return module
