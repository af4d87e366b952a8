"""How this project compiles with numba.

numba's cache notices edits to a kernel's own file only. After editing `simd.py`, or a kernel that
another file's kernels call, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Kernels start no threads: they release the GIL and run on those of `parallel`. These flags keep NaN checks.
_compile = partial(njit, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function with numba on its first call, and cache the machine code on disk."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return _compile()(function)
