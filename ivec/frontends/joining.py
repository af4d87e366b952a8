"""Frames in time: cutting them to segments, and setting several front-ends' side by side."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from ivec.audio.vad import runs
from ivec.corpus.session import Segment
from ivec.frontends.base import WHOLE_SESSION, SegmentFeatures

EDGE_SECONDS = 0.06  # windows of unlike lengths lose unlike numbers of frames at the end of a segment


def frame_times(pieces: Sequence[SegmentFeatures], shift: float) -> np.ndarray:
    return np.concatenate([start + shift * np.arange(len(frames)) for start, frames in pieces])


def frames_between(start: float, stop: float, shift: float) -> slice:
    """The frames that begin within that time. A time that is written as a frame's own means that frame."""
    return slice(*(max(math.ceil(time / shift - 1e-3), 0) for time in (start, stop)))


def within(piece: SegmentFeatures, shift: float, segments: Sequence[Segment]) -> Iterator[SegmentFeatures]:
    """The frames that start in each segment, which are in order."""
    end = piece.start + len(piece.frames) * shift
    for start, stop, _ in segments[bisect_right(segments, piece.start, key=lambda segment: segment.stop) :]:
        if start >= end:
            return
        rows = frames_between(start - piece.start, stop - piece.start, shift)
        yield SegmentFeatures(piece.start + rows.start * shift, piece.frames[rows])


def _partners(
    clock: Sequence[SegmentFeatures], shift: float, pieces: Sequence[SegmentFeatures], own_shift: float
) -> Iterator[np.ndarray]:
    """For each piece of the clock, the row of `pieces` that goes with each of its frames, or -1."""
    times, firsts = frame_times(pieces, own_shift), np.cumsum([0, *(len(piece.frames) for piece in pieces)])
    same_start = {piece.start: number for number, piece in enumerate(pieces)}
    for piece in clock:
        wanted = frame_times([piece], shift)
        # A warped segment can outlast the start of the next, so frames of one segment are matched within it.
        number = None if own_shift == WHOLE_SESSION else same_start.get(piece.start)
        low, high = (0, len(times)) if number is None else firsts[number : number + 2]
        rows = low + np.maximum(np.searchsorted(times[low:high], wanted + shift / 2, side="right") - 1, 0)
        near = np.abs(wanted - times[rows]) <= own_shift + EDGE_SECONDS * (number is not None)
        yield np.where(near, rows, -1)


def join(parts: Sequence[Sequence[SegmentFeatures]], shifts: Sequence[float]) -> list[SegmentFeatures]:
    """On the clock of the fastest. Slower frames are repeated, and a frame that any part lacks is dropped."""
    parts = [[piece for piece in pieces if len(piece.frames)] for pieces in parts]
    if len(parts) == 1 or not all(parts):
        return list(parts[0]) if all(parts) else []
    shift = min(shifts)
    clock = parts[shifts.index(shift)]
    frames = [np.concatenate([piece.frames for piece in pieces]) for pieces in parts]
    partners = [_partners(clock, shift, pieces, own) for pieces, own in zip(parts, shifts, strict=True)]
    joined = []
    for piece, *rows in zip(clock, *partners, strict=True):
        for first, last in runs(np.min(rows, axis=0) >= 0):
            columns = [own[taken[first:last]] for own, taken in zip(frames, rows, strict=True)]
            joined.append(SegmentFeatures(piece.start + first * shift, np.hstack(columns)))
    return joined
