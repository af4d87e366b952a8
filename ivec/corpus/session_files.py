"""One session from its own files, read exactly as in its corpus."""

import os
import re
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic import errata
from ivec.corpus.daic.corpus import is_official, read_split_file, require_files
from ivec.corpus.daic.layout import Layout, SessionFiles, add_members, classify
from ivec.corpus.labels import whole_number
from ivec.corpus.loading import Entry, load
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.tables.columns import HEAD_BYTES, openface_kinds
from ivec.errors import IvecError, listed
from ivec.io.files import StoredFile, is_archive, members

_AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".sph", ".m4a"}
_TRANSCRIPT_ENDINGS = ("_transcript.csv", "_transcript.tsv", ".rttm", ".textgrid")
_CLOCK_SECONDS = 3  # a file system may give two changes within this the same time


def open_session(
    path: Path,
    *,
    transcript: Path | None,
    all_speech: bool,
    audio: AudioSettings,
    corpus: CorpusSettings | None = None,
    notes: list[str] | None = None,
) -> Session:
    """`path` is an audio file, a session's folder or its archive. Each mend is added to `notes`."""
    path = path.absolute()
    if not path.exists():
        raise IvecError(f"{path} does not exist. Correct the path.")
    name, found = _session_files(path)
    require_files(
        found, name, path, ["audio"] if transcript or all_speech or not found.damage else ["audio", "transcript"]
    )
    recording = found.files["audio"]
    if transcript:
        turns: StoredFile | None = StoredFile(str(transcript.absolute()))
    else:
        turns = None if all_speech else found.files.get("transcript") or _transcript_beside(Path(recording.path))
    official = name in errata.ERRATA and classify(recording.name) is not None and _in_daic_woz(name, path)
    entry = Entry(name=name, speaker=name, audio=AudioSource(*recording), transcript=turns, official=official)
    session, _, mends = load(entry, corpus or CorpusSettings(), audio)
    if notes is not None:
        notes += [*mends.notes, *(f"{sentence.format(count)}: {name}." for sentence, count in mends.counts.items())]
    return session


def _session_files(path: Path) -> tuple[str, SessionFiles]:
    if path.is_dir():
        layout = Layout.scan(path, depth=1)
        if layout.sessions:
            name = _only_one(path, layout.sessions)
            return name, layout.files_of(name)
        sounds = {file.name for file in path.glob("[!.]*") if file.suffix.lower() in _AUDIO_SUFFIXES}
        return _session_files(path / _only_one(path, sounds))
    if is_archive(path.name):
        beside = Layout.scan(path.parent, depth=0)
        numbered = re.match(r"(\d+)_P\b", path.name)
        names = {numbered[1]} if numbered else {k[0] for m in members(str(path)) if (k := classify(Path(m).name))}
        if not names:
            raise IvecError(f"{path} holds no recording with a name like 301_AUDIO.wav. Unpack it, and give that.")
        name, found = _only_one(path, names), SessionFiles()
        if (
            corrected := beside.loose[name]["transcript"]
            or Layout.scan(path.parent / f"{name}_P").loose[name]["transcript"]
        ):
            found.files["transcript"] = StoredFile(corrected[0])
        add_members(found, str(path), name)
        return name, found
    found = SessionFiles({"audio": StoredFile(str(path))})
    if not (known := classify(path.name)) or known[1] != "audio":
        return path.stem, found
    if transcripts := Layout.scan(path.parent, depth=0).loose[known[0]]["transcript"]:
        found.files["transcript"] = StoredFile(transcripts[0])
    return known[0], found


def _only_one(path: Path, names: set[str]) -> str:
    if not names:
        raise IvecError(f"{path} holds no recording. Give an audio file, or one session's folder or archive.")
    if len(names) > 1:
        raise IvecError(f"{path} holds {len(names)} recordings ({listed(names, 3)}). Give each as an input of its own.")
    return names.pop()


def _transcripts_in(folder: Path) -> dict[str, list[str]]:
    """By name in lower case. Thousands of inputs may share a folder, so one that is not changing is listed once."""
    changed = folder.stat().st_mtime
    return _list_transcripts(folder, changed if time.time() - changed > _CLOCK_SECONDS else time.time_ns())


@lru_cache(maxsize=16)
def _list_transcripts(folder: Path, _version: float) -> dict[str, list[str]]:
    found = defaultdict(list)
    for entry in os.scandir(folder):
        if entry.name.lower().endswith(_TRANSCRIPT_ENDINGS):
            found[entry.name.lower()].append(entry.path)
    return found


def _transcript_beside(audio: Path) -> StoredFile | None:
    stem = audio.stem.lower().removesuffix("_audio")
    wanted = {start + ending for start in (stem, audio.stem.lower()) for ending in _TRANSCRIPT_ENDINGS}
    listing = _transcripts_in(audio.parent)
    found = sorted(path for name in wanted for path in listing.get(name, ()))
    if not found:  # a table of the same name may be something else, so it comes last
        tables = [file for suffix in (".csv", ".tsv") if (file := audio.with_suffix(suffix)).is_file()]
        found = [str(file) for file in tables if not _is_openface(file)]
    if len(found) > 1:
        raise IvecError(f"{' and '.join(found)} could each be the transcript. Choose one with --transcript.")
    return StoredFile(found[0]) if found else None


def _is_openface(path: Path) -> bool:
    """OpenFace names its table after the video."""
    with StoredFile(str(path)).open() as (stream, _):
        return bool(openface_kinds(stream.read(HEAD_BYTES)))


def _in_daic_woz(name: str, path: Path) -> bool:
    """The split files around a session decide, as they do for its corpus. Without them its file names must."""
    for folder in path.parents[:3]:
        paths = [found for paths in Layout.scan(folder, depth=1).split_files.values() for found in paths]
        try:
            tables = [read_split_file(found) for found in paths]
        except IvecError:
            continue  # another project's file of the same name
        if any(whole_number(row.get("session")) == name for table in tables for row in table.rows):
            return is_official(tables)
    return True
