"""Compiling with Numba, and keeping the result on disk where that is safe."""

import contextlib
import functools
import hashlib
import inspect
import types
from collections.abc import Callable
from typing import Any

import numba


def own_fingerprint() -> str:
    """Of the calling module's code, as it was loaded. So an edited copy never meets the original's cache."""

    def contents(code: types.CodeType) -> list[Any]:
        constants = [contents(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, constants]

    frame: Any = inspect.currentframe()
    return hashlib.sha256(repr(contents(frame.f_back.f_code)).encode()).hexdigest()[:16]


def cached(function: Callable[..., Any], name: str, *, on_disk: bool = True) -> Any:
    """`function` compiled. `name` must change with all that its code depends on: use a fingerprint."""
    # Numba's cache remembers a function's module and imports it again, but this file may be loaded under
    # any name. It also links cached code by the function's name, which two models must not share.
    function.__module__ = "numba"
    function.__name__ = function.__qualname__ = name
    jit = functools.partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        compiled = jit(cache=on_disk)
    except RuntimeError:  # no folder is writable, or the source is in no file
        return jit()
    with contextlib.suppress(ImportError, AttributeError):
        _tune_cache(compiled)
    return compiled


def _tune_cache(compiled: Any) -> None:
    """Only this uses Numba's private names. Where a release has changed them, its cache is used as it is."""
    from numba.core.runtime import rtsys

    cache = compiled._cache
    load, load_alone, save = cache.load_overload, cache._load_overload, cache.save_overload

    def load_quickly(*arguments: Any) -> Any:
        """Skips importing Numba's implementations of all of NumPy, which would double the start-up time."""
        try:
            rtsys.initialize(compiled.targetctx)
            return load_alone(*arguments)
        except AttributeError, TypeError:
            return load(*arguments)

    def save_if_possible(*arguments: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk is no reason to fail
            save(*arguments)

    cache.load_overload, cache.save_overload = load_quickly, save_if_possible
