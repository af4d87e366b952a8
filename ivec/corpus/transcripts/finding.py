"""Finds the transcript that lies beside a recording."""

import os
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ivec.corpus.tables.columns import HEAD_BYTES, openface_kinds
from ivec.corpus.transcripts.reading import read_transcript
from ivec.corpus.transcripts.speakers import is_anonymous, is_role, names_somebody
from ivec.corpus.transcripts.turns import NotATranscriptError
from ivec.errors import IvecError
from ivec.io.files import StoredFile

# What follows the recording's name, in order of preference. Files of one rank are equally likely to be meant.
_ENDINGS = [
    re.compile(pattern)
    for pattern in (
        r"_transcript\.[ct]sv|\.rttm|\.textgrid",
        r"\.csv",
        r"\.tsv",
        r"\.eaf",
        r"([-_. ]transcript)?\.(xlsx|xls|ods)",
        r"[-_. ]transcript\.(vtt|srt|json|txt|[ct]sv|textgrid|eaf|rttm)",
        r"\.json",
        r"\.vtt",
        r"\.srt",
        r"(\.cc|\.[a-z]{2}|[-.][a-z]{2}-[a-z]{2})\.(vtt|srt)",
        r"\.txt",
    )
]
_SPEAKER_ENDING = re.compile(r"[-_. ]+(?P<speaker>.+)\.(?P<suffix>textgrid|eaf|rttm|vtt|srt|json|[ct]sv)")
_ANNOTATION_SUFFIXES = (".textgrid", ".eaf", ".rttm")
_GENERAL_SUFFIXES = (".json", ".txt", ".xlsx", ".xls", ".ods")
_TEXT_SUFFIXES = (*_ANNOTATION_SUFFIXES, *_GENERAL_SUFFIXES, ".vtt", ".srt", ".csv", ".tsv")
# DAIC-WOZ adds _AUDIO to a recording's name, Zoom adds the view and size of a video, and Teams adds the date.
_RECORDING_ENDING = re.compile(
    r"(_audio|(_gallery|_[ag]vo|_as)?_\d{3,4}x\d{3,4}|-\d{8}_\d{6}(utc)?-meeting recording)$"
)
_CLOCK_SECONDS = 3  # A file system may give the same time to two changes that are this close.


class _Listing(NamedTuple):
    transcripts: list[tuple[str, str]]
    """Each file that may be a transcript has its name in lower case and its path here, in sorted order."""
    other_stems: set[str]
    """These are the names of the other files, such as recordings, in lower case and without their suffixes."""


def transcripts_beside(audio: Path) -> tuple[StoredFile, ...]:
    """Return the recording's transcript, several files if there is one per speaker, or none.

    Whisper leaves one transcript in several formats, of which only some keep the speakers. So a file that names no
    speakers gives way to a later one that does.
    """
    listing = _listing(audio.parent)
    endings = dict(_endings(audio, listing))
    ranks = []
    for pattern in _ENDINGS:
        paths = [path for path, ending in endings.items() if pattern.fullmatch(ending) and not _is_openface(path)]
        if paths:
            ranks.append(paths)
    speaker_files = _speaker_files(endings, listing)
    # A lone candidate need not be opened here, unless its suffix is one that other documents have too.
    if len(ranks) == 1 and not speaker_files and not ranks[0][0].lower().endswith(_GENERAL_SUFFIXES):
        return _only(ranks[0])

    without_speakers: list[str] = []
    unreadable: list[str] = []
    for paths in ranks:
        verdicts = {path: _names_speakers(path, audio) for path in paths}
        if with_speakers := [path for path in paths if verdicts[path]]:
            return _only(with_speakers)
        without_speakers = without_speakers or [path for path in paths if verdicts[path] is False]
        unreadable = unreadable or [path for path in paths if not path.lower().endswith(_GENERAL_SUFFIXES)]
    if speaker_files:
        return tuple(StoredFile(path) for path in speaker_files)
    return _only(without_speakers or unreadable)


def _only(paths: list[str]) -> tuple[StoredFile, ...]:
    if len(paths) > 1:
        raise IvecError(f"{' and '.join(paths)} could each be the transcript. Choose one with --transcript.")
    return tuple(StoredFile(path) for path in paths)


def _endings(audio: Path, listing: _Listing) -> Iterator[tuple[str, str]]:
    """Yield the path of each file whose name begins with the recording's, and the rest of its name."""
    stem = audio.stem.lower()
    for prefix in (_RECORDING_ENDING.sub("", stem), stem, audio.name.lower()):
        index = bisect_left(listing.transcripts, (prefix, ""))
        while index < len(listing.transcripts) and listing.transcripts[index][0].startswith(prefix):
            name, path = listing.transcripts[index]
            yield path, name.removeprefix(prefix)
            index += 1


def _speaker_files(endings: dict[str, str], listing: _Listing) -> list[str]:
    """Return files such as `s01_anna.TextGrid` and `s01_ben.TextGrid`, unless they have recordings of their own."""
    by_suffix = defaultdict(list)
    for path, ending in endings.items():
        match = _SPEAKER_ENDING.fullmatch(ending)
        if match is None or Path(path).stem.lower() in listing.other_stems:
            continue
        if any(pattern.fullmatch(ending) for pattern in _ENDINGS):
            continue
        speaker = match["speaker"]
        if ending.endswith(_ANNOTATION_SUFFIXES) or is_role(speaker) or (is_anonymous(speaker) and len(speaker) > 2):
            by_suffix[match["suffix"]].append(path)
    return next((paths for paths in by_suffix.values() if len(paths) > 1), [])


def _names_speakers(path: str, audio: Path) -> bool | None:
    """Tell whether a transcript names its speakers. The answer is None for a file that is no transcript."""
    try:
        return names_somebody(read_transcript(StoredFile(path), [audio.stem, str(audio)]))
    except NotATranscriptError:
        return None
    except IvecError:
        return True  # A damaged transcript is reported when it is read, and no other file silently replaces it.


def _is_openface(path: str) -> bool:
    """OpenFace names its table after the video."""
    if not path.lower().endswith((".csv", ".tsv")) or Path(path).stem.lower().endswith("_transcript"):
        return False
    with StoredFile(path).open() as (stream, _):
        return bool(openface_kinds(stream.read(HEAD_BYTES)))


def _listing(folder: Path) -> _Listing:
    """Thousands of recordings may share a folder, so a folder that is not changing is listed once."""
    changed = folder.stat().st_mtime
    return _list_folder(folder, changed if time.time() - changed > _CLOCK_SECONDS else time.time_ns())


@lru_cache(maxsize=16)
def _list_folder(folder: Path, _version: float) -> _Listing:
    transcripts, other_stems = [], set()
    for entry in os.scandir(folder):
        name = entry.name.lower()
        if not name.endswith(_TEXT_SUFFIXES):
            other_stems.add(name.rpartition(".")[0])
        elif not entry.is_dir():
            transcripts.append((name, entry.path))
    return _Listing(sorted(transcripts), other_stems)
