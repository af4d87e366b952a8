"""The i-vector system's passes over stored features. Each holds a few shards at a time, whatever the corpus's size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.cache import Step, digest
from ivec.frontends.store import FeatureIndexEntry, Features, group_by_shard
from ivec.io import hdf5
from ivec.models.alignment import FramePosteriors
from ivec.models.baum_welch import cut_spans
from ivec.models.extractor import Extractor, Inference
from ivec.models.vectors import ClassStats
from ivec.parallel import map_shards, sum_shards
from ivec.progress import track
from ivec.systems.splices import Splicer
from ivec.systems.training_set import TrainingSpeech

SHARDS_PER_GROUP = 12

Align = Callable[[np.ndarray], FramePosteriors]


def sample_frames(speech: TrainingSpeech, count: int) -> np.ndarray:
    """Return up to `count` frames, evenly spaced over the speech."""
    entries = speech.entries
    ends = np.cumsum([entry.num_frames for entry in entries])
    count = min(count, ends[-1])
    positions = np.arange(count) * ends[-1] // count
    entry_of_frame = np.searchsorted(ends, positions, side="right")
    rows = positions + (np.array([entry.stop for entry in entries]) - ends)[entry_of_frame]
    by_shard = group_by_shard(entries)
    bounds = np.searchsorted(entry_of_frame, np.cumsum([len(group) for group in by_shard.values()]))
    wanted = [
        (speech.features.path(shard), shard_rows)
        for shard, shard_rows in zip(by_shard, np.split(rows, bounds[:-1]), strict=True)
        if len(shard_rows)
    ]
    return np.concatenate(list(map_shards(_read_frames, None, wanted)))


def _read_frames(_: None, wanted: tuple[Path, np.ndarray]) -> np.ndarray:
    path, rows = wanted
    return hdf5.mapped(path, "frames")[0].take(rows, axis=0).astype(np.float32, copy=False)


def write_posteriors(folder: Path, features: Features, align: Align) -> None:
    """Write a file of frame posteriors for each shard of the features, in their precision."""
    paths = [features.path(shard) for shard in group_by_shard(features.entries)]
    list(track(map_shards(_align_shard, (align, folder, features.half_precision), paths), "Posteriors", len(paths)))


def _align_shard(shared: tuple[Align, Path, bool], features: Path) -> None:
    align, folder, half_precision = shared
    if not (folder / features.name).exists():
        (frames,) = hdf5.mapped(features, "frames")
        alignment = align(frames)
        if half_precision:
            starts, components, posteriors = alignment
            alignment = FramePosteriors(starts.astype(np.uint32), components, posteriors.astype(np.float16))
        hdf5.write_arrays(folder / features.name, **alignment._asdict())


class StoredChunk(NamedTuple):
    """Some splices of a shard, whose frames and posteriors are read when they are needed."""

    spans: np.ndarray
    features: Path
    posteriors: Path

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        (frames,) = hdf5.mapped(self.features, "frames")
        return frames, FramePosteriors(*hdf5.mapped(self.posteriors, *FramePosteriors._fields))


ChunksByShard = dict[str, list[StoredChunk]]


@dataclass(frozen=True)
class Splices:
    """The splices of some originals and copies. With a `limit`, each is thinned evenly to about so many in all."""

    features: Features
    speech: TrainingSpeech | None
    """This says which of the stored features are meant. Without it, all are."""
    splicer: Splicer
    limit: int = 0

    @property
    def key(self) -> str:
        return digest(self.features.key, self.speech and self.speech.key, self.splicer, self.limit)

    @property
    def entries(self) -> list[FeatureIndexEntry]:
        return self.speech.entries if self.speech else self.features.entries

    @cached_property
    def share(self) -> float:
        total = sum(self.splicer.count(entry.num_frames) for entry in self.entries)
        return min(self.limit / total, 1.0) if self.limit else 1.0

    def count(self, entry: FeatureIndexEntry) -> int:
        return max(round(self.share * self.splicer.count(entry.num_frames)), 1)

    def spans(self, entry: FeatureIndexEntry) -> np.ndarray:
        return _evenly(entry.start + self.splicer.spans(entry.num_frames), self.count(entry))

    def chunks(self, posteriors: Step[None], entries: Sequence[FeatureIndexEntry] | None = None) -> ChunksByShard:
        """Group the splices of these entries, or of all, into chunks that fit in memory."""
        chunks = {}
        for shard, shard_entries in group_by_shard(self.entries if entries is None else entries).items():
            spans = np.concatenate([self.spans(entry) for entry in shard_entries])
            paths = self.features.path(shard), posteriors.path(shard)
            chunks[shard] = [StoredChunk(part, *paths) for part in cut_spans(spans)]
        return chunks

    def sample(self, posteriors: Step[None]) -> list[StoredChunk]:
        """Return chunks with no more than `limit` splices, even if some entries then have none."""
        chunks = list(chain.from_iterable(self.chunks(posteriors).values()))
        ends = np.cumsum([len(chunk.spans) for chunk in chunks])
        kept = np.zeros(ends[-1], bool)
        kept[_evenly(np.arange(ends[-1]), min(self.limit or ends[-1], ends[-1]))] = True
        by_chunk = zip(chunks, np.split(kept, ends[:-1]), strict=True)
        return [chunk._replace(spans=chunk.spans[wanted]) for chunk, wanted in by_chunk if wanted.any()]


def _evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows if count == len(rows) else rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def write_ivectors(folder: Path, extractor: Extractor, chunks: ChunksByShard) -> None:
    """Write a file of i-vectors for each shard."""
    # Shards fill the batches in fixed groups, so that a resumed run rounds exactly as an unbroken one does.
    shards = list(chunks.items())
    groups = [dict(shards[first : first + SHARDS_PER_GROUP]) for first in range(0, len(shards), SHARDS_PER_GROUP)]
    sum_shards(_extract_groups, (extractor, folder), groups)


def _extract_groups(shared: tuple[Extractor, Path], groups: Sequence[ChunksByShard]) -> int:
    extractor, folder = shared
    inference = Inference(extractor)
    missing = [group for group in groups if not all((folder / shard).exists() for shard in group)]
    for group in track(missing, "I-vectors", len(missing)):
        ivectors = inference.ivectors([chunk for chunks in group.values() for chunk in chunks])
        ends = np.cumsum([sum(len(chunk.spans) for chunk in chunks) for chunks in group.values()])
        for shard, shard_ivectors in zip(group, np.split(ivectors, ends[:-1]), strict=True):
            hdf5.write_arrays(folder / shard, ivectors=shard_ivectors)
    return len(missing)


def _read_ivectors(splices: Splices, ivectors: Step[None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each shard's i-vectors, and for each of them the place of its entry among those of the shard."""
    for shard, entries in group_by_shard(splices.entries).items():
        counts = [splices.count(entry) for entry in entries]
        yield hdf5.read_rows(ivectors.path(shard), "ivectors"), np.repeat(np.arange(len(entries)), counts)


