"""The streams of a split's sessions and their copies, stored in HDF5 shards."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy as shallow_copy
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ivec.audio.quality import Quality
from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import listed
from ivec.frontends.base import AbsentError, SessionReader, Stream
from ivec.frontends.copies import ORIGINAL, Copy, transform_stamps
from ivec.frontends.pipeline import FeaturePipeline
from ivec.io import hdf5
from ivec.parallel import map_shards
from ivec.progress import track

SHARD_SECONDS = 1200
BANDWIDTH_SESSIONS = 2  # of each shard: enough for the corpus's median


class FeatureIndexEntry(msgspec.Struct, frozen=True, array_like=True):
    """Where one of a session's copies lies: its first stream is frames `start:stop` of a shard."""

    session: str
    copy: str
    shard: str
    start: int
    stop: int
    seconds: float
    left_out: int
    bandwidth: float | None
    others: list[tuple[int, int]] = []
    """The start and stop of each further stream."""
    counts: dict[str, int] = {}
    """What the front-ends left out or mended."""


class _Shard(NamedTuple):
    path: Path
    wanted: list[tuple[Session, Copy]]


def speech_seconds(take: SessionReader, chains: Sequence[FeaturePipeline]) -> float:
    return take.speech.seconds if any(chain.needs_audio for chain in chains) else take.session.seconds


def _arrays(number: int) -> tuple[str, str]:
    """The names of a stream's frames and times in a shard."""
    return f"frames{number or ''}", f"times{number or ''}"


def _compute(shared: tuple[Sequence[FeaturePipeline], AudioSettings], shard: _Shard) -> list[FeatureIndexEntry]:
    chains, audio = shared
    if shard.path.exists():
        with hdf5.reading(shard.path) as file:
            return hdf5.get(file, "items", list[FeatureIndexEntry])
    needs_audio = any(chain.needs_audio for chain in chains)
    streams, items, ends = [], [], [0] * len(chains)
    for number, (session, wanted) in enumerate(groupby(shard.wanted, key=lambda pair: pair[0])):
        original = SessionReader(session, audio)
        measured = needs_audio and number < BANDWIDTH_SESSIONS
        heard = Quality.of(original.speech.segments, audio.rate).bandwidth if measured else None
        facts = speech_seconds(original, chains), original.speech.left_out if needs_audio else 0, heard
        for _, copy in wanted:
            take = copy.of(original)
            try:
                streams.append([chain.stream(take) for chain in chains])
            except AbsentError:
                if copy.kind == "part":  # the video may have ended before it, or none of its turns be aligned
                    continue
                raise
            spans = [(end, end + len(stream.frames)) for end, stream in zip(ends, streams[-1], strict=True)]
            ends, (start, stop) = [end for _, end in spans], spans[0] if spans else (0, 0)
            items.append(
                FeatureIndexEntry(
                    session.name, copy.name, shard.path.name, start, stop, *facts, spans[1:], dict(+take.counts)
                )
            )
    with hdf5.writing(shard.path) as file:
        for number, own in enumerate(zip(*streams, strict=True)):
            frames, times = _arrays(number)
            file[frames] = np.concatenate([stream.frames for stream in own])
            file[times] = np.concatenate([stream.times for stream in own])
        hdf5.put(file, "items", items)
    return items


def _transform_shard(
    shared: tuple[Callable[[np.ndarray], np.ndarray], Path], shard: tuple[Path, list[FeatureIndexEntry]]
) -> None:
    (transform, folder), (path, items) = shared, shard
    if not (folder / path.name).exists():
        frames = [transform(hdf5.read_rows(path, "frames", item.start, item.stop)) for item in items]
        hdf5.write_arrays(folder / path.name, frames=np.concatenate(frames), times=hdf5.read_rows(path, "times"))


