"""Runs the inner loops interpreted until that has cost about as much as loading their compiled form.

So a small fit never waits for Numba. The compiler cannot be interrupted, so it works in a process of its own,
once for each installation, while the search goes on and keeps its time limit.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sosdsl.deadline import Deadline
from sosdsl.switched import branching, projection

_LOADING = 0.5  # seconds of interpreted work in one process that are worth it
_COMPILING = 15.0  # seconds that it may take
_MOST_INTERPRETED = 24  # unknowns; with more, one interpreted projection can outlast the compiler
_MODULES = (projection, branching)
_ENTRIES = ("project", "advance")

_interpreted = 0.0


def compile_kernel() -> None:
    """Swaps in Numba's versions, which are loaded, or compiled, when they are first called."""
    compiled = _dispatchers()
    for module in _MODULES:
        vars(module).update({name: compiled[name] for name in vars(module).keys() & compiled.keys()})


def run(
    entry: Callable[..., int], deadline: Deadline, pool: projection.Pool, sets: projection.Sets, *rest: Any
) -> int:
    global _interpreted
    if not inspect.isfunction(entry):
        return entry(pool, sets, *rest)
    is_large = sets.point.shape[2] > _MOST_INTERPRETED
    if (is_large or _interpreted > _LOADING) and _is_affordable(deadline, wait=is_large):
        compile_kernel()
        return int(_dispatchers()[entry.__name__](pool, sets, *rest))
    if is_large:
        return projection.STALLED
    start = time.monotonic()
    status = entry(pool, sets, *rest)
    _interpreted += time.monotonic() - start
    return status


def _is_affordable(deadline: Deadline, wait: bool) -> bool:
    """Whether the compiled loops can be had within the time limit."""
    compiler = _compiler()
    if compiler is not None:
        try:
            compiler.wait(max(0.0, deadline.remaining) if wait else 0)
        except subprocess.TimeoutExpired:
            return False
    return _is_on_disk() or deadline.remaining > _COMPILING


@functools.cache
def _compiler() -> subprocess.Popen[bytes] | None:
    """It is left to finish if the fit ends first, or fits with short limits would never get its work."""
    if _is_on_disk() or not _dispatchers()["advance"].stats.cache_path:
        return None
    command, nowhere = [sys.executable, "-P", "-m", "sosdsl.switched.precompile"], subprocess.DEVNULL
    try:
        return subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    except OSError:
        return None


@functools.cache
def _dispatchers() -> dict[str, Any]:
    import numba

    # The names hold what would make Numba compile afresh, and the callees' files, which it overlooks.
    stamps = [os.stat(inspect.getfile(module)).st_mtime for module in _MODULES]
    key = (stamps, numba.__version__, sys.version, platform.machine())
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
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


def _is_on_disk() -> bool:
    advance = _dispatchers()["advance"]  # compiled last
    folder = advance.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*{advance.py_func.__qualname__}*.nbc"))
