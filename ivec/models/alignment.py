"""Sparse posteriors of frames under a diagonal GMM."""

from typing import NamedTuple

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.simd import LANES, lanes_above, largest, load, lowest_bit, maximum, splat, store

PANEL = 2 * LANES  # Gaussians scored together: with six frames, twelve registers of sums
BLOCK = 48  # frames whose scores stay in cache
SCAN = 32
IMPOSSIBLE = -1e30


class FramePosteriors(NamedTuple):
    """Frame t has the entries `starts[t]:starts[t + 1]` of `components` and `posteriors`."""

    starts: np.ndarray
    components: np.ndarray
    posteriors: np.ndarray


class Scorer(NamedTuple):
    """A GMM's log-densities as one product with [x, x², 1], where x is a frame less `centre`."""

    centre: np.ndarray
    panels: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> "Scorer":
        centre = (weights @ means).astype(np.float32)
        centred = means - centre
        constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + centred**2 / variances).sum(axis=1)
        rows = np.zeros((-(-len(weights) // SCAN) * SCAN, 2 * means.shape[1] + 1), np.float32)
        rows[:, -1] = IMPOSSIBLE
        rows[: len(weights)] = np.column_stack([centred / variances, -0.5 / variances, constants])
        return cls(centre, rows.reshape(-1, PANEL, rows.shape[1]).transpose(0, 2, 1).copy())


@kernel
def _score(powers: np.ndarray, count: int, panels: np.ndarray, scores: np.ndarray) -> None:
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
def _score_block(frames: np.ndarray, scorer: Scorer, powers: np.ndarray, scores: np.ndarray) -> None:
    dims = frames.shape[1]
    for row in range(len(frames)):
        frame, group = frames[row], powers[row // 6, :, row % 6]
        for dim in range(dims):
            value = frame[dim] - scorer.centre[dim]
            group[dim], group[dims + dim] = value, value * value
    _score(powers, len(frames), scorer.panels, scores)


@kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # compiles to one instruction
        bits &= bits - 1
        count += 1
    return count


@kernel
def _keep_largest(values: np.ndarray, count: int, out: np.ndarray) -> None:
    """Fill `out` with the places of the largest of the first `count` values, which has room for SCAN more."""
    values[count : count + SCAN] = -np.inf
    taken = 0
    for index in range(count):
        rank = 0
        for at in range(0, count, SCAN):
            rank += _count_bits(lanes_above(load(values, at, SCAN), values[index]))
        while rank < len(out) and taken >> rank & 1:  # a tie
            rank += 1
        if rank < len(out):
            out[rank] = index
            taken |= 1 << rank


@kernel
def _shortlist(frames: np.ndarray, scorer: Scorer, out: np.ndarray) -> None:
    padded = len(scorer.panels) * PANEL
    width = padded + 16
    powers = np.ones((BLOCK // 6, 2 * frames.shape[1] + 1, 6), np.float32)
    scores = np.empty((BLOCK, width), np.float32)
    near, values = np.zeros(padded, np.uint16), np.empty(padded + SCAN, np.float32)
    places = np.zeros(out.shape[1], np.uint16)
    for first in range(0, len(frames), BLOCK):
        _score_block(frames[first : first + BLOCK], scorer, powers, scores)
        for row in range(min(BLOCK, len(frames) - first)):
            peaks = load(scores, row * width, SCAN)
            for at in range(SCAN, padded, SCAN):
                peaks = maximum(peaks, load(scores, row * width + at, SCAN))
            # Each lane's peak is another Gaussian, so the nth highest peak is a floor under the nth best of all.
            store(values, 0, peaks)
            _keep_largest(values, SCAN, places)
            floor, found = np.nextafter(values[places[-1]], np.float32(-np.inf)), 0
            for at in range(0, padded, SCAN):
                bits = lanes_above(load(scores, row * width + at, SCAN), floor)
                while bits:
                    near[found] = at + lowest_bit(bits)
                    values[found] = scores[row, near[found]]
                    found += 1
                    bits &= bits - 1
            _keep_largest(values, found, places)
            for index in range(len(places)):
                out[first + row, index] = near[places[index]]


def shortlist(frames: np.ndarray, scorer: Scorer, size: int) -> np.ndarray:
    """(frames, size): each frame's likeliest Gaussians. `size` is at most SCAN, and at most their number."""
    out = np.empty((len(frames), size), np.uint16)
    _shortlist(np.ascontiguousarray(frames, np.float32), scorer, out)
    return out


@kernel
def _align(
    frames: np.ndarray,
    scorer: Scorer,
    beam: float,
    floor: float,
    alignment: FramePosteriors,
    log_likelihoods: np.ndarray,
) -> int:
    """Returns the number of frames done: fewer than all where the alignment's arrays may be too short."""
    starts, components, posteriors = alignment
    dims, padded = frames.shape[1], len(scorer.panels) * PANEL
    width = padded + 16  # rows a power of two apart would share a cache set
    powers = np.ones((BLOCK // 6, 2 * dims + 1, 6), np.float32)
    scores = np.empty((BLOCK, width), np.float32)
    near, shares = np.empty(padded, np.uint16), np.empty(padded, np.float32)
    filled = starts[0]
    for first in range(0, len(frames), BLOCK):
        count = min(BLOCK, len(frames) - first)
        _score_block(frames[first : first + count], scorer, powers, scores)
        for row in range(count):
            peaks = load(scores, row * width, SCAN)
            for at in range(SCAN, padded, SCAN):
                peaks = maximum(peaks, load(scores, row * width + at, SCAN))
            best = largest(peaks)
            found = np.uintp(0)
            for at in range(0, padded, SCAN):
                bits = lanes_above(load(scores, row * width + at, SCAN), best - beam)
                while bits:
                    near[found] = at + lowest_bit(bits)
                    found += np.uintp(1)
                    bits &= bits - 1
            if filled + np.intp(found) >= len(components):
                return first + row
            total = kept = np.float32(0)
            for index in range(found):
                shares[index] = np.exp(scores[row, near[index]] - best)
                total += shares[index]
            least, begin = min(floor * total, 1), filled
            for index in range(found):
                components[np.uintp(filled)], posteriors[np.uintp(filled)] = near[index], shares[index]
                keep = shares[index] >= least
                kept += shares[index] * np.float32(keep)
                filled += keep
            for index in range(begin, filled):
                posteriors[np.uintp(index)] /= kept
            starts[first + row + 1] = filled
            log_likelihoods[first + row] = best + np.log(total)
    return len(frames)


def align(frames: np.ndarray, scorer: Scorer, *, beam: float, floor: float) -> tuple[FramePosteriors, np.ndarray]:
    """Posteriors, and each frame's log-likelihood, over the Gaussians within `beam` nats of the frame's best.

    Posteriors below `floor` are dropped and the others scaled to sum to one. The best Gaussian always stays.
    """
    frames = np.ascontiguousarray(frames, np.float32)
    starts, log_likelihoods = np.zeros(len(frames) + 1, np.int64), np.empty(len(frames), np.float32)
    components, posteriors, done = np.empty(0, np.uint16), np.empty(0, np.float32), 0
    while done < len(frames):
        room = len(components) + 8 * len(frames) + len(scorer.panels) * PANEL
        components, posteriors = _grown(components, room), _grown(posteriors, room)
        rest = FramePosteriors(starts[done:], components, posteriors)
        done += _align(frames[done:], scorer, beam, floor, rest, log_likelihoods[done:])
    return FramePosteriors(starts, components[: starts[-1]], posteriors[: starts[-1]]), log_likelihoods


def _grown(array: np.ndarray, room: int) -> np.ndarray:
    grown = np.empty(len(array) + room, array.dtype)
    grown[: len(array)] = array
    return grown
