"""Half-precision floats in kernels. numba has no type for them, so a kernel is given their bits as uint16."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ivec.models._kernels.compiler import kernel

_EXPONENT_SHIFT = np.float32(2.0**112)  # float32's exponent has a bias of 127, and float16's of 15.


def to_halves(values: np.ndarray) -> np.ndarray:
    """Round finite float32 within float16's range, as `astype` does, which is five times slower."""
    return _half_bits(values.ravel()).view(np.float16).reshape(values.shape)


@kernel
def _half_bits(values: np.ndarray) -> np.ndarray:
    halves = np.empty(len(values), np.uint16)
    for index in range(len(values)):
        bits = np.float32(values[index] / _EXPONENT_SHIFT).view(np.uint32)
        to_nearest_even = np.uint32(0xFFF) + (bits >> np.uint32(13) & np.uint32(1))
        size = (bits + to_nearest_even) >> np.uint32(13) & np.uint32(0x7FFF)
        halves[index] = bits >> np.uint32(16) & np.uint32(0x8000) | size
    return halves


def for_kernels(array: np.ndarray) -> np.ndarray:
    """Return float16 as its bits, and any other array as it is."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


def as_float(value: Any) -> np.float32:
    """Return a finite element of an array from `for_kernels` as float32."""
    return np.float32(value.view(np.float16) if isinstance(value, np.uint16) else value)


@overload(as_float)
def _compiled_as_float(value: Any) -> Any:
    def from_bits(value: Any) -> Any:
        bits = np.uint32(value)
        moved = np.uint32((bits & np.uint32(0x8000)) << np.uint32(16) | (bits & np.uint32(0x7FFF)) << np.uint32(13))
        return moved.view(np.float32) * _EXPONENT_SHIFT

    def from_float(value: Any) -> Any:
        return np.float32(value)

    return from_bits if value == types.uint16 else from_float
