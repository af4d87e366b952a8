"""The features of a split's sessions and their copies, stored in HDF5 shards."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ivec.audio.quality import Quality
from ivec.cache import Step, digest, step_folder
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, SessionReader, Stream
from ivec.frontends.copies import ORIGINAL, Copy, transform_digests
from ivec.frontends.pipeline import FeaturePipeline, speech_seconds
from ivec.io import hdf5
from ivec.notes import Note, describe_counts
from ivec.parallel import map_shards, thread_map
from ivec.parallel.processes import are_many_clips, process_map
from ivec.progress import track

SHARD_SECONDS = 1200


class FeatureIndexEntry(msgspec.Struct, frozen=True, array_like=True):
    """Where the features of one original or copy lie. Its first stream is frames `start:stop` of a shard."""

    session: str
    copy: str
    shard: str
    start: int
    stop: int
    seconds: float
    quality: Quality | None
    """An original has this if its audio was read, and a model may have to accept or refuse it."""
    other_spans: list[tuple[int, int]]
    """The start and stop of each further stream."""
    counts: dict[str, int]
    """What was left out or repaired, for the notes."""

    @property
    def num_frames(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Features:
    """The stored features of some sessions. They are computed when they are first read."""

    step: Step[list[FeatureIndexEntry]]
    sessions: Sequence[Session]
    pipelines: Sequence[FeaturePipeline]
    members: Sequence[Features] = ()
    """For a system that combines others, each member's features of the same sessions."""
    half_precision: bool = False
    """Whether these features, and the posteriors that follow from them, may be stored as float16."""

    @cached_property
    def key(self) -> str:
        return digest(self.step.key, [member.key for member in self.members])

    @property
    def store(self) -> Path:
        return self.step.folder.parent

    @cached_property
    def entries(self) -> list[FeatureIndexEntry]:
        return self.step.load()

    def entries_of(self, names: Iterable[str]) -> list[FeatureIndexEntry]:
        """Return the entries of the named sessions' originals and copies, in stored order."""
        wanted = set(names)
        return [entry for entry in self.entries if entry.session in wanted]

    def path(self, shard: str) -> Path:
        return self.step.path(shard)

    def stream(self, entry: FeatureIndexEntry, number: int = 0) -> Stream:
        start, stop = [(entry.start, entry.stop), *entry.other_spans][number]
        if start == stop:
            return Stream(np.zeros((0, self.pipelines[number].dims), np.float32), np.zeros(0, np.float32))
        frames, times = (hdf5.read_rows(self.path(entry.shard), name, start, stop) for name in _array_names(number))
        return Stream(frames.astype(np.float32, copy=False), times)

    def streams(self, entry: FeatureIndexEntry) -> list[Stream]:
        return [self.stream(entry, number) for number in range(len(self.pipelines))]

    def transformed(self, store: Path, transform: Step) -> Features:
        """Return the first stream after a learned function of frames, such as a PCA, which is the step's result."""
        return replace(self, step=Step(store, "transformed", _transform_features, self, transform))


@dataclass(frozen=True)
class _FeatureRequest:
    sessions: Sequence[Session]
    pipelines: Sequence[FeaturePipeline]
    audio: AudioSettings
    copies: Mapping[str, list[Copy]]
    measures_quality: bool
    half_precision: bool

    @property
    def key(self) -> str:
        """The key follows the contents of the files, and neither their paths nor the sessions' labels."""
        sources = [
            (
                session.name,
                session.audio.digest(),
                [(segment.start, segment.stop) for segment in session.segments],
                session.needs_vad,
                self.copies.get(session.name),
                [pipeline.stamps(session) for pipeline in self.pipelines],
            )
            for session in self.sessions
        ]
        identities = [pipeline.identity for pipeline in self.pipelines]
        options = self.measures_quality, self.half_precision
        return digest(identities, self.audio, sources, transform_digests(self.copies), options)


def plan_features(
    store: Path,
    sessions: Sequence[Session],
    pipelines: Sequence[FeaturePipeline],
    audio: AudioSettings,
    copies: Mapping[str, list[Copy]],
    members: Sequence[Features] = (),
    *,
    measures_quality: bool = True,
    half_precision: bool = False,
) -> Features:
    """Plan a stream from each pipeline, for each session and each of its copies.

    With `half_precision`, cepstra and log energies are stored as float16. Other features may not fit its range.
    """
    request = _FeatureRequest(sessions, pipelines, audio, copies, measures_quality, half_precision)
    return Features(Step(store, "features", compute_features, request), sessions, pipelines, members, half_precision)


class _Shard(NamedTuple):
    path: Path
    contents: list[tuple[Session, Copy]]


