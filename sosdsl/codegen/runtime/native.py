"""Handing algorithms to Numba, each when it is first needed."""

import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from sosdsl.codegen.runtime.caching import cached
from sosdsl.codegen.runtime.machine import Compiler
from sosdsl.codegen.runtime.memory import Array
from sosdsl.codegen.runtime.points import rates_at
from sosdsl.codegen.runtime.system import Number, System
from sosdsl.codegen.runtime.values import Value, lift

_FLAT = numba.types.Array(numba.float64, 1, "C", readonly=True)


@functools.cache
def register_width() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    return next((width for name, width in (("+avx512f", 8), ("+avx", 4)) if name in features.split(",")), 2)


class Native:
    """Runs algorithms as machine code."""

    def __init__(self, system: System, on_disk: bool = True) -> None:
        self.system = system
        self.threads: int = numba.config.NUMBA_NUM_THREADS
        self._on_disk = on_disk
        self._kernels: dict[tuple[str, int], Callable[..., int]] = {}
        self._lock = threading.Lock()

    def kernel(self, name: str, algorithm: Callable[..., Number], registers: int) -> Callable[..., int]:
        """`algorithm(m, *arrays)` as a function of flat arrays, in `registers` of lanes, or with 0 in one lane."""
        key = name, registers
        with self._lock:
            if key not in self._kernels:
                body = self._intrinsic(algorithm, registers)
                signature = (numba.types.UniTuple(_FLAT, 6 if name not in ("f", "jacobian") else 3),)
                label = f"{name}_{registers}_{self.system.fingerprint}"
                compiled = cached(_entry(body), label, signature, on_disk=self._on_disk)
                # Callers pass the right types, so the dispatcher's check of them is skipped.
                self._kernels[key] = compiled.overloads[signature].entry_point
        return self._kernels[key]

    def rhs(self) -> Any:
        system = self.system
        n, count = len(system.states), len(system.inputs)
        body = self._intrinsic(lambda m, *arrays: rates_at(m, system, *arrays), 0)
        wrong_x = f"x must hold {n} numbers, one for each state"
        wrong_u = f"u must hold {count} numbers, one for each input"

        def rhs(t: float, x: Any, u: Any = None) -> Any:
            """The rates at one point, for SciPy's solve_ivp and for compiled code."""
            if len(x) != n:
                raise ValueError(wrong_x)
            point, inputs, out = np.empty(n), np.empty(count), np.empty(n)
            for i in range(n):
                point[i] = x[i]
            if u is None:
                if count:
                    raise ValueError(wrong_u)
            else:
                if len(u) != count:
                    raise ValueError(wrong_u)
                for k in range(count):
                    inputs[k] = u[k]
            body((point, inputs, out))
            return out

        return cached(rhs, f"rhs_{system.fingerprint}", on_disk=False)

    def _intrinsic(self, algorithm: Callable[..., Number], registers: int) -> Any:
        n, width = len(self.system.states), register_width()
        lanes = registers * width or 1
        if lanes == 1:
            width = min(width, 2 if n <= 2 else 4)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            m = Compiler(builder, n, width, lanes)
            views = [
                context.make_array(kind)(context, builder, array)
                for kind, array in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True
                )
            ]
            result = algorithm(m, *(Array(m, view.data, Value(m, [view.nitems])) for view in views))
            m.release()
            return lift(m, result).parts[0]

        return intrinsic(lambda context, arrays: (numba.int64(arrays), generate))


def _entry(body: Any) -> Callable[..., int]:
    # As a global the intrinsic stays out of the cache's key; as a closure's cell it would change it each run.
    return types.FunctionType(_call_body.__code__, {"body": body, "__name__": "numba"})


def _call_body(arrays: Any) -> int:
    return body(arrays)  # type: ignore[name-defined]  # noqa: F821
