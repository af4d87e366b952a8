"""The i-vector system's passes over stored features. Each holds a few shards at a time, whatever the corpus's size."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.cache import Step
from ivec.frontends.base import Stream
from ivec.frontends.store import FeatureIndexEntry, Features, group_by_shard
from ivec.io import hdf5
from ivec.models.alignment import FramePosteriors
from ivec.models.baum_welch import cut_spans
from ivec.models.extractor import Extractor, Inference
from ivec.models.vectors import ClassStats, Normaliser
from ivec.parallel import map_shards, sum_shards, thread_map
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
    return hdf5.read_rows(path, "frames", rows[0], rows[-1] + 1).take(rows - rows[0], axis=0)


def write_posteriors(folder: Path, features: Features, align: Align) -> None:
    """Write a file of frame posteriors for each shard of the features."""
    paths = [features.path(shard) for shard in group_by_shard(features.entries)]
    list(track(map_shards(_align_shard, (align, folder), paths), "Posteriors", len(paths)))


def _align_shard(shared: tuple[Align, Path], features: Path) -> None:
    align, folder = shared
    if not (folder / features.name).exists():
        hdf5.write_arrays(folder / features.name, **align(hdf5.read_rows(features, "frames"))._asdict())


class StoredChunk(NamedTuple):
    """Some consecutive splices of a shard, whose frames and posteriors are read when they are needed."""

    spans: np.ndarray
    features: Path
    posteriors: Path
    start: int
    """The frame of the shard from which `spans` count."""

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        stop = self.start + self.spans.max()
        starts = hdf5.read_rows(self.posteriors, "starts", self.start, stop + 1)
        components = hdf5.read_rows(self.posteriors, "components", starts[0], starts[-1])
        posteriors = hdf5.read_rows(self.posteriors, "posteriors", starts[0], starts[-1])
        frames = hdf5.read_rows(self.features, "frames", self.start, stop)
        return frames, FramePosteriors(starts - starts[0], components, posteriors)


ChunksByShard = dict[str, list[StoredChunk]]


def stored_splices(
    features: Features, posteriors: Step[None], entries: Sequence[FeatureIndexEntry], splicer: Splicer
) -> ChunksByShard:
    """Cut the entries into splices, and group these into chunks that fit in memory."""
    chunks = {}
    for shard, shard_entries in group_by_shard(entries).items():
        spans = np.concatenate([entry.start + splicer.spans(entry.num_frames) for entry in shard_entries])
        paths = features.path(shard), posteriors.path(shard)
        chunks[shard] = [StoredChunk(part - part[0, 0], *paths, part[0, 0]) for part in cut_spans(spans)]
    return chunks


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


class _ShardIVectors(NamedTuple):
    entries: list[FeatureIndexEntry]
    ivectors: np.ndarray
    entry_numbers: np.ndarray
    """For each i-vector, the place of its entry in `entries`."""


def _read_ivectors(
    features: Features, ivectors: Step[None], entries: Sequence[FeatureIndexEntry], splicer: Splicer
) -> Iterator[_ShardIVectors]:
    stored = group_by_shard(features.entries)
    ivectors.make()

    def read(wanted: list[FeatureIndexEntry]) -> _ShardIVectors:
        shard = wanted[0].shard
        number_of = {entry.start: number for number, entry in enumerate(wanted)}
        counts = [splicer.count(entry.num_frames) for entry in stored[shard]]
        numbers = np.repeat([number_of.get(entry.start, -1) for entry in stored[shard]], counts)
        is_wanted = numbers >= 0
        return _ShardIVectors(wanted, hdf5.read_rows(ivectors.path(shard), "ivectors")[is_wanted], numbers[is_wanted])

    return thread_map(read, group_by_shard(entries).values())


def ivector_statistics(
    speech: TrainingSpeech, ivectors: Step[None], splicer: Splicer, normaliser: Normaliser | None = None
) -> ClassStats:
    """Return the count and mean of the i-vectors of each original and copy, and the scatter around those means."""
    return ClassStats.joined(
        ClassStats.of(normaliser(shard.ivectors) if normaliser else shard.ivectors, shard.entry_numbers)
        for shard in _read_ivectors(speech.features, ivectors, speech.entries, splicer)
    )


def ivector_streams(
    features: Features,
    ivectors: Step[None],
    entries: Sequence[FeatureIndexEntry],
    splicer: Splicer,
    normaliser: Normaliser,
) -> Iterator[Stream]:
    """Yield the normalised i-vectors of each entry's splices, in stored order."""
    for shard in _read_ivectors(features, ivectors, entries, splicer):
        times = hdf5.read_rows(features.path(shard.entries[0].shard), "times")
        for number, entry in enumerate(shard.entries):
            normalised = normaliser(shard.ivectors[shard.entry_numbers == number])
            yield Stream(normalised, splicer.middles(times[entry.start : entry.stop]))
