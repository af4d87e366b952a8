"""Deltas, mean normalisation and the VAD of Kaldi's `add-deltas`, `apply-cmvn-sliding` and `compute-vad`."""

from functools import cache

import numpy as np

from ivec.models._kernels.compiler import kernel


@cache
def _delta_filters(order: int, window: int) -> np.ndarray:
    """Return a filter of the static features for each order. A delta of deltas would differ at the edges."""
    slope = np.arange(-window, window + 1.0)
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
    return np.array([np.pad(taps, (order - level) * window) for level, taps in enumerate(filters)], np.float32)


@kernel
def _filter_segments(static: np.ndarray, ends: np.ndarray, filters: np.ndarray, out: np.ndarray) -> None:
    dims, reach, start = static.shape[1], filters.shape[1] // 2, 0
    for end in ends:
        # Flat copies turn each tap into one long loop, which vectorises whatever the dimension.
        padded = np.empty((end - start + 2 * reach) * dims, np.float32)
        for row in range(end - start + 2 * reach if end > start else 0):
            source, target = static[min(max(start + row - reach, start), end - 1)], padded[row * dims :]
            for dim in range(dims):
                target[dim] = source[dim]
        for order in range(len(filters)):
            total = np.zeros((end - start) * dims, np.float32)
            for tap in range(filters.shape[1]):
                weight, shifted = filters[order, tap], padded[tap * dims :]
                for index in range(len(total) if weight else 0):
                    total[index] += weight * shifted[index]
            for row in range(end - start):
                source, target = total[row * dims :], out[start + row, order * dims :]
                for dim in range(dims):
                    target[dim] = source[dim]
        start = end


def join_with_deltas(segments: list[np.ndarray], order: int, window: int = 2) -> np.ndarray:
    """Concatenate the segments' frames, and append deltas that never reach across a segment's edge.

    Parameters
    ----------
    segments
        The (frames, dims) features of each segment.
    order
        The highest order of deltas.
    window
        A delta is the regression slope over this many frames to each side.
    """
    static = np.concatenate(segments, dtype=np.float32)
    if not order:
        return np.ascontiguousarray(static)
    out = np.empty((len(static), static.shape[1] * (order + 1)), np.float32)
    ends = np.cumsum([len(segment) for segment in segments])
    _filter_segments(np.ascontiguousarray(static), ends, _delta_filters(order, window), out)
    return out


@kernel
def subtract_sliding_mean(frames: np.ndarray, window: int) -> np.ndarray:
    """Subtract the mean of a window centred on each frame. Near an edge it slides inward and keeps its length."""
    count, dims = frames.shape
    window = min(window, count)
    out, total, start = np.empty_like(frames), np.zeros(dims), 0
    for row in range(window):
        for dim in range(dims):
            total[dim] += frames[row, dim]
    scale = 1 / window
    for row in range(count):
        if row - window // 2 > start and start + window < count:
            entering, leaving = frames[start + window], frames[start]
            for dim in range(dims):
                total[dim] += np.float64(entering[dim]) - leaving[dim]
            start += 1
        for dim in range(dims):
            out[row, dim] = frames[row, dim] - total[dim] * scale
    return out


def energy_vad(
    log_energy: np.ndarray, *, threshold: float, mean_scale: float, context: int, proportion: float
) -> np.ndarray:
    """Return which frames Kaldi's `compute-vad` calls voiced.

    A frame is loud if its log energy exceeds `threshold + mean_scale * mean(log_energy)`. It is voiced if at least
    `proportion` of the frames within `context` of it are loud.
    """
    loud = log_energy > threshold + mean_scale * log_energy.mean(dtype=np.float64)
    loud_before = np.concatenate([[0], np.cumsum(loud)])
    frames = np.arange(len(loud))
    starts, stops = np.maximum(frames - context, 0), np.minimum(frames + context + 1, len(loud))
    # Kaldi multiplies in single precision, which decides a tie such as 3 frames of 5 against 0.6.
    return loud_before[stops] - loud_before[starts] >= (stops - starts).astype(np.float32) * np.float32(proportion)
