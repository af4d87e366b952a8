"""Collects what is found while a corpus is read, so that the user sees all its problems at once, and each once."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ivec.audio.reading import AudioInfo
from ivec.corpus.embeddings import embedding_session
from ivec.corpus.loading import Entry, Loaded, load
from ivec.corpus.problems import Problem, say_once
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.target import Target
from ivec.errors import IvecError
from ivec.io.embeddings import Embedding
from ivec.notes import SessionNotes
from ivec.parallel import thread_map

_MOST_EXCLUSIONS_SHOWN = 200
_LINE_NUMBER = re.compile(r"\bline \d+")


@dataclass
class Survey:
    """Holds the sessions, notes and problems of a corpus. The reader for its kind fills it in."""

    corpus: CorpusSettings
    audio: AudioSettings
    target: Target
    labelled: bool = True
    """If this is true, train and dev must have labels."""
    kind: str = ""
    synthetic: bool = False
    official: bool = False
    trials: Path | None = None
    splits: dict[str, list[Session]] = field(default_factory=lambda: defaultdict(list))
    infos: dict[str, AudioInfo] = field(default_factory=dict)
    embeddings: dict[str, Embedding] = field(default_factory=dict)
    """If there are any, they stand for the recordings, and none of those is opened."""
    repairs: dict[str, SessionNotes] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    """This counts the sessions that have each kind of file."""
    notes: list[str] = field(default_factory=list)
    unusable: set[str] = field(default_factory=set)
    """Excluding these sessions would remove their problems."""
    names: set[str] = field(default_factory=set)
    """The corpus lists these sessions. The excluded ones are among them."""
    _problems: list[Problem] = field(default_factory=list)

    @property
    def sessions(self) -> list[Session]:
        return [session for sessions in self.splits.values() for session in sessions]

    def wants(self, name: str) -> bool:
        """Note that the corpus lists this session, and tell whether it is to be read."""
        self.names.add(name)
        return name not in self.corpus.exclude

    def refuse(self, problem: str, *sessions: str, subject: str = "") -> None:
        """Record a problem that makes `sessions` unusable. `subject` names what has it, if that is not one session."""
        if len(sessions) == 1 and not subject:
            problem, subject = f"Session {sessions[0]}: {problem}", sessions[0]
        if not subject and (line := _LINE_NUMBER.search(problem)):
            subject = line[0]
        self._problems.append(Problem(problem, subject))
        self.unusable.update(sessions)

    @contextmanager
    def attempt(self, *sessions: str) -> Iterator[None]:
        """Record the block's refusal, and go on after it."""
        try:
            yield
        except IvecError as error:
            self.refuse(str(error), *sessions)

    def load(self, entries: Sequence[tuple[str, Entry]]) -> None:
        """Open each entry's files, and add its session to its split."""
        if self.embeddings:
            for split, entry in entries:
                with self.attempt(entry.name):
                    self.splits[split].append(embedding_session(entry, self.embeddings))
            return
        outcomes = thread_map(self._try_loading, [entry for _, entry in entries])
        for (split, entry), outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, IvecError):
                self.refuse(str(outcome), entry.name)
            else:
                session, self.infos[entry.name], self.repairs[entry.name] = outcome
                self.splits[split].append(session)

    def _try_loading(self, entry: Entry) -> Loaded | IvecError:
        try:
            return load(entry, self.corpus, self.audio)
        except IvecError as error:
            return IvecError(str(error))  # The original's traceback would keep the session's samples in memory.

    @property
    def problems(self) -> list[str]:
        """List the problems in the order in which they were met. A mistake that is repeated is said once."""
        if not self._problems:
            return []
        return say_once(self._problems, self.names | {session.speaker for session in self.sessions})

    def remedy(self) -> str:
        """Advise leaving the unusable sessions out, unless they are most of the corpus or all of its training set."""
        excluded = set(self.corpus.exclude)
        if not self.unusable or 2 * len(self.unusable) > len(self.names - excluded):
            return ""
        if all(session.name in self.unusable for session in self.splits.get("train", ())):
            return ""
        if len(self.unusable) > _MOST_EXCLUSIONS_SHOWN:
            return "To go on without some sessions, name them with --exclude."
        names = ",".join(sorted(self.unusable | (excluded & self.names)))
        return f"To go on without those sessions, add: --exclude {shlex.quote(names)}"
