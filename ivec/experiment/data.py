"""Stage 0: the corpus as Kaldi data directories, which every later stage reads and which users may edit."""

import hashlib
import os.path
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ivec import cache
from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.corpus.discover import corpus_stamp, read_corpus
from ivec.corpus.kaldi.writing import read_data_dir, write_data_dir
from ivec.corpus.leakage import check_no_shared_speakers
from ivec.corpus.session import SPLITS, Session
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.speech import holds_sustained_sounds
from ivec.diarization import needs_diarizing
from ivec.diarization.turn_files import TurnFiles
from ivec.errors import IvecError, listed
from ivec.experiment.folder import Folder
from ivec.io import atomic, hdf5
from ivec.io.files import file_stamp
from ivec.io.kaldi.trials import Trials
from ivec.progress import log
from ivec.report.context import DiarizedSession
from ivec.report.table import csv_text
from ivec.systems.base import System
from ivec.systems.ivector_support.trials import read_dev_trials

if TYPE_CHECKING:
    from ivec.diarization.diarizer import Diarizer

_ORIGIN_FILE, _DIARIZER_FILE = ".origin.json", ".diarizer.h5"

Splits = dict[str, list[Session]]
Files = dict[str, bytes]
"""The contents of the data directories, by each file's path within `EXP/data`."""


class Origin(msgspec.Struct):
    """What the data directories were made from."""

    source: str = ""
    """A digest of the corpus's file names, sizes and times, and of the settings that read them."""
    written: str = ""
    """A digest of the directories as they were written, which tells whether they have been edited."""
    notes: list[str] = []
    synthetic: bool = False
    official: bool = False
    store_version: int = 0
    diarizer: str = ""
    """The key of the diarizer that found turns in them. It is kept beside them, so that the model can have it."""
    diarized: list[DiarizedSession] = []
    sustained: bool = False
    """If true, the training sessions are held vowels."""


class Diarized(NamedTuple):
    """What diarization adds to data directories that are yet to be written."""

    diarizer: Diarizer
    rttms: dict[str, str]


@dataclass
class Data:
    splits: dict[str, list[Session]]
    trials: Trials | None
    origin: Origin
    is_edited: bool
    unwritten: Files | None = field(default=None, repr=False)
    """If `EXP/data` is out of date, these are the files that the sessions were read from. `write_data` writes them."""
    has_changed: bool = False
    """If true, the sessions differ from those in `EXP/data` by more than the place of the corpus."""
    diarized: Diarized | None = field(default=None, repr=False)

    def diarizer(self, folder: Folder) -> Diarizer:
        """Return the diarizer that `origin` names."""
        from ivec.diarization.diarizer import Diarizer  # numba is slow to import.

        return self.diarized.diarizer if self.diarized else hdf5.load(folder.data / _DIARIZER_FILE, Diarizer)


def is_current(folder: Folder, system: System) -> bool:
    origin = _read_origin(folder)
    return origin.store_version == cache.STORE_VERSION and origin.source == _source_digest(folder, system)


def load_data(folder: Folder, system: System, *, reread: bool = False) -> Data:
    """Read the data directories or, if they are out of date, the corpus. The data directories are not written to."""
    origin, present = _read_origin(folder), _read_files(folder.data)
    is_edited = bool(present) and origin.written != _digest(present)
    if present and not reread and is_current(folder, system):
        return Data(*_read_sessions(folder.data, system), origin, is_edited)
    if is_edited and origin.source == _source_digest(folder, system):
        origin.store_version = cache.STORE_VERSION
        return Data(*_read_sessions(folder.data, system), origin, is_edited, unwritten=present)

    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        new_origin, files, diarized = _convert_corpus(folder, system, draft)
        old_place, new_place = _move_between(present, files)
        is_same = origin.written in (new_origin.written, _digest(_moved(files, new_place, old_place)))
        if is_edited:
            if not is_same:
                raise IvecError(
                    f"{folder.data} has been edited, and the corpus or its settings have changed since it was written. "
                    "Move or delete that folder to have it written anew, or undo the change."
                )
            files = present if origin.written == new_origin.written else _moved(present, old_place, new_place)
            draft = draft / "edited"
            _write_files(draft, files)
        sessions = _read_sessions(draft, system)
        return Data(*sessions, new_origin, is_edited, unwritten=files, has_changed=not is_same, diarized=diarized)


