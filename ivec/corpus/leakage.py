"""Finds speakers and recordings that are in two splits, which would inflate the results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from ivec.corpus.session import Session
from ivec.corpus.speech import recording_hash
from ivec.errors import IvecError, listed
from ivec.parallel import thread_map

Splits = Mapping[str, Sequence[Session]]

_HASHES_PER_TASK = 16  # A short clip is hashed in less time than it takes to hand it to a thread.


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
    batches = [sessions[start : start + _HASHES_PER_TASK] for start in range(0, len(sessions), _HASHES_PER_TASK)]
    hashes = thread_map(lambda batch: [recording_hash(session) for session in batch], batches)
    return dict(zip((session.name for session in sessions), chain.from_iterable(hashes), strict=True))


def shared_speakers(splits: Splits) -> list[Leak]:
    """Find the speakers who have sessions in several splits."""
    return _leaks(splits, lambda _, session: session.speaker)


def shared_recordings(splits: Splits, hashes: Mapping[str, Mapping[str, str]]) -> list[Leak]:
    """Find the recordings that are in several splits.

    `hashes` has the result of `hash_recordings` for each split. A session without a hash is not compared.
    """
    return _leaks(splits, lambda split, session: hashes[split].get(session.name))


def check_no_shared_speakers(splits: Splits) -> None:
    """Refuse splits that share a speaker."""
    _refuse("speaker", shared_speakers(splits))


def check_no_shared_recordings(splits: Splits) -> None:
    """Refuse splits that share a recording.

    Copies of a recording have the same length, so only those whose length occurs in two splits are read.
    """

    def length(session: Session) -> float:
        return round(session.duration, 2)

    splits_with_length = Counter[float]()
    for sessions in splits.values():
        splits_with_length.update({length(session) for session in sessions})
    hashes = {
        split: hash_recordings([session for session in sessions if splits_with_length[length(session)] > 1])
        for split, sessions in splits.items()
    }
    _refuse("recording", shared_recordings(splits, hashes))


def speaker_groups(sessions: Sequence[Session], hashes: Mapping[str, str]) -> dict[str, str]:
    """Map each speaker to the first of those with whom they share a recording. Folds must keep a group together."""
    group_of = {session.speaker: session.speaker for session in sessions}
    first_speaker: dict[str, str] = {}
    for session in sessions:
        kept = group_of[first_speaker.setdefault(hashes[session.name], session.speaker)]
        merged = group_of[session.speaker]
        if merged != kept:
            group_of = {speaker: kept if group == merged else group for speaker, group in group_of.items()}
    return group_of


def _leaks(splits: Splits, identify: Callable[[str, Session], str | None]) -> list[Leak]:
    """`identify` takes a split and one of its sessions, and returns what no other split may have."""
    occurrences: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, sessions in splits.items():
        for session in sessions:
            identity = identify(split, session)
            if identity is not None:
                occurrences[identity].setdefault(split, []).append(session.name)
    return [Leak(identity, by_split) for identity, by_split in occurrences.items() if len(by_split) > 1]


def _refuse(what: str, leaks: Sequence[Leak]) -> None:
    pairs = []
    for leak in leaks:
        examples = [f"{names[-1]} ({split})" for split, names in leak.sessions.items()]
        pairs += [f"{first} and {second}" for first, second in pairwise(examples)]
    if pairs:
        raise IvecError(
            f"The same {what} is in two splits, which would inflate the results: {listed(pairs)}. "
            "Keep each in one split, or leave one of each pair out with --exclude."
        )