def ivector_statistics(
    splices: Splices, ivectors: Step[None], transform: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> ClassStats:
    """Return the count and mean of the i-vectors of each original and copy, and the scatter around those means."""
    return ClassStats.joined(
        ClassStats.of(transform(vectors), places) for vectors, places in _read_ivectors(splices, ivectors)
    )


def stored_ivectors(
    splices: Splices, ivectors: Step[None], entries: Sequence[FeatureIndexEntry]
) -> Iterator[np.ndarray]:
    """Yield the i-vectors of each of these entries, which are in stored order."""
    wanted = {(entry.shard, entry.start) for entry in entries}
    for shard, stored in group_by_shard(splices.entries).items():
        ends = np.cumsum([splices.count(entry) for entry in stored])
        for entry, vectors in zip(
            stored, np.split(hdf5.read_rows(ivectors.path(shard), "ivectors"), ends[:-1]), strict=True
        ):
            if (shard, entry.start) in wanted:
                yield vectors


def extracted_ivectors(
    splices: Splices, posteriors: Step[None], extractor: Extractor, entries: Sequence[FeatureIndexEntry]
) -> list[np.ndarray]:
    """Extract the i-vectors of each of these entries, without storing them."""
    if not entries:
        return []
    ivectors = Inference(extractor).ivectors(list(chain.from_iterable(splices.chunks(posteriors, entries).values())))
    return np.split(ivectors, np.cumsum([splices.count(entry) for entry in entries])[:-1])


def splice_times(features: Features, entries: Sequence[FeatureIndexEntry], splicer: Splicer) -> Iterator[np.ndarray]:
    for shard, shard_entries in group_by_shard(entries).items():
        times = hdf5.read_rows(features.path(shard), "times")
        yield from (splicer.middles(times[entry.start : entry.stop]) for entry in shard_entries)
