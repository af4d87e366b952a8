"""Finds the transcript that lies beside a recording."""

import os
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from ivec.corpus.tables.columns import HEAD_BYTES, openface_kinds
from ivec.errors import IvecError
from ivec.io.files import StoredFile

_ENDINGS = ("_transcript.csv", "_transcript.tsv", ".rttm", ".textgrid")
_CLOCK_SECONDS = 3  # A file system may give the same time to two changes that are this close.


def transcripts_beside(audio: Path) -> tuple[StoredFile, ...]:
    """Return the recording's transcript, several files if there is one per speaker, or none."""
    stems = {audio.stem.lower(), audio.stem.lower().removesuffix("_audio")}
    changed = audio.parent.stat().st_mtime
    listing = _list_folder(audio.parent, changed if time.time() - changed > _CLOCK_SECONDS else time.time_ns())
    paths = sorted(path for stem in stems for ending in _ENDINGS for path in listing.get(stem + ending, ()))
    if not paths:
        tables = [file for suffix in (".csv", ".tsv") if (file := audio.with_suffix(suffix)).is_file()]
        paths = [str(file) for file in tables if not _is_openface(file)]
    if len(paths) > 1:
        raise IvecError(f"{' and '.join(paths)} could each be the transcript. Choose one with --transcript.")
    return tuple(StoredFile(path) for path in paths)


@lru_cache(maxsize=16)
def _list_folder(folder: Path, _version: float) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for entry in os.scandir(folder):
        if entry.name.lower().endswith(_ENDINGS):
            paths[entry.name.lower()].append(entry.path)
    return paths


def _is_openface(path: Path) -> bool:
    with StoredFile(str(path)).open() as (stream, _):
        return bool(openface_kinds(stream.read(HEAD_BYTES)))
