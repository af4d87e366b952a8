"""Sparse posteriors of frames under a GMM.

The posterior of Gaussian c for frame x is γ_c = w_c N(x; μ_c, σ²_c) / Σ_k w_k N(x; μ_k, σ²_k). Nearly all of a frame's
posteriors are negligible, so only the largest few are computed and kept.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.simd import LANES, lanes_above, largest, load, lowest_bit, maximum, splat, store
from ivec.parallel import thread_map

SHARD_FRAMES = 6144  # One thread aligns this many frames at a time.
SHORTLIST = 20  # Kaldi's sid recipes consider this many Gaussians for a frame.

PANEL = 2 * LANES  # This many Gaussians are scored together. With six frames, their sums fill twelve registers.
BLOCK = 48  # The scores of this many frames stay in the cache.
SCAN = 32  # This many scores are compared at once.
IMPOSSIBLE = -1e30  # The Gaussians that pad the last panel have this score.


class FramePosteriors(NamedTuple):
    """Sparse posteriors. Frame t has the entries `starts[t]:starts[t + 1]` of `components` and `posteriors`."""

    starts: np.ndarray
    components: np.ndarray
    posteriors: np.ndarray

    def frame_indices(self) -> np.ndarray:
        """Return the frame that each entry belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class PackedGmm(NamedTuple):
    """A diagonal GMM, laid out so that its log-densities are one matrix product with [x, x², 1].

    Here x is a frame less `centre`, and `panels` has the shape (panels, 2 dims + 1, PANEL).
    """

    centre: np.ndarray
    panels: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> PackedGmm:
        centre = (weights @ means).astype(np.float32)
        centred = means - centre
        constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + centred**2 / variances).sum(axis=1)
        rows = np.zeros((SCAN * ceil(len(weights) / SCAN), 2 * means.shape[1] + 1), np.float32)
        rows[:, -1] = IMPOSSIBLE
        rows[: len(weights)] = np.column_stack([centred / variances, -0.5 / variances, constants])
        return cls(centre, rows.reshape(-1, PANEL, rows.shape[1]).transpose(0, 2, 1).copy())