def compute_features(request: _FeatureRequest) -> list[FeatureIndexEntry]:
    """Run the pipelines over all originals and copies, a shard at a time, and return the index."""
    shards: list[_Shard] = []
    seconds = float("inf")
    for session in request.sessions:
        for copy in request.copies.get(session.name, [Copy()]):
            # A session's copies share one reading of its audio, unless they are too long to hold together.
            limit = SHARD_SECONDS if copy.name == ORIGINAL else 4 * SHARD_SECONDS
            if seconds >= limit:
                shards.append(_Shard(step_folder() / f"{len(shards):05d}.h5", []))
                seconds = 0
            shards[-1].contents.append((session, copy))
            seconds += copy.seconds_of(session)
    has_clips = are_many_clips(len(request.sessions), sum(session.seconds for session in request.sessions))
    shared = replace(request, sessions=(), copies={})
    local_map: Callable[..., Iterator[list[FeatureIndexEntry]]] = thread_map
    if has_clips and all(pipeline.is_plain for pipeline in request.pipelines):
        local_map = process_map
    by_shard = map_shards(_compute_shard, shared, shards, local_map)
    return [entry for entries in track(by_shard, "Features", len(shards)) for entry in entries]


def _array_names(number: int) -> tuple[str, str]:
    """Return the names that a stream's frames and times have in a shard."""
    return f"frames{number or ''}", f"times{number or ''}"


def _compute_shard(request: _FeatureRequest, shard: _Shard) -> list[FeatureIndexEntry]:
    from ivec.models._kernels.halves import to_halves  # numba is slow to import.

    pipelines, audio = request.pipelines, request.audio
    if shard.path.exists():
        with hdf5.reading(shard.path) as file:
            return hdf5.get(file, "entries", list[FeatureIndexEntry])
    needs_audio = any(pipeline.needs_audio for pipeline in pipelines)
    streams_by_entry, entries, ends = [], [], [0] * len(pipelines)
    for session, pairs in groupby(shard.contents, key=lambda pair: pair[0]):
        original = SessionReader(session, audio)
        if needs_audio:
            original.notes.count(Note.SHORT_SEGMENTS, original.speech.left_out)
        for _, copy in pairs:
            reader = copy.of(original)
            try:
                streams = [pipeline.stream(reader) for pipeline in pipelines]
                seconds = speech_seconds(reader if copy.kind == "excerpt" else original, pipelines, streams)
            except IvecError as error:
                # The video may have ended before this stretch, or none of its turns be aligned.
                if copy.kind == "excerpt" or (copy.kind == "part" and isinstance(error, AbsentError)):
                    continue
                raise
            if copy.kind == "excerpt" and not all(len(stream.frames) for stream in streams):
                continue
            quality = None
            if needs_audio and request.measures_quality and copy.name == ORIGINAL:
                quality = Quality.of(original.speech.segments, audio.rate)
            spans = [(end, end + len(stream.frames)) for end, stream in zip(ends, streams, strict=True)]
            ends = [stop for _, stop in spans]
            start, stop = spans[0] if spans else (0, 0)
            counts = dict(reader.notes.counts)
            streams_by_entry.append(streams)
            entries.append(
                FeatureIndexEntry(
                    session.name, copy.name, shard.path.name, start, stop, seconds, quality, spans[1:], counts
                )
            )
    with hdf5.writing(shard.path) as file:
        for number, pipeline in enumerate(pipelines if entries else ()):
            frames, times = _array_names(number)
            joined = np.concatenate([streams[number].frames for streams in streams_by_entry])
            file[frames] = to_halves(joined) if request.half_precision and pipeline.is_logarithmic else joined
            file[times] = np.concatenate([streams[number].times for streams in streams_by_entry])
        hdf5.put(file, "entries", entries)
    return entries


def _transform_features(features: Features, transform: Step) -> list[FeatureIndexEntry]:
    shards = [(features.path(shard), entries) for shard, entries in group_by_shard(features.entries).items()]
    list(track(map_shards(_transform_shard, (transform.load(), step_folder()), shards), "Transforms", len(shards)))
    return features.entries


def _transform_shard(
    shared: tuple[Callable[[np.ndarray], np.ndarray], Path], shard: tuple[Path, list[FeatureIndexEntry]]
) -> None:
    (transform, folder), (path, entries) = shared, shard
    if not (folder / path.name).exists():
        stored = (hdf5.read_rows(path, "frames", entry.start, entry.stop) for entry in entries)
        frames = [transform(rows.astype(np.float32, copy=False)) for rows in stored]
        hdf5.write_arrays(folder / path.name, frames=np.concatenate(frames), times=hdf5.read_rows(path, "times"))


def feature_notes(splits: Iterable[Features]) -> list[str]:
    """Return what was left out or repaired in the features that have been computed."""
    entries = [entry for features in splits if features.step.done for entry in features.entries]
    return describe_counts({entry.session: entry.counts for entry in entries if entry.copy == ORIGINAL})


def group_by_shard(entries: Sequence[FeatureIndexEntry]) -> dict[str, list[FeatureIndexEntry]]:
    shards = defaultdict(list)
    for entry in entries:
        shards[entry.shard].append(entry)
    return dict(shards)
