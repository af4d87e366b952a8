"""Finds speakers and recordings that are in two splits, which would inflate the results."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from ivec.corpus.session import Session
from ivec.corpus.speech import recording_hash
from ivec.errors import IvecError, listed
from ivec.parallel.processes import map_recordings

Splits = Mapping[str, Sequence[Session]]

_LEADING_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)")


class Leak(NamedTuple):
    shared: str
    """This is the speaker's name, or the recording's hash."""
    sessions: dict[str, list[str]]
    """For each of the splits that share it, these are the names of the sessions concerned."""

    @property
    def later_sessions(self) -> list[str]:
        """List the sessions outside the first split. Leaving them out removes the leak."""
        _, *later_splits = self.sessions.values()
        return list(chain.from_iterable(later_splits))


def hash_recordings(sessions: Sequence[Session]) -> dict[str, str]:
    """Map each session's name to a hash of its recording's samples."""
    hashes = map_recordings(recording_hash, sessions, seconds=0)  # Only a few samples of each are read.
    return dict(zip((session.name for session in sessions), hashes, strict=True))


def shared_speakers(splits: Splits) -> list[Leak]:
    """Find the speakers who have sessions in several splits."""
    return _leaks(splits, lambda session: session.speaker)


def shared_recordings(splits: Splits, recording_of: Mapping[str, str]) -> list[Leak]:
    """Find the recordings that are in several splits. A session that `recording_of` lacks is not compared."""
    return _leaks(splits, lambda session: recording_of.get(session.name))


def ambiguous_names(names: Iterable[str]) -> list[list[str]]:
    """Find names that differ only in letter case or in leading zeros, and so may or may not be one person's."""
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[_LEADING_ZEROS.sub("", name.casefold())].append(name)
    return [alike for alike in spellings.values() if len(alike) > 1]


def check_no_shared_speakers(splits: Splits) -> None:
    """Refuse splits that share a speaker."""
    refuse_leaks("speaker", shared_speakers(splits))


def exact_copies(splits: Splits) -> list[Leak]:
    """Find the recordings whose very samples are in several splits.

    Such copies have the same length, so only those whose length occurs in two splits are read.
    """

    def length(session: Session) -> float:
        return round(session.duration, 2)

    splits_with_length = Counter[float]()
    for sessions in splits.values():
        splits_with_length.update({length(session) for session in sessions})
    suspects = [session for part in splits.values() for session in part if splits_with_length[length(session)] > 1]
    return shared_recordings(splits, hash_recordings(suspects))


def linked_groups(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each name to the alphabetically first of all those that a chain of links joins it to."""
    parent_of: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parent_of.setdefault(name, name)) != name:
            parent_of[name] = parent_of[parent]
            name = parent
        return name

    for link in links:
        first, second = sorted(map(root, link))
        parent_of[second] = first
    return {name: root(name) for name in list(parent_of)}


def _leaks(splits: Splits, identify: Callable[[Session], str | None]) -> list[Leak]:
    """`identify` takes a session, and returns what no other split may have."""
    occurrences: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, sessions in splits.items():
        for session in sessions:
            identity = identify(session)
            if identity is not None:
                occurrences[identity].setdefault(split, []).append(session.name)
    return [Leak(identity, by_split) for identity, by_split in occurrences.items() if len(by_split) > 1]


def refuse_leaks(what: str, leaks: Sequence[Leak]) -> None:
    pairs = []
    for leak in leaks:
        examples = [f"{names[-1]} ({split})" for split, names in leak.sessions.items()]
        pairs += [f"{first} and {second}" for first, second in pairwise(examples)]
    if pairs:
        raise IvecError(
            f"The same {what} is in two splits, which would inflate the results: {listed(pairs)}. "
            "Keep each in one split, or leave one of each pair out with --exclude."
        )