class Features:
    def __init__(
        self,
        store: Path,
        sessions: Sequence[Session],
        chains: Sequence[FeaturePipeline],
        audio: AudioSettings,
        copies: Mapping[str, list[Copy]],
        members: Sequence["Features"] = (),
    ) -> None:
        """`members` are the same sessions' features for each member of a fusion."""
        self.sessions, self.chains, self.members, self._audio = sessions, chains, members, audio
        self._wanted = [(session, copy) for session in sessions for copy in copies.get(session.name, [Copy()])]
        sources = [
            (
                one.name,
                one.audio.stamp(),
                [segment[:2] for segment in one.segments],
                one.needs_vad,
                copies.get(one.name),
                *(stamp for chain in chains for stamp in chain.stamps(one)),
            )
            for one in sessions
        ]
        others = *(one.product.key for one in members), *transform_stamps(copies)
        inputs = *(chain.identity for chain in chains), audio, sources, *others
        self.product: Product = Product(store, "features", inputs, self._make)

    def _make(self, folder: Path) -> list[FeatureIndexEntry]:
        shards: list[_Shard] = []
        seconds = float("inf")
        for session, copy in self._wanted:
            # A session's altered copies share one reading of its audio, unless they are too long to hold together.
            if seconds >= SHARD_SECONDS * (1 if copy.name == ORIGINAL else 4):
                shards.append(_Shard(folder / f"{len(shards):05d}.h5", []))
                seconds = 0
            shards[-1].wanted.append((session, copy))
            seconds += session.seconds
        results = map_shards(_compute, (self.chains, self._audio), shards)
        return [item for items in track(results, "Features", len(shards)) for item in items]

    @cached_property
    def items(self) -> list[FeatureIndexEntry]:
        return msgspec.convert(self.product.record, list[FeatureIndexEntry])

    def items_of(self, sessions: Sequence[Session]) -> list[FeatureIndexEntry]:
        """Their originals and copies, in stored order."""
        names = {session.name for session in sessions}
        return [item for item in self.items if item.session in names]

    def path(self, shard: str) -> Path:
        return self.product.path(shard)

    def stream(self, item: FeatureIndexEntry, number: int = 0) -> Stream:
        span = [(item.start, item.stop), *item.others][number]
        if span[0] == span[1]:
            return Stream(np.zeros((0, self.chains[number].dims), np.float32), np.zeros(0, np.float32))
        return Stream(*(hdf5.read_rows(self.path(item.shard), name, *span) for name in _arrays(number)))

    def streams(self, item: FeatureIndexEntry) -> list[Stream]:
        return [self.stream(item, number) for number in range(len(self.chains))]

    def transformed(
        self, store: Path, key: str, transform: Callable[[], Callable[[np.ndarray], np.ndarray]]
    ) -> "Features":
        """The first stream of each item through a learned function that keeps the number of frames."""
        derived = shallow_copy(self)
        derived.product = Product(store, "transformed", [self.product.key, key], partial(self._transform, transform))
        return derived

    def _transform(
        self, transform: Callable[[], Callable[[np.ndarray], np.ndarray]], folder: Path
    ) -> list[FeatureIndexEntry]:
        shards = [(self.path(shard), items) for shard, items in by_shard(self.items).items()]
        list(track(map_shards(_transform_shard, (transform(), folder), shards), "Transforms", len(shards)))
        return self.items


def feature_notes(splits: Iterable[Features]) -> list[str]:
    """What was left out or mended in the features that have been made."""
    found = defaultdict[str, dict[str, int]](dict)
    for item in (item for one in splits if one.product.done for item in one.items if item.copy == ORIGINAL):
        for sentence, count in {
            "{} segment(s) shorter than a frame were left out": item.left_out,
            **item.counts,
        }.items():
            if count:
                found[sentence][item.session] = count
    return [
        sentence.replace("{}", str(sum(own.values()))) + (f": {listed(own)}." if "{} session" in sentence else ".")
        for sentence, own in found.items()
    ]


def by_shard(items: Sequence[FeatureIndexEntry]) -> dict[str, list[FeatureIndexEntry]]:
    shards = defaultdict(list)
    for item in items:
        shards[item.shard].append(item)
    return dict(shards)
