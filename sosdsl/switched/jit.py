"""Runs the inner loops interpreted until that has cost about as much as loading them, or compiling them.

So a small fit never waits for Numba.
"""

import contextlib
import functools
import hashlib
import inspect
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sosdsl.deadline import Deadline
from sosdsl.switched import branching, projection

_LOADING, _COMPILING = 0.5, 5.0  # seconds of interpreted work in one process that are worth each
_MODULES = (projection, branching)
_ENTRIES = ("project", "advance")

_interpreted = _compiling = 0.0


class WorkLimit(Deadline):
    """A deadline that stands still while Numba compiles, so that a first fit gets as far as later ones."""

    def __init__(self, seconds: float, remaining: float) -> None:
        super().__init__(seconds)
        self._offset = remaining - seconds - _compiling

    @property
    def remaining(self) -> float:
        return super().remaining + self._offset + _compiling


def compile_kernel() -> None:
    compiled = _dispatchers()
    for module in _MODULES:
        vars(module).update({name: compiled[name] for name in vars(module).keys() & compiled.keys()})


def run(entry: Callable[..., int], *arguments: Any) -> int:
    global _interpreted, _compiling
    start = time.monotonic()
    loading = not getattr(entry, "signatures", True)
    status = entry(*arguments)
    if inspect.isfunction(entry):
        _interpreted += time.monotonic() - start
        start, loading = time.monotonic(), _interpreted > _LOADING
        if loading and (_interpreted > _COMPILING or _is_on_disk()):
            compile_kernel()
    if loading:
        _compiling += time.monotonic() - start
    return status


@functools.cache
def _dispatchers() -> dict[str, Any]:
    import numba

    # Numba's cache does not notice a change to a callee in another file, so the names must.
    digest = hashlib.sha256("".join(map(inspect.getsource, _MODULES)).encode()).hexdigest()[:12]
    compiled = {}
    for module in _MODULES:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                # The loops allocate nothing, so they need not count references; wrappers are slow to compile.
                options: Any = {"_nrt": False, "no_cfunc_wrapper": True}
                options["no_cpython_wrapper"] = name not in _ENTRIES
                function.__qualname__ = f"{name}_{digest}"
                compiled[name] = numba.njit(error_model="numpy", **options)(function)
    for name in _ENTRIES:
        with contextlib.suppress(RuntimeError):  # no folder can be written: compile in each process
            compiled[name].enable_caching()
    return compiled


@functools.cache
def _is_on_disk() -> bool:
    advance = _dispatchers()["advance"]
    folder = advance.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*{advance.py_func.__qualname__}*"))
