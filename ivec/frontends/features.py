"""The streams of a split's sessions and their copies, stored in HDF5 shards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ivec import hdf5
from ivec.audio.quality import bandwidth
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import read_speech
from ivec.frontends.chain import Chain
from ivec.frontends.copies import ORIGINAL, Copy
from ivec.parallel import map_shards
from ivec.progress import track
from ivec.store import Product

SHARD_SECONDS = 1200
BANDWIDTH_SESSIONS = 2  # of each shard: enough for the corpus's median


class Item(msgspec.Struct, frozen=True, array_like=True):
    """Where one stream lies: frames `start:stop` of a shard."""

    session: str
    copy: str
    shard: str
    start: int
    stop: int
    seconds: float
    left_out: int
    bandwidth: float | None


class _Shard(NamedTuple):
    path: Path
    wanted: list[tuple[Session, Copy]]


def planned_seconds(session: Session) -> float:
    """The speech, or, where a VAD has yet to find it, the stretch that holds it."""
    return sum(segment.stop - segment.start for segment in session.segments)


def _compute(shared: tuple[Chain, AudioSettings], shard: _Shard) -> list[Item]:
    chain, audio = shared
    if not shard.path.exists():
        streams, items, at = [], [], 0
        for number, (session, wanted) in enumerate(groupby(shard.wanted, key=lambda pair: pair[0])):
            speech = read_speech(session, audio)
            heard = bandwidth(speech.segments, audio.rate) if number < BANDWIDTH_SESSIONS else None
            for _, copy in wanted:
                streams.append(chain.stream(session.name, copy.of(speech, audio.rate)))
                stop = at + len(streams[-1].frames)
                items.append(
                    Item(session.name, copy.name, shard.path.name, at, stop, speech.seconds, speech.left_out, heard)
                )
                at = stop
        with hdf5.writing(shard.path) as file:
            file["frames"] = np.concatenate([stream.frames for stream in streams])
            file["times"] = np.concatenate([stream.times for stream in streams])
            hdf5.put(file, "items", items)
        return items
    with hdf5.reading(shard.path) as file:
        return hdf5.get(file, "items", list[Item])


class Features:
    def __init__(
        self,
        store: Path,
        sessions: Sequence[Session],
        chain: Chain,
        audio: AudioSettings,
        copies: Mapping[str, list[Copy]],
    ) -> None:
        self.sessions, self.chain, self._audio = sessions, chain, audio
        self._wanted = [(session, copy) for session in sessions for copy in copies.get(session.name, [Copy()])]
        sources = [
            (
                one.name,
                one.audio.stamp(),
                [segment[:2] for segment in one.segments],
                one.needs_vad,
                copies.get(one.name),
            )
            for one in sessions
        ]
        self.product = Product(store, "features", (chain.identity, audio, sources), self._make)

    def _make(self, folder: Path) -> list[Item]:
        shards: list[_Shard] = []
        seconds = float("inf")
        for session, copy in self._wanted:
            # A session's copies share one reading of its audio, unless they are too long to hold together.
            if seconds >= SHARD_SECONDS * (1 if copy.name == ORIGINAL else 4):
                shards.append(_Shard(folder / f"{len(shards):05d}.h5", []))
                seconds = 0
            shards[-1].wanted.append((session, copy))
            seconds += planned_seconds(session)
        results = map_shards(_compute, (self.chain, self._audio), shards)
        return [item for items in track(results, "Features", len(shards)) for item in items]

    @cached_property
    def items(self) -> list[Item]:
        return msgspec.convert(self.product.record, list[Item])

    def items_of(self, sessions: Sequence[Session]) -> list[Item]:
        """Their originals and copies, in stored order."""
        names = {session.name for session in sessions}
        return [item for item in self.items if item.session in names]

    def path(self, shard: str) -> Path:
        return self.product.path(shard)


def by_shard(items: Sequence[Item]) -> dict[str, list[Item]]:
    shards = defaultdict(list)
    for item in items:
        shards[item.shard].append(item)
    return dict(shards)
