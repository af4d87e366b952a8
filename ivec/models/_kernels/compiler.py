"""How this project compiles with numba.

numba's cache notices edits to a kernel's own file only. After editing `simd.py`, or a kernel that
another file's kernels call, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Kernels hold no threads of their own: they release the GIL and run under `parallel`. NaN checks stay.
_compile = partial(njit, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return _compile()(function)
