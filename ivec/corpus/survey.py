"""What reading a corpus has found so far. Problems are gathered, so that the user sees them all at once."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ivec.audio.reading import AudioInfo
from ivec.corpus.loading import Entry, Loaded, load
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.transcripts.cleanup import Mends
from ivec.errors import IvecError
from ivec.parallel import thread_map


@dataclass
class Survey:
    corpus: CorpusSettings
    audio: AudioSettings
    labelled: bool = True
    """Train and dev must have labels."""
    kind: str = ""
    synthetic: bool = False
    official: bool = False
    trials: Path | None = None
    splits: dict[str, list[Session]] = field(default_factory=lambda: defaultdict(list))
    infos: dict[str, AudioInfo] = field(default_factory=dict)
    mends: dict[str, Mends] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    """How many sessions have each kind of file."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unusable: set[str] = field(default_factory=set)
    """Sessions whose problem --exclude would remove."""
    names: set[str] = field(default_factory=set)
    """Every session met, excluded or not."""

    def wants(self, name: str) -> bool:
        self.names.add(name)
        return name not in self.corpus.exclude

    def refuse(self, problem: str, *sessions: str) -> None:
        self.problems.append(f"Session {sessions[0]}: {problem}" if len(sessions) == 1 else problem)
        self.unusable.update(sessions)

    @contextmanager
    def attempt(self, *sessions: str) -> Iterator[None]:
        """Record the block's refusal, and go on after it."""
        try:
            yield
        except IvecError as error:
            self.refuse(str(error), *sessions)

    def load(self, entries: Sequence[tuple[str, Entry]]) -> None:
        """Open each entry's files, and add it to its split."""
        for (split, entry), outcome in zip(entries, thread_map(self._load, [e for _, e in entries]), strict=True):
            if isinstance(outcome, str):
                self.refuse(outcome, entry.name)
            else:
                self.splits[split].append(outcome.session)
                self.infos[entry.name], self.mends[entry.name] = outcome.info, outcome.mends

    def _load(self, entry: Entry) -> Loaded | str:
        try:
            return load(entry, self.corpus, self.audio)
        except IvecError as error:
            return str(error)

    def remedy(self) -> str:
        if not self.unusable:
            return ""
        if len(self.unusable) > 200:
            return "To go on without some sessions, name them with --exclude."
        names = ",".join(sorted(self.unusable | set(self.corpus.exclude)))
        return f"To go on without those sessions, add: --exclude {shlex.quote(names)}"
