"""Compiling with Numba, and keeping the result on disk where that is safe."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def cached(function: Callable[..., Any], name: str, signature: Any = None, *, on_disk: bool = True) -> Any:
    """`function` compiled. `name` must change with all that its code depends on: use a fingerprint."""
    # Numba's cache remembers a function's module and imports it again, but this file may be loaded under
    # any name. It also links cached code by the function's name, which two models must not share.
    function.__module__ = "numba"
    function.__name__ = function.__qualname__ = name
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=signature is not None)(function)
    if on_disk:
        with contextlib.suppress(RuntimeError):  # no folder is writable, or the source is in no file
            compiled.enable_caching()
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled
