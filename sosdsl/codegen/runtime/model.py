"""The functions that users call."""

import functools
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sosdsl.codegen.runtime.arguments import (
    NO_INPUTS,
    InputError,
    as_inputs,
    as_points,
    as_times,
    as_tolerances,
    require_finite,
    require_order,
    require_steps,
)
from sosdsl.codegen.runtime.driver import integrate
from sosdsl.codegen.runtime.method import Method
from sosdsl.codegen.runtime.points import jacobians_at, rates_at
from sosdsl.codegen.runtime.stops import INTERRUPTED, STIFF, Stop, warn_of
from sosdsl.codegen.runtime.system import System

type Kernel = Callable[[tuple[np.ndarray, ...]], int]
_LARGEST_CHUNK = 4096  # starts
_LEAST_FOR_A_THREAD = 200_000  # starts × (operations + outputs)
_LEAST_FOR_LANES = 16  # points: two of the widest registers
_LARGEST_COPY = 2**21  # numbers


class Model:
    """`engine.kernel(name, algorithm, registers, arrays)` makes an algorithm callable."""

    def __init__(self, system: System, engine: Any, method: type[Method], stiff: type[Method] | None) -> None:
        """There is no `stiff` method in discrete time."""
        self.system = system
        self.engine = engine
        self._method = method
        self._stiff = stiff
        self._plan: Callable[..., Any] = functools.lru_cache(64)(self._new_plan)
        self._point_kernel = functools.cache(self._new_point_kernel)

    def __reduce__(self) -> str:
        """A process pool pickles `simulate`. The worker finds the model under its name in the module."""
        return "_MODEL"

    def f(self, x: Any, u: Any = None) -> np.ndarray:
        """The rates, or in discrete time the next state: (n,) -> (n,), or (k, n) -> (k, n)."""
        return self._at_points(rates_at, (), x, u)

    def jacobian(self, x: Any, u: Any = None) -> np.ndarray:
        """[i, j] is the derivative of rate i by state j: (n,) -> (n, n), or (k, n) -> (k, n, n)."""
        return self._at_points(jacobians_at, (len(self.system.states),), x, u)

    def simulate(
        self, x0: Any, t: Any, u: Any = None, rtol: float = 1e-8, atol: Any = None, threads: int | None = None
    ) -> np.ndarray:
        """The states at the times t, from x0 at t[0]: (n,) -> (len(t), n), or (k, n) -> (k, len(t), n).

        Row j of u holds from t[j] to t[j + 1]. By default atol is 1e-10, or less for small states, and many
        starts use all cores. A trajectory that blows up is NaN from then on, with a warning.
        """
        states, stops = self.run(x0, t, u, rtol, atol, threads)
        if stops:
            warn_of(stops, states)
        return states

    def run(
        self, x0: Any, t: Any, u: Any, rtol: float, atol: Any, threads: int | None = None
    ) -> tuple[np.ndarray, list[Stop]]:
        system = self.system
        starts, times = as_points(x0, "x0", system), as_times(t)
        many = starts.ndim == 2
        inputs = as_inputs(u, system, [times.shape, (len(starts), len(times))] if many else [times.shape])
        if inputs.size:
            require_finite(inputs[..., :-1, :], "u")  # the last row is never used
        if self._stiff is None:
            require_steps(times)
        if threads is not None and not (isinstance(threads, int | np.integer) and threads > 0):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}")
        hashable = isinstance(rtol, float) and (atol is None or isinstance(atol, float))
        kernel, tolerances = (self._plan if hashable else self._new_plan)(self._method, many, rtol, atol)

        out = np.empty((*starts.shape[:-1], len(times), len(system.states)))
        arrays = starts, times, inputs, tolerances, out
        stops = self._in_chunks(kernel, threads, *arrays) if many else _call(kernel, *arrays)
        if stops is None:  # the kernel checks these far sooner than NumPy, but cannot say what is wrong
            require_finite(starts, "x0")
            require_order(times)
            raise InputError("x0 or t changed during the call")
        if stops and any(stop.reason == STIFF for stop in stops):
            kernel, _ = self._new_plan(self._stiff, many, rtol, atol)
            stops = (
                self._redo_stiff(kernel, threads, stops, *arrays) if many else _call(kernel, *arrays) or []
            )
        for state, least, most in system.ranges:
            np.clip(out[..., 1:, state], least, most, out=out[..., 1:, state])
        return out, stops

    def _new_plan(self, method: Any, many: bool, rtol: Any, atol: Any) -> tuple[Kernel, np.ndarray]:
        """The kernel, and the tolerances as `integrate` takes them."""
        system = self.system
        rtol, atol = as_tolerances(rtol, atol, len(system.states))
        if atol is None:
            # A population can recover from any depth, so its error must stay relative far down.
            most = [
                1e-30 * size if i in system.proportional else np.inf for i, size in enumerate(system.sizes)
            ]
            tolerances = np.array([rtol, min(1e-10, rtol / 100), *most])
        else:
            tolerances = np.array([rtol, 0.0, *np.maximum(atol, 1e-100 * np.array(system.sizes))])
        name, make_method = method.suited_to(rtol)
        algorithm = functools.partial(integrate, system, make_method)
        registers = 1 if system.crowded and method is not self._stiff else method.registers
        return self.engine.kernel(name, algorithm, registers * many, 6), tolerances

    def _in_chunks(self, kernel: Kernel, threads: int | None, *arrays: np.ndarray) -> list[Stop] | None:
        starts, times, inputs, tolerances, out = arrays
        work = len(starts) * (self.system.operations + 100 + len(times))
        threads = max(1, min(threads or self.engine.threads, work // _LEAST_FOR_A_THREAD))
        size = _LARGEST_CHUNK if threads == 1 else min(_LARGEST_CHUNK, max(24, len(starts) // (16 * threads)))

        def run_chunk(first: int) -> list[Stop] | None:
            rows = slice(first, first + size)
            own_inputs = inputs[rows] if inputs.ndim == 3 else inputs
            stops = _call(kernel, starts[rows], times, own_inputs, tolerances, out[rows])
            return stops and [stop._replace(start=first + stop.start) for stop in stops]

        firsts = range(0, len(starts), size)
        if threads == 1:
            results = list(map(run_chunk, firsts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(run_chunk, firsts))
        return None if None in results else [stop for stops in results for stop in stops or ()]

    def _redo_stiff(
        self, kernel: Kernel, threads: int | None, stops: list[Stop], *arrays: np.ndarray
    ) -> list[Stop]:
        starts, times, inputs, tolerances, out = arrays
        stiff = [stop.start for stop in stops if stop.reason == STIFF]
        stops = [stop for stop in stops if stop.reason != STIFF]
        size = max(64, _LARGEST_COPY // out[0].size)
        for first in range(0, len(stiff), size):
            rows = stiff[first : first + size]
            part, own_inputs = out[rows], inputs[rows] if inputs.ndim == 3 else inputs
            again = self._in_chunks(kernel, threads, starts[rows], times, own_inputs, tolerances, part) or []
            out[rows] = part
            stops += [stop._replace(start=rows[stop.start]) for stop in again]
        return sorted(stops)

    def _at_points(self, algorithm: Any, extra: tuple[int, ...], x: Any, u: Any) -> np.ndarray:
        system = self.system
        points = as_points(x, "x", system)
        inputs = NO_INPUTS
        if u is not None or system.inputs:
            inputs = as_inputs(u, system, [points.shape[:-1]]).ravel()
        out = np.empty(points.shape + extra, float, "F")
        many = points.ndim == 2 and len(points) >= _LEAST_FOR_LANES
        by_columns = many and points.flags.fnc  # as `f` itself and DataFrames give them
        kernel = self._point_kernel(algorithm, many, by_columns)
        kernel((points.ravel("F" if by_columns else "C"), inputs, out.ravel("F")))
        return out

    def _new_point_kernel(self, algorithm: Any, many: bool, by_columns: bool) -> Kernel:
        name = algorithm.__name__ + "_columns" * by_columns
        return self.engine.kernel(name, functools.partial(algorithm, self.system, by_columns), 2 * many, 3)


def _call(kernel: Kernel, *arrays: np.ndarray) -> list[Stop] | None:
    """The trajectories that stopped early, or None if the starts or the times are unsound."""
    starts, times, inputs, tolerances, out = arrays
    stops = np.empty(3 * starts.size // starts.shape[-1])
    count = kernel((starts.ravel(), times.ravel(), inputs.ravel(), tolerances, out.ravel(), stops))
    if count <= 0:
        if count == INTERRUPTED:
            signal.raise_signal(signal.SIGINT)
            return _call(kernel, *arrays)  # the program's own handler chose to go on
        return None if count else []
    return sorted(Stop(int(k), time, why) for k, time, why in stops[: 3 * count].reshape(-1, 3).tolist())
