"""Stage 0: the corpus as Kaldi data directories, which every later stage reads and which users may edit."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ivec import cache
from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.corpus.discover import corpus_stamp, read_corpus
from ivec.corpus.kaldi.writing import read_data_dir, write_data_dir
from ivec.corpus.session import SPLITS, Session
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.speech import recording_hash
from ivec.errors import IvecError, listed
from ivec.experiment.folder import Folder
from ivec.io import atomic
from ivec.io.kaldi.trials import Trial
from ivec.parallel import thread_map
from ivec.progress import log
from ivec.systems.settings import Settings
from ivec.systems.verification import read_dev_trials

_ORIGIN = ".origin.json"


class Origin(msgspec.Struct):
    source: str = ""
    """A digest of the corpus's files and of the settings that read them."""
    written: str = ""
    """A digest of the directories as they were written, which tells whether they have been edited."""
    notes: list[str] = []
    synthetic: bool = False
    official: bool = False


@dataclass(frozen=True)
class Data:
    splits: dict[str, list[Session]]
    origin: Origin
    trials: list[Trial]


def _contents(directory: Path) -> str:
    files = sorted(path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))
    return cache.digest(
        [(str(path.relative_to(directory)), hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]
    )


def _origin(directory: Path) -> Origin:
    path = directory / _ORIGIN
    return msgspec.json.decode(path.read_bytes(), type=Origin) if path.exists() else Origin()


def _corpus(folder: Folder, settings: Settings) -> CorpusSettings:
    return msgspec.structs.replace(settings.corpus, path=settings.corpus.path or str(folder.demo))


def _source(folder: Folder, settings: Settings) -> str:
    corpus = _corpus(folder, settings)
    unlabelled = ["unlabelled"] if settings.system == "extractor" else []
    return cache.digest(corpus, settings.audio.rate, settings.audio.channel, corpus_stamp(corpus), *unlabelled)


def is_current(folder: Folder, settings: Settings) -> bool:
    return _origin(folder.data).source == _source(folder, settings)


def is_edited(folder: Folder) -> bool:
    return folder.data.exists() and _origin(folder.data).written != _contents(folder.data)


def draft(folder: Folder, settings: Settings) -> Path:
    """Read the corpus into directories beside the experiment's own, for `adopt` to put in their place."""
    if not settings.corpus.path and not (folder.demo / SYNTHETIC_MARKER).exists():
        from ivec.corpus.demo.corpus import write_demo_corpus

        log.info("No --corpus: making a demo corpus of synthetic speech in %s", folder.demo)
        atomic.discard(folder.demo)
        with atomic.replacing(folder.demo) as temporary:
            write_demo_corpus(temporary)
    source = _source(folder, settings)
    corpus = read_corpus(_corpus(folder, settings), settings.audio, labelled=settings.system != "extractor")
    directory = folder.path / f".data{atomic.PARTIAL}"
    atomic.remove(directory)
    for split, sessions in corpus.splits.items():
        write_data_dir(directory / split, sessions)
    if corpus.trials:
        shutil.copyfile(corpus.trials, directory / "dev" / "trials")
    origin = Origin(source, _contents(directory), corpus.notes, corpus.synthetic, corpus.official)
    if is_edited(folder):
        if origin.written != _origin(folder.data).written:
            raise IvecError(
                f"{folder.data} has been edited, and the corpus or its settings have changed since it was written. "
                "Move or delete that folder to have it written anew, or undo the change."
            )
        atomic.remove(directory)
        shutil.copytree(folder.data, directory, symlinks=True)
    atomic.write_json(directory / _ORIGIN, origin)
    return directory


def adopt(folder: Folder, directory: Path) -> None:
    if is_edited(folder):  # the draft is a copy of it
        (directory / _ORIGIN).replace(folder.data / _ORIGIN)
        atomic.remove(directory)
    else:
        atomic.discard(folder.data)
        directory.rename(folder.data)


def read(directory: Path, settings: Settings) -> Data:
    present = [split for split in SPLITS if (directory / split).is_dir()]
    splits = {split: read_data_dir(directory / split, allow_pipes=settings.corpus.allow_pipes) for split in present}
    if not splits.get("train"):
        raise IvecError(f"{settings.corpus.path or directory} has no training sessions. Add a train split.")
    _refuse_shared("speaker", {split: {one.speaker: one.name for one in own} for split, own in splits.items()})
    trials = directory / "dev" / "trials"
    return Data(splits, _origin(directory), read_dev_trials(trials, splits["dev"]) if trials.exists() else [])


def hash_recordings(sessions: Sequence[Session]) -> dict[str, str]:
    batches = [sessions[at : at + 16] for at in range(0, len(sessions), 16)]
    hashes = thread_map(lambda batch: [recording_hash(session) for session in batch], batches)
    return dict(zip((session.name for session in sessions), (one for own in hashes for one in own), strict=True))


def refuse_shared_recordings(splits: Mapping[str, Sequence[Session]]) -> None:
    """The same recording has the same length, so only those whose length occurs in two splits are read."""
    lengths = Counter(length for own in splits.values() for length in {round(one.duration, 2) for one in own})
    suspects = {split: [one for one in own if lengths[round(one.duration, 2)] > 1] for split, own in splits.items()}
    hashes = {split: hash_recordings(sessions) for split, sessions in suspects.items()}
    _refuse_shared("recording", {split: {value: name for name, value in own.items()} for split, own in hashes.items()})


def _refuse_shared(what: str, splits: Mapping[str, Mapping[str, str]]) -> None:
    """Each split maps a thing that it must not share to the session that has it."""
    seen: dict[str, str] = {}
    shared = []
    for split, own in splits.items():
        shared += [f"{seen[thing]} and {name} ({split})" for thing, name in own.items() if thing in seen]
        seen |= {thing: f"{name} ({split})" for thing, name in own.items()}
    if shared:
        raise IvecError(
            f"The same {what} is in two splits, which would inflate the results: {listed(shared)}. "
            "Keep each in one split, or leave one of each pair out with --exclude."
        )
