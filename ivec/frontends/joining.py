"""The times of frames: cutting features to segments, and joining several front-ends' frames side by side."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from ivec.audio.vad import runs
from ivec.corpus.session import Segment
from ivec.frontends.base import WHOLE_SESSION, SegmentFeatures

EDGE_SECONDS = 0.06
"""Analysis windows of different lengths lose up to this much at the end of a segment."""


def frame_times(features: Sequence[SegmentFeatures], shift: float) -> np.ndarray:
    """Return the time at which each frame starts."""
    return np.concatenate([start + shift * np.arange(len(frames)) for start, frames in features])


def frames_between(start: float, stop: float, shift: float) -> slice:
    """Return the frames that start from `start` up to `stop`, allowing for times that were rounded."""
    first = math.ceil(start / shift - 1e-3)
    last = math.ceil(stop / shift - 1e-3)
    return slice(max(first, 0), max(last, 0))


def cut_to_segments(features: SegmentFeatures, shift: float, segments: Sequence[Segment]) -> Iterator[SegmentFeatures]:
    """Yield the frames that start within each segment. The segments must be in order."""
    end = features.start + len(features.frames) * shift
    first = bisect_right(segments, features.start, key=lambda segment: segment.stop)
    for segment in segments[first:]:
        if segment.start >= end:
            return
        rows = frames_between(segment.start - features.start, segment.stop - features.start, shift)
        yield SegmentFeatures(features.start + rows.start * shift, features.frames[rows])


def join(parts: Sequence[Sequence[SegmentFeatures]], shifts: Sequence[float]) -> list[SegmentFeatures]:
    """Set several front-ends' frames side by side, at the fastest frame rate.

    The frames of slower front-ends are repeated. A frame that any front-end lacks is dropped.

    Parameters
    ----------
    parts
        Each front-end's features.
    shifts
        Each front-end's frame shift.
    """
    parts = [[segment for segment in part if len(segment.frames)] for part in parts]
    if not all(parts):
        return []
    if len(parts) == 1:
        return list(parts[0])
    shift = min(shifts)
    fastest = parts[shifts.index(shift)]
    frames_by_part = [np.concatenate([segment.frames for segment in part]) for part in parts]
    matches = [_matching_rows(fastest, shift, part, part_shift) for part, part_shift in zip(parts, shifts, strict=True)]
    joined = []
    for segment, *rows_by_part in zip(fastest, *matches, strict=True):
        in_every_part = np.min(rows_by_part, axis=0) >= 0
        for first, last in runs(in_every_part):
            columns = [frames[rows[first:last]] for frames, rows in zip(frames_by_part, rows_by_part, strict=True)]
            joined.append(SegmentFeatures(segment.start + first * shift, np.hstack(columns)))
    return joined


def _matching_rows(
    fastest: Sequence[SegmentFeatures], shift: float, part: Sequence[SegmentFeatures], part_shift: float
) -> Iterator[np.ndarray]:
    """For each segment of the fastest front-end, yield the row of `part` that goes with each frame, or -1."""
    times = frame_times(part, part_shift)
    first_rows = np.cumsum([0] + [len(segment.frames) for segment in part])
    index_by_start = {segment.start: index for index, segment in enumerate(part)}
    for segment in fastest:
        if segment.start in index_by_start and part_shift != WHOLE_SESSION:
            # A warped segment can outlast the start of the next, so its frames are matched within it.
            index = index_by_start[segment.start]
            low, high, tolerance = first_rows[index], first_rows[index + 1], part_shift + EDGE_SECONDS
        else:
            low, high, tolerance = 0, len(times), part_shift
        wanted = frame_times([segment], shift)
        rows = low + np.maximum(np.searchsorted(times[low:high], wanted + shift / 2, side="right") - 1, 0)
        yield np.where(np.abs(wanted - times[rows]) <= tolerance, rows, -1)