@kernel
def _score(powers: np.ndarray, count: int, panels: np.ndarray, scores: np.ndarray) -> None:
    """Multiply the powers of `count` frames by the panels, six frames at a time."""
    terms, width = powers.shape[1], scores.shape[1]
    for panel in range(len(panels)):
        for group in range(0, count, 6):
            row = np.uintp(group // 6)
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = splat(0, PANEL)
            for term in range(terms):
                weights = load(panels, (panel * terms + term) * PANEL, PANEL)
                sum0 = sum0 + weights * splat(powers[row, term, 0], PANEL)
                sum1 = sum1 + weights * splat(powers[row, term, 1], PANEL)
                sum2 = sum2 + weights * splat(powers[row, term, 2], PANEL)
                sum3 = sum3 + weights * splat(powers[row, term, 3], PANEL)
                sum4 = sum4 + weights * splat(powers[row, term, 4], PANEL)
                sum5 = sum5 + weights * splat(powers[row, term, 5], PANEL)
            at = group * width + panel * PANEL
            store(scores, at, sum0)
            store(scores, at + width, sum1)
            store(scores, at + 2 * width, sum2)
            store(scores, at + 3 * width, sum3)
            store(scores, at + 4 * width, sum4)
            store(scores, at + 5 * width, sum5)


@kernel
def _score_block(frames: np.ndarray, gmm: PackedGmm, powers: np.ndarray, scores: np.ndarray) -> None:
    """Fill `scores` with the weighted log-density of each frame under each Gaussian."""
    dims = frames.shape[1]
    for row in range(len(frames)):
        frame, group = frames[row], powers[row // 6, :, row % 6]
        for dim in range(dims):
            value = frame[dim] - gmm.centre[dim]
            group[dim], group[dims + dim] = value, value * value
    _score(powers, len(frames), gmm.panels, scores)


@kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # This loop compiles to one instruction.
        bits &= bits - 1
        count += 1
    return count


@kernel
def _keep_largest(values: np.ndarray, count: int, out: np.ndarray) -> None:
    """Fill `out` with the indices of the largest of the first `count` values. `values` needs room for SCAN more."""
    values[count : count + SCAN] = -np.inf
    taken = 0
    for index in range(count):
        rank = 0
        for at in range(0, count, SCAN):
            rank += _count_bits(lanes_above(load(values, at, SCAN), values[index]))
        while rank < len(out) and (taken >> rank) & 1:  # An equal value has this rank already.
            rank += 1
        if rank < len(out):
            out[rank] = index
            taken |= 1 << rank


@kernel
def _shortlist(frames: np.ndarray, gmm: PackedGmm, out: np.ndarray) -> None:
    padded = len(gmm.panels) * PANEL
    width = padded + 16
    powers = np.ones((BLOCK // 6, 2 * frames.shape[1] + 1, 6), np.float32)
    scores = np.empty((BLOCK, width), np.float32)
    near, values = np.zeros(padded, np.uint16), np.empty(padded + SCAN, np.float32)
    places = np.zeros(out.shape[1], np.uint16)
    for first in range(0, len(frames), BLOCK):
        _score_block(frames[first : first + BLOCK], gmm, powers, scores)
        for row in range(min(BLOCK, len(frames) - first)):
            peaks = load(scores, row * width, SCAN)
            for at in range(SCAN, padded, SCAN):
                peaks = maximum(peaks, load(scores, row * width + at, SCAN))
            # Each lane's peak is another Gaussian, so the nth highest peak is a floor under the nth best of all.
            store(values, 0, peaks)
            _keep_largest(values, SCAN, places)
            floor, candidates = np.nextafter(values[places[-1]], np.float32(-np.inf)), 0
            for at in range(0, padded, SCAN):
                bits = lanes_above(load(scores, row * width + at, SCAN), floor)
                while bits:
                    near[candidates] = at + lowest_bit(bits)
                    values[candidates] = scores[row, near[candidates]]
                    candidates += 1
                    bits &= bits - 1
            _keep_largest(values, candidates, places)
            for index in range(len(places)):
                out[first + row, index] = near[places[index]]


def shortlist(frames: np.ndarray, gmm: PackedGmm, size: int) -> np.ndarray:
    """Return each frame's `size` likeliest Gaussians. `size` is at most SCAN, and at most their number."""
    out = np.empty((len(frames), size), np.uint16)
    _shortlist(np.ascontiguousarray(frames, np.float32), gmm, out)
    return out


@kernel
def _align(
    frames: np.ndarray,
    gmm: PackedGmm,
    beam: float,
    floor: float,
    alignment: FramePosteriors,
    log_likelihoods: np.ndarray,
) -> int:
    """Fill the alignment, and return the number of frames done. It stops early if the arrays may be too short."""
    starts, components, posteriors = alignment
    dims, padded = frames.shape[1], len(gmm.panels) * PANEL
    width = padded + 16  # Rows that are a power of two apart would share a cache set.
    powers = np.ones((BLOCK // 6, 2 * dims + 1, 6), np.float32)
    scores = np.empty((BLOCK, width), np.float32)
    near, shares = np.empty(padded, np.uint16), np.empty(padded, np.float32)
    filled = starts[0]
    for first in range(0, len(frames), BLOCK):
        count = min(BLOCK, len(frames) - first)
        _score_block(frames[first : first + count], gmm, powers, scores)
        for row in range(count):
            peaks = load(scores, row * width, SCAN)
            for at in range(SCAN, padded, SCAN):
                peaks = maximum(peaks, load(scores, row * width + at, SCAN))
            best = largest(peaks)
            candidates = np.uintp(0)
            for at in range(0, padded, SCAN):
                bits = lanes_above(load(scores, row * width + at, SCAN), best - beam)
                while bits:
                    near[candidates] = at + lowest_bit(bits)
                    candidates += np.uintp(1)
                    bits &= bits - 1
            if filled + np.intp(candidates) >= len(components):
                return first + row
            total = kept = np.float32(0)
            for index in range(candidates):
                shares[index] = np.exp(scores[row, near[index]] - best)
                total += shares[index]
            least, begin = min(floor * total, 1), filled
            for index in range(candidates):
                components[np.uintp(filled)], posteriors[np.uintp(filled)] = near[index], shares[index]
                keep = shares[index] >= least
                kept += shares[index] * np.float32(keep)
                filled += keep
            for index in range(begin, filled):
                posteriors[np.uintp(index)] /= kept
            starts[first + row + 1] = filled
            log_likelihoods[first + row] = best + np.log(total)
    return len(frames)


def align(frames: np.ndarray, gmm: PackedGmm, *, beam: float, floor: float) -> tuple[FramePosteriors, np.ndarray]:
    """Compute the posteriors of frames under a diagonal GMM.

    Parameters
    ----------
    frames : ndarray of shape (frames, dims)
    gmm : PackedGmm
    beam : float
        Only Gaussians within this many nats of a frame's best are considered.
    floor : float
        Posteriors below this are dropped, and the others are scaled to sum to one. The best Gaussian always stays.

    Returns
    -------
    alignment : FramePosteriors
    log_likelihoods : ndarray of shape (frames,)
    """
    frames = np.ascontiguousarray(frames, np.float32)
    starts, log_likelihoods = np.zeros(len(frames) + 1, np.int64), np.empty(len(frames), np.float32)
    components, posteriors, done = np.empty(0, np.uint16), np.empty(0, np.float32), 0
    while done < len(frames):
        room = len(components) + 8 * len(frames) + len(gmm.panels) * PANEL
        components, posteriors = _grown(components, room), _grown(posteriors, room)
        rest = FramePosteriors(starts[done:], components, posteriors)
        done += _align(frames[done:], gmm, beam, floor, rest, log_likelihoods[done:])
    return FramePosteriors(starts, components[: starts[-1]], posteriors[: starts[-1]]), log_likelihoods


def _grown(array: np.ndarray, room: int) -> np.ndarray:
    grown = np.empty(len(array) + room, array.dtype)
    grown[: len(array)] = array
    return grown


def align_as_kaldi(frames: np.ndarray, gmm: PackedGmm, min_posterior: float) -> FramePosteriors:
    """Prune as gmm-global-get-post does: against the sum of the best few Gaussians that are near enough to the best."""
    beam = -np.log(min(min_posterior, 0.5))  # Above a half, only the best Gaussian stays anyway.
    (starts, components, posteriors), _ = align(frames, gmm, beam=beam, floor=0.0)
    sizes, firsts = np.diff(starts), starts[:-1]
    for frame in np.flatnonzero(sizes > SHORTLIST):
        frame_posteriors = posteriors[starts[frame] : starts[frame + 1]]
        frame_posteriors[np.argsort(frame_posteriors)[:-SHORTLIST]] = 0
    sums, largest_posteriors = np.add.reduceat(posteriors, firsts), np.maximum.reduceat(posteriors, firsts)
    kept = posteriors >= np.minimum(min_posterior * sums, largest_posteriors).repeat(sizes)
    posteriors /= np.add.reduceat(posteriors * kept, firsts).repeat(sizes)
    return FramePosteriors(np.append(0, kept.cumsum())[starts], components[kept], posteriors[kept])


def prune(scores: np.ndarray, components: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]:
    """Do what `align` does, from weighted log-densities. `components` holds the Gaussian of each of the `scores`."""
    best = scores.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(scores - best, -60))  # Smaller numbers are slow, and add nothing.
    total = shares.sum(axis=1, keepdims=True)
    kept = shares >= np.minimum(np.float32(floor) * total, 1)
    shares *= kept
    shares /= shares.sum(axis=1, keepdims=True)
    starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    return FramePosteriors(starts, components[kept], shares[kept]), (best + np.log(total))[:, 0]


def shards(frames: np.ndarray) -> list[np.ndarray]:
    """Cut the frames into the pieces that threads work on."""
    return [frames[start : start + SHARD_FRAMES] for start in range(0, len(frames), SHARD_FRAMES)]


def align_shards(
    align_shard: Callable[[np.ndarray], FramePosteriors], frames: np.ndarray, step: int
) -> FramePosteriors:
    """Align every `step`th frame on threads, and give its posteriors the weight of the frames that were skipped."""
    parts = list(thread_map(align_shard, shards(frames[::step])))
    counts = np.zeros(len(frames) + 1, np.int64)
    counts[1::step] = np.concatenate([np.diff(part.starts) for part in parts])
    return FramePosteriors(
        np.cumsum(counts),
        np.concatenate([part.components for part in parts]),
        np.concatenate([part.posteriors for part in parts]) * np.float32(step),
    )
