"""SciPy's LAPACK and BLAS, called in place on stacks of matrices.

NumPy has no triangular solves, and `scipy.linalg.lapack` holds the GIL, so these go through the function
pointers that SciPy exports for Cython. A C-ordered upper triangle is Fortran's lower triangle.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from sosdsl.arrays import Floats

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_ONE = ctypes.byref(ctypes.c_double(1))
_QR_PANEL = 32


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    pointers = [ctypes.c_void_p] * (signature.count(b",") + 1)
    return ctypes.CFUNCTYPE(None, *pointers)(_capsule_pointer(capsule, signature))


@cache
def _int(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))


def _addresses(stack: Floats, axes: int = 2) -> range:
    """Where each array over the last `axes` axes starts. The stack must be writable and C-ordered."""
    if not stack.size:
        return range(0)
    start = ctypes.addressof(ctypes.c_char.from_buffer(stack.data))
    return range(start, start + stack.nbytes, 8 * stack.shape[-1] * (stack.shape[-2] if axes == 2 else 1))


def _on_triangles(name: str, flags: tuple[bytes, ...], stack: Floats) -> None:
    routine, size, info = _routine(name), _int(stack.shape[-1]), ctypes.c_int()
    for matrix in _addresses(stack):
        routine(*flags, size, matrix, size, ctypes.byref(info))
        if info.value:
            raise np.linalg.LinAlgError("the matrix is singular")


def cholesky(stack: Floats) -> None:
    """Replaces the upper triangle of each M by R, with RᵀR = M. The lower triangle is not read."""
    _on_triangles("dpotrf", (b"L",), stack)


def invert(triangles: Floats) -> None:
    _on_triangles("dtrtri", (b"L", b"N"), triangles)


def solve_vectors(triangles: Floats, vectors: Floats, transposed: bool) -> None:
    """Replaces each v by R⁻¹v or R⁻ᵀv."""
    routine, size, flag = _routine("dtrsv"), _int(triangles.shape[-1]), b"N" if transposed else b"T"
    for triangle, vector in zip(_addresses(triangles), _addresses(vectors, axes=1), strict=True):
        routine(b"L", flag, b"N", size, triangle, size, vector, _int(1))


def solve_matrices(triangles: Floats, matrices: Floats) -> None:
    """Replaces each A by R⁻ᵀA."""
    routine, size, width = _routine("dtrsm"), _int(triangles.shape[-1]), _int(matrices.shape[-1])
    for triangle, matrix in zip(_addresses(triangles), _addresses(matrices), strict=False):
        routine(b"R", b"L", b"T", b"N", width, size, _ONE, triangle, size, matrix, width)


def add_gram(rows: Floats, total: Floats) -> None:
    """Adds each AᵀA to the upper triangle of its total."""
    routine, (height, width) = _routine("dsyrk"), map(_int, rows.shape[-2:])
    for matrix, triangle in zip(_addresses(rows), _addresses(total), strict=False):
        routine(b"L", b"N", width, height, _ONE, matrix, width, _ONE, triangle, width)


def qr(columns: Floats) -> None:
    """Each matrix holds a tall A as Aᵀ, and gets the Rᵀ of its QR factorisation in its lower triangle."""
    width, height = columns.shape[-2:]
    routine, panel, info = _routine("dgeqrt"), min(width, _QR_PANEL), ctypes.c_int()
    scratch = np.empty((2, panel, width))
    buffers = _addresses(scratch)
    for matrix in _addresses(columns):
        sizes = _int(height), _int(width), _int(panel)
        routine(*sizes, matrix, _int(height), buffers[0], _int(panel), buffers[1], ctypes.byref(info))