def write_data(folder: Folder, data: Data) -> None:
    if data.unwritten is None:
        return
    if data.diarized or not data.origin.diarizer:
        write_turns(folder.diarization, data.diarized.rttms if data.diarized else {}, data.origin.diarized)
    present = _read_files(folder.data)
    if data.is_edited or present == data.unwritten:
        if data.diarized:
            hdf5.save(folder.data / _DIARIZER_FILE, data.diarized.diarizer)
        for name, content in data.unwritten.items():
            if content != present[name]:  # This is a wav.scp whose corpus has moved.
                atomic.write(folder.data / name, content)
        atomic.write_json(folder.data / _ORIGIN_FILE, data.origin)
    else:
        with atomic.replacing(folder.data) as temporary:
            _write_files(temporary, data.unwritten | {_ORIGIN_FILE: msgspec.json.encode(data.origin)})
            if data.diarized:
                hdf5.save(temporary / _DIARIZER_FILE, data.diarized.diarizer)


def write_turns(folder: Path, rttms: Mapping[str, str], rows: Sequence[DiarizedSession]) -> None:
    """Write each session's RTTM file, and the table of how sure they are. Files that the user has edited stay."""
    TurnFiles(folder).write(rttms, remove_others=True)
    if rows:
        atomic.write(folder / "sessions.csv", csv_text(DiarizedSession._fields, rows))
    else:
        atomic.remove(folder / "sessions.csv")


def _convert_corpus(folder: Folder, system: System, directory: Path) -> tuple[Origin, Files, Diarized | None]:
    if not system.settings.corpus.path and not (folder.demo / SYNTHETIC_MARKER).exists():
        from ivec.corpus.demo.corpus import write_demo_corpus

        log.info("No --corpus: making a demo corpus of synthetic speech in %s", folder.demo)
        with atomic.replacing(folder.demo) as temporary:
            write_demo_corpus(temporary)
    source = _source_digest(folder, system)
    corpus = read_corpus(
        _corpus_settings(folder, system), system.settings.audio, task=system.settings.task, labelled=system.needs_labels
    )
    origin = Origin(source, "", corpus.notes, corpus.synthetic, corpus.official, cache.STORE_VERSION)
    splits, diarized = corpus.splits, None
    origin.sustained = not corpus.trials and holds_sustained_sounds(splits.get("train", []), system.settings.audio)
    without_turns = [part for sessions in splits.values() for part in sessions if part.speech_source == "unattributed"]
    if without_turns and diarizes(system) and not (corpus.trials or origin.sustained) and splits.get("train"):
        splits, diarized = _diarize(folder, system, splits, origin)
    else:
        refuse_chosen_voices(without_turns)
    for split, sessions in splits.items():
        write_data_dir(directory / split, sessions)
    if corpus.trials:
        shutil.copyfile(corpus.trials, directory / "dev" / "trials")
    files = _read_files(directory)
    origin.written = _digest(files)
    return origin, files, diarized


def diarizes(system: System) -> bool:
    return system.settings.diarization.enabled and system.needs_labels and system.settings.task != "verification"


def refuse_chosen_voices(sessions: Iterable[Session]) -> None:
    """Refuse the choice of a voice where nothing is diarized, since the whole recording would be taken instead."""
    if names := [session.name for session in sessions if session.chosen_voice]:
        raise IvecError(
            f"A voice is chosen for {listed(names)}, but there is no transcript, and diarization is off, as it always "
            "is for verification and --system extractor. Give transcripts, or empty the transcript_speaker column. "
            "Any other system diarizes with --set diarization.enabled=true."
        )


