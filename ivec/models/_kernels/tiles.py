"""Stacks of symmetric matrices, and weighted sums of them with sparse weights.

Both large products of i-vector training have this form, and most of a splice's counts are zero. A stack holds each
lower triangle row by row, cut into tiles: (tiles, matrices, TILE). One tile of a sum then stays in registers.
"""

from math import ceil

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.simd import LANES, load, splat, store
from ivec.parallel import for_slices

HEAD, TAIL = 4 * LANES, 32  # A tile is two vectors, since the width of each must be a power of two.
TILE = HEAD + TAIL
BLOCK = 64 if LANES == 16 else 112  # The tiles of this many matrices fit the first-level cache.
TILES_PER_TASK = 16


def stack_shape(count: int, size: int) -> tuple[int, int, int]:
    """Return the shape of a stack of `count` matrices with `size` rows."""
    triangle = size * (size + 1) // 2
    return ceil(triangle / TILE), count, TILE


def zero_stack(count: int, size: int) -> np.ndarray:
    return np.zeros(stack_shape(count, size), np.float32)


@kernel
def pack(matrix: np.ndarray, stack: np.ndarray, index: int) -> None:
    """Put the matrix's lower triangle into the stack."""
    flat, at = np.zeros(len(stack) * TILE, np.float32), 0
    for row in range(len(matrix)):
        source, target = matrix[row], flat[at:]
        for column in range(row + 1):
            target[column] = source[column]
        at += row + 1
    for tile in range(len(stack)):
        at = (tile * stack.shape[1] + index) * TILE
        store(stack, at, load(flat, tile * TILE, HEAD))
        store(stack, at + HEAD, load(flat, tile * TILE + HEAD, TAIL))


@kernel
def unpack(stack: np.ndarray, index: int, matrix: np.ndarray) -> None:
    """Fill the matrix's lower triangle from the stack."""
    flat = np.empty(len(stack) * TILE, np.float32)
    for tile in range(len(stack)):
        at = (tile * stack.shape[1] + index) * TILE
        store(flat, tile * TILE, load(stack, at, HEAD))
        store(flat, tile * TILE + HEAD, load(stack, at + HEAD, TAIL))
    at = 0
    for row in range(len(matrix)):
        source, target = flat[at:], matrix[row]
        for column in range(row + 1):
            target[column] = source[column]
        at += row + 1


@kernel
def _compress(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the non-zero weights by block of columns and then by row. Return each run's end, offsets and values."""
    rows, columns = weights.shape
    ends = np.empty((ceil(columns / BLOCK), rows), np.uint32)
    offsets, values = np.empty(weights.size + 1, np.uint16), np.empty(weights.size + 1, np.float32)
    filled = 0
    for block in range(len(ends)):
        for row in range(rows):
            for column in range(block * BLOCK, min((block + 1) * BLOCK, columns)):
                offsets[filled], values[filled] = column % BLOCK * TILE, weights[row, column]
                filled += weights[row, column] != 0
            ends[block, row] = filled
    return ends, offsets, values


@kernel
def _add_sums(ends: np.ndarray, offsets: np.ndarray, values: np.ndarray, stack: np.ndarray, out: np.ndarray) -> None:
    # A copy of each block is aligned to cache lines, and is read from memory in one sweep.
    buffer = np.empty(BLOCK * TILE + 16, np.float32)
    cached = buffer[(64 - np.intp(buffer.ctypes.data) % 64) // 4 :]
    for tile in range(len(stack)):
        start = np.uint32(0)
        for block in range(len(ends)):
            origin = (tile * stack.shape[1] + block * BLOCK) * TILE
            for at in range(0, min(BLOCK, stack.shape[1] - block * BLOCK) * TILE, TAIL):
                store(cached, at, load(stack, origin + at, TAIL))
            for row in range(ends.shape[1]):
                at, end = (tile * out.shape[1] + row) * TILE, ends[block, row]
                head, tail = load(out, at, HEAD), load(out, at + HEAD, TAIL)
                for entry in range(start, end):
                    head = head + splat(values[entry], HEAD) * load(cached, offsets[entry], HEAD)
                    tail = tail + splat(values[entry], TAIL) * load(cached, offsets[entry] + HEAD, TAIL)
                store(out, at, head)
                store(out, at + HEAD, tail)
                start = end


def add_weighted_sums(weights: np.ndarray, stack: np.ndarray, out: np.ndarray) -> None:
    """Add Σⱼ weights[i, j] stack[j] to each matrix i of `out`."""
    compressed = _compress(np.ascontiguousarray(weights))
    for_slices(lambda tiles: _add_sums(*compressed, stack[tiles], out[tiles]), len(stack), TILES_PER_TASK)
