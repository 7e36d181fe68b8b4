"""Compiling with Numba, and keeping the result on disk where that is safe."""

import contextlib
import hashlib
import inspect
import types
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


def own_fingerprint() -> str:
    """Of the calling module's code, as it was loaded. So an edited copy never meets the original's cache."""

    def contents(code: types.CodeType) -> list[Any]:
        constants = [contents(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, constants]

    frame: Any = inspect.currentframe()
    return hashlib.sha256(repr(contents(frame.f_back.f_code)).encode()).hexdigest()[:16]


def cached(function: Callable[..., Any], name: str, *, on_disk: bool = True, **options: Any) -> Any:
    """`function` compiled. `name` must change with all that its code depends on: use a fingerprint."""
    # Numba's cache remembers a function's module and imports it again, but this file may be loaded under
    # any name. It also links cached code by the function's name, which two models must not share.
    function.__module__ = "numba"
    function.__name__ = function.__qualname__ = name
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if on_disk:
        with contextlib.suppress(RuntimeError):  # no folder is writable, or the source is in no file
            compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Skips importing Numba's implementations of all of NumPy, which would double the start-up time."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk is no reason to fail
            super().save_overload(sig, data)
