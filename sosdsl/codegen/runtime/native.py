"""Handing algorithms to Numba, each when it is first needed."""

import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.core import cgutils
from numba.extending import intrinsic, typeof_impl

from sosdsl.codegen.runtime.arguments import InputError, as_inputs, as_points
from sosdsl.codegen.runtime.caching import cached
from sosdsl.codegen.runtime.machine import Compiler
from sosdsl.codegen.runtime.memory import Array
from sosdsl.codegen.runtime.points import rates_at
from sosdsl.codegen.runtime.system import Number, System
from sosdsl.codegen.runtime.values import Value, lift

_CONFIGURATION: Any = numba.config
_FLAT = numba.types.Array(numba.float64, 1, "C")
_body: Any = None  # each compiled function gets its own, from `_around`


def register_width() -> int:
    """How many floats fit in a register of the CPU that Numba compiles for."""
    features = _CONFIGURATION.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features().flatten()
    return next((width for name, width in (("+avx512f", 8), ("+avx", 4)) if name in features.split(",")), 2)


class Rhs:
    """rhs(t, x, u=None): the rates at one point, for SciPy's solve_ivp and for compiled code."""

    def __init__(self, compiled: Any, system: System) -> None:
        self.compiled, self._system = compiled, system

    def __call__(self, t: float, x: Any, u: Any = None) -> np.ndarray:
        x = as_points(x, "x", self._system)
        if x.ndim != 1:
            raise InputError(f"rhs takes one point, and x has shape {x.shape}; f takes many")
        if not (u is None or isinstance(u, float) or (type(u) is np.ndarray and u.dtype == float)):
            u = as_inputs(u, self._system, [()]).copy()
        return self.compiled(0.0, x, u)

    def __reduce__(self) -> str:
        return "rhs"


# To compiled code it is the Numba function itself.
typeof_impl.register(Rhs)(lambda rhs, context: numba.typeof(rhs.compiled))


class Native:
    """Runs algorithms as machine code."""

    def __init__(self, system: System, on_disk: bool = True) -> None:
        self.system = system
        self.threads: int = _CONFIGURATION.NUMBA_NUM_THREADS
        self._on_disk = on_disk
        self._compiled: dict[str, Any] = {}
        self._lock = threading.Lock()

    def kernel(self, name: str, algorithm: Callable[..., Number], registers: int, arrays: int) -> Any:
        """`algorithm(m, *arrays)` as a function of a tuple of arrays. 0 `registers` is one lane."""
        if self.system.bulky:
            registers = min(registers, 1)
        label = f"{name}_{registers}_{self.system.fingerprint}"
        with self._lock:
            if label not in self._compiled:
                function = self._around(lambda arrays: _body(arrays), algorithm, registers)
                self._compiled[label] = cached(function, label, on_disk=self._on_disk)
            # The entry point skips the dispatcher's check of types, which callers here have made.
            return self._compiled[label].compile((numba.types.UniTuple(_FLAT, arrays),))

    def rhs(self) -> Rhs:
        n, count = len(self.system.states), len(self.system.inputs)
        wrong_x = f"x must hold one number for each of the {n} states"
        wrong_u = f"u must hold one number for each of the {count} inputs"

        def rhs(t: float, x: Any, u: Any = None) -> Any:
            if len(x) != n:
                raise ValueError(wrong_x)
            point, inputs, out = np.empty(n), np.empty(count), np.empty(n)
            for i in range(n):
                point[i] = x[i]
            if u is not None:
                given = np.asarray(u).ravel()
                if len(given) != count:
                    raise ValueError(wrong_u)
                for k in range(count):
                    inputs[k] = given[k]
            elif count:
                raise ValueError(wrong_u)
            _body((point, inputs, out))
            return out

        function = self._around(rhs, functools.partial(rates_at, self.system, False), 0)
        return Rhs(cached(function, f"rhs_{self.system.fingerprint}", on_disk=self._on_disk), self.system)

    def _around(self, function: Any, algorithm: Callable[..., Number], registers: int) -> Any:
        """A copy of `function` in which `_body` is the algorithm. In a closure it would defeat the cache."""
        n, bulky = len(self.system.states), self.system.bulky  # `self` has a lock, which cannot be pickled

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            width = register_width() if registers else min(register_width(), 2 if n <= 2 else 4)
            m = Compiler(builder, n, width, registers * width or 1, bulky)
            arrays = zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            views = [context.make_array(kind)(context, builder, array) for kind, array in arrays]
            result = algorithm(m, *(Array(m, view.data, Value(m, [view.nitems])) for view in views))
            m.release()
            return lift(m, result).parts[0]

        body = intrinsic(lambda context, arrays: (numba.int64(arrays), generate))
        names = {"_body": body, "np": np, "__name__": "numba"}
        return types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