def _diarize(folder: Folder, system: System, splits: Splits, origin: Origin) -> tuple[Splits, Diarized | None]:
    """Find the participant in each session that has no speaker turns, and add the outcome to `origin`."""
    if not any(needs_diarizing(session) for sessions in splits.values() for session in sessions):
        return splits, None
    from ivec.experiment.diarizing import DiarizationSteps, attribute  # This import is slow.

    steps = DiarizationSteps(folder, system.settings, splits["train"])
    diarizer = steps.diarizer.load()
    attribution = attribute(splits, diarizer, steps.diarizations(splits), TurnFiles(folder.diarization))
    steps.remove_older_steps()
    origin.notes, origin.diarized = [*origin.notes, *attribution.notes], attribution.rows
    origin.diarizer = steps.diarizer.key
    return attribution.splits, Diarized(diarizer, attribution.rttms)


def _read_sessions(directory: Path, system: System) -> tuple[dict[str, list[Session]], Trials | None]:
    corpus, target = system.settings.corpus, system.settings.target
    present = [split for split in SPLITS if (directory / split).is_dir()]
    splits = {split: read_data_dir(directory / split, target, allow_pipes=corpus.allow_pipes) for split in present}
    if not splits.get("train"):
        raise IvecError(f"{corpus.path or directory} has no training sessions. Add a train split.")
    check_no_shared_speakers(splits)
    trials = directory / "dev" / "trials"
    return splits, read_dev_trials(trials, splits["dev"]) if trials.exists() else None


def _corpus_settings(folder: Folder, system: System) -> CorpusSettings:
    corpus = system.settings.corpus
    return msgspec.structs.replace(corpus, path=corpus.path or str(folder.demo))


def _source_digest(folder: Folder, system: System) -> str:
    corpus, audio = _corpus_settings(folder, system), system.settings.audio
    further: list[object] = [] if system.needs_labels else ["unlabelled"]
    if system.settings.task in ("classification", "regression"):
        further.append(system.settings.task)
    if diarizes(system):
        diarization = system.settings.diarization
        clips = [file_stamp(path) for path in diarization.interviewers]
        further += [diarization.speakers, clips, TurnFiles(folder.diarization).edits()]
    return cache.digest(corpus, audio.rate, audio.channel, corpus_stamp(corpus), *further)


def _read_origin(folder: Folder) -> Origin:
    path = folder.data / _ORIGIN_FILE
    return msgspec.json.decode(path.read_bytes(), type=Origin) if path.exists() else Origin()


def _read_files(directory: Path) -> Files:
    paths = sorted(path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def _write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def _digest(files: Files) -> str:
    return cache.digest([(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()])


def _wav_entries(content: bytes) -> dict[bytes, bytes]:
    return {recording: entry for recording, _, entry in (line.partition(b" ") for line in content.splitlines())}


def _move_between(old: Files, new: Files) -> tuple[bytes, bytes]:
    """Return how most entries of `wav.scp` began before, and how they begin now. The rest of them is the same."""
    old_entries, new_entries = (_wav_entries(files.get("train/wav.scp", b"")) for files in (old, new))
    moves = Counter[tuple[bytes, bytes]]()
    for recording in old_entries.keys() & new_entries.keys():
        before, after = old_entries[recording], new_entries[recording]
        same_end = len(os.path.commonprefix([before[::-1], after[::-1]]))  # noqa: RUF071 - by character is meant
        moves[before[: len(before) - same_end], after[: len(after) - same_end]] += 1
    return moves.most_common(1)[0][0] if moves else (b"", b"")


def _moved(files: Files, old_start: bytes, new_start: bytes) -> Files:
    moved = dict(files)
    for name in (f"{split}/wav.scp" for split in SPLITS):
        if name in files:
            lines = files[name].splitlines(keepends=True)
            moved[name] = b"".join(line.replace(b" " + old_start, b" " + new_start, 1) for line in lines)
    return moved
