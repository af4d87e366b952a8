"""SciPy's Cholesky routines, callable from kernels, in place and without the GIL.

Matrices are C-contiguous float32, and only their lower triangles are read and written.
"""

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from ivec.models._kernels.compiler import kernel

UPPER = ord("U")  # Fortran's upper triangle is C's lower one.


def _routine(name: str, argument_count: int) -> types.ExternalFunction:
    # A symbol, unlike an address, may stand in cached code.
    add_symbol(f"ivec_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))
    pointers = [types.voidptr] * argument_count
    return types.ExternalFunction(f"ivec_{name}", types.void(*pointers))


_potrf, _potrs, _potri = _routine("spotrf", 5), _routine("spotrs", 8), _routine("spotri", 5)


@kernel
def _arguments(size: int, columns: int) -> np.ndarray:
    """Return what Fortran takes by address: the triangle, the size, the number of right-hand sides and the status."""
    return np.array([[UPPER], [size], [columns], [0]], np.int32)


@kernel
def cholesky(matrix: np.ndarray) -> None:
    """Replace a matrix by its Cholesky factor."""
    triangle, size, _, status = _arguments(len(matrix), 0)
    _potrf(triangle.ctypes, size.ctypes, matrix.ctypes, size.ctypes, status.ctypes)
    if status[0]:
        raise FloatingPointError("A covariance is not positive definite.")


@kernel
def solve_rows(factor: np.ndarray, rows: np.ndarray) -> int:
    """Multiply each row by the inverse of the matrix whose Cholesky factor is arguments."""
    triangle, size, count, status = _arguments(len(factor), len(rows))
    _potrs(
        triangle.ctypes, size.ctypes, count.ctypes, factor.ctypes, size.ctypes, rows.ctypes, size.ctypes, status.ctypes
    )
    return status[0]


@kernel
def invert(factor: np.ndarray) -> int:
    """Replace a Cholesky factor by the inverse of its matrix."""
    triangle, size, _, status = _arguments(len(factor), 0)
    _potri(triangle.ctypes, size.ctypes, factor.ctypes, size.ctypes, status.ctypes)
    return status[0]
