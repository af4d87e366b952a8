"""The i-vector system's passes over stored features. Each holds a few shards at a time, whatever the corpus size."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.cache import Product
from ivec.frontends.store import FeatureIndexEntry, Features, by_shard
from ivec.io import hdf5
from ivec.models.alignment import FramePosteriors
from ivec.models.baum_welch import cut_spans
from ivec.models.extractor import Extractor, Inference
from ivec.parallel import map_shards, sum_shards, thread_map
from ivec.progress import track
from ivec.systems.splices import Splicer

SHARDS_PER_GROUP = 12

Aligner = Callable[[np.ndarray], FramePosteriors]


class StoredChunk(NamedTuple):
    spans: np.ndarray
    features: Path
    alignment: Path
    start: int
    """The frame of the shard from which `spans` count."""

    def load(self) -> tuple[np.ndarray, FramePosteriors]:
        stop = self.start + self.spans.max()
        starts = hdf5.read_rows(self.alignment, "starts", self.start, stop + 1)
        entries = (hdf5.read_rows(self.alignment, name, starts[0], starts[-1]) for name in ("components", "posteriors"))
        return hdf5.read_rows(self.features, "frames", self.start, stop), FramePosteriors(starts - starts[0], *entries)


def stored_chunks(
    features: Features, alignment: Product, items: Sequence[FeatureIndexEntry], splicer: Splicer
) -> dict[str, list[StoredChunk]]:
    """The items' splices, by shard."""
    chunks = {}
    for shard, own in by_shard(items).items():
        spans = np.concatenate([item.start + splicer.spans(item.stop - item.start) for item in own])
        paths = features.path(shard), alignment.path(shard)
        chunks[shard] = [StoredChunk(part - part[0, 0], *paths, part[0, 0]) for part in cut_spans(spans)]
    return chunks


def sample_frames(features: Features, items: Sequence[FeatureIndexEntry], count: int) -> np.ndarray:
    """Up to `count` frames, evenly spaced over the items."""
    ends = np.cumsum([item.stop - item.start for item in items])
    count = min(count, ends[-1])
    places = np.arange(count) * ends[-1] // count
    owners = np.searchsorted(ends, places, side="right")
    rows = places + (np.array([item.stop for item in items]) - ends)[owners]
    shards = by_shard(items)
    bounds = np.searchsorted(owners, np.cumsum([len(own) for own in shards.values()]))
    wanted = [
        (features.path(shard), own) for shard, own in zip(shards, np.split(rows, bounds), strict=False) if len(own)
    ]
    return np.concatenate(list(map_shards(_read_frames, None, wanted)))


def _read_frames(_: None, wanted: tuple[Path, np.ndarray]) -> np.ndarray:
    path, rows = wanted
    return hdf5.read_rows(path, "frames", rows[0], rows[-1] + 1).take(rows - rows[0], axis=0)


def _align_shard(shared: tuple[Aligner, Path], features: Path) -> None:
    align, folder = shared
    if not (folder / features.name).exists():
        hdf5.write_arrays(folder / features.name, **align(hdf5.read_rows(features, "frames"))._asdict())


def write_alignments(folder: Path, features: Features, align: Aligner) -> None:
    paths = [features.path(shard) for shard in by_shard(features.items)]
    list(track(map_shards(_align_shard, (align, folder), paths), "Posteriors", len(paths)))


def _extract(shared: tuple[Extractor, Path], groups: Sequence[dict[str, list[StoredChunk]]]) -> int:
    extractor, folder = shared
    inference = Inference(extractor)
    missing = [group for group in groups if not all((folder / shard).exists() for shard in group)]
    for group in track(missing, "I-vectors", len(missing)):
        ivectors = inference.ivectors([chunk for chunks in group.values() for chunk in chunks])
        ends = np.cumsum([sum(len(chunk.spans) for chunk in chunks) for chunks in group.values()])
        for shard, own in zip(group, np.split(ivectors, ends[:-1]), strict=True):
            hdf5.write_arrays(folder / shard, ivectors=own)
    return len(missing)


def write_ivectors(folder: Path, extractor: Extractor, chunks: dict[str, list[StoredChunk]]) -> None:
    # Shards fill batches in fixed groups, so that a resumed run rounds exactly as an unbroken one.
    shards = list(chunks.items())
    groups = [dict(shards[at : at + SHARDS_PER_GROUP]) for at in range(0, len(shards), SHARDS_PER_GROUP)]
    sum_shards(_extract, (extractor, folder), groups)


def read_ivectors(
    features: Features, ivectors: Product, items: Sequence[FeatureIndexEntry], splicer: Splicer
) -> Iterator[tuple[list[FeatureIndexEntry], np.ndarray, np.ndarray]]:
    """By shard: the items, their splices' i-vectors as extracted, and the index of the item that owns each."""
    stored = by_shard(features.items)
    wanted = [(ivectors.path(shard), stored[shard], own) for shard, own in by_shard(items).items()]

    def read(
        shard: tuple[Path, list[FeatureIndexEntry], list[FeatureIndexEntry]],
    ) -> tuple[list[FeatureIndexEntry], np.ndarray, np.ndarray]:
        path, everything, own = shard
        index = {item.start: number for number, item in enumerate(own)}
        counts = [splicer.count(item.stop - item.start) for item in everything]
        owners = np.repeat([index.get(item.start, -1) for item in everything], counts)
        return own, hdf5.read_rows(path, "ivectors")[owners >= 0], owners[owners >= 0]

    return thread_map(read, wanted)
