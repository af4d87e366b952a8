"""Recognises a recording again after it was re-encoded, resampled, trimmed or changed in gain.

Two sessions share a recording if many of their peaks of loudness have nearly the same bits, all at one offset in time.
Sorting brings like peaks together, so the time grows as n log n. `peaks.py` makes the fingerprints.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MOST_DIFFERENT_BITS = 30
FEWEST_MATCHES = 3
MATCHED_SHARE = 0.3
"""So many of the peaks must match in the stretch that two sessions have in common."""
SHARED_SHARE = 0.2
"""That stretch must hold so much of the shorter session, so that a jingle or a recorded prompt is not enough."""
_ORDERINGS, _NEIGHBOURS, _SLACK_FRAMES = 8, 2, 2


class Fingerprint(NamedTuple):
    """The bits of a session's peaks, of shape (peaks, 2), and their frames in the recording."""

    bits: np.ndarray
    frames: np.ndarray

    def thinned(self, most: int) -> Fingerprint:
        step = 1 + (len(self.frames) - 1) // most if len(self.frames) else 1
        return Fingerprint(self.bits[::step].copy(), self.frames[::step].copy())


@dataclass(frozen=True)
class Fingerprints:
    """Those of many recordings, joined so that a model stores three arrays."""

    bits: np.ndarray
    frames: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Fingerprint]) -> Fingerprints:
        bits, frames = zip(*parts, strict=True)
        return cls(np.concatenate(bits), np.concatenate(frames), np.array(list(map(len, frames))))

    def split(self) -> list[Fingerprint]:
        edges = np.cumsum(self.counts)[:-1]
        return list(map(Fingerprint, np.split(self.bits, edges), np.split(self.frames, edges), strict=True))


def joined(collections: Iterable[Fingerprints | None]) -> Fingerprints | None:
    parts = [part for collection in collections if collection for part in collection.split()]
    return Fingerprints.of(parts) if parts else None


def find_copies(fingerprints: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """Return pairs of places in `fingerprints` that are of one recording. Of many copies, enough to join them all."""
    if not fingerprints:
        return []
    peaks = Fingerprints.of(fingerprints)
    frames, owners = peaks.frames, np.repeat(np.arange(len(fingerprints)), peaks.counts)
    earlier, later = np.concatenate(list(_similar_peaks(peaks.bits)), axis=1)
    clues = np.column_stack([owners[earlier], owners[later], frames[later] - frames[earlier]])
    clues, votes = np.unique(clues[clues[:, 0] != clues[:, 1]], axis=0, return_counts=True)
    best_offsets: dict[tuple[int, int], int] = {}
    for first, second, offset in clues[np.argsort(-votes, kind="stable")].tolist():
        best_offsets.setdefault((first, second), offset)
    return sorted(
        pair for pair, offset in best_offsets.items() if _is_copy(fingerprints[pair[0]], fingerprints[pair[1]], offset)
    )


def _similar_peaks(bits: np.ndarray) -> Iterator[np.ndarray]:
    """Yield pairs of peaks as (2, pairs). Each ordering begins at other bits, so a few wrong ones hide no pair."""
    for ordering in range(_ORDERINGS):
        word, turn = bits[:, ordering % 2], np.uint64(ordering // 2 * 16)
        order = np.argsort(word << turn | word >> (np.uint64(63) - turn) >> np.uint64(1))
        ordered = bits[order]
        for gap in range(1, _NEIGHBOURS + 1):
            near = np.flatnonzero(_different_bits(ordered[:-gap], ordered[gap:]) <= MOST_DIFFERENT_BITS)
            yield np.sort([order[near], order[near + gap]], axis=0)


def _different_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    counts = np.bitwise_count(first ^ second)
    return counts[:, 0] + counts[:, 1]


def _is_copy(first: Fingerprint, second: Fingerprint, offset: int) -> bool:
    moved = first.frames + offset
    partners = np.minimum(np.searchsorted(second.frames, moved - _SLACK_FRAMES), len(second.frames) - 1)
    coincide = np.abs(second.frames[partners] - moved) <= _SLACK_FRAMES
    matches = np.count_nonzero(coincide & (_different_bits(first.bits, second.bits[partners]) <= MOST_DIFFERENT_BITS))
    if matches < FEWEST_MATCHES:
        return False
    start, stop = max(moved[0], second.frames[0]), min(moved[-1], second.frames[-1])
    in_common = [np.count_nonzero((start <= frames) & (frames <= stop)) for frames in (moved, second.frames)]
    shared = max(in_common[0] / len(moved), in_common[1] / len(second.frames))
    return bool(matches >= MATCHED_SHARE * min(in_common) and shared >= SHARED_SHARE)
