"""Finds DAIC-WOZ's and E-DAIC's files by their names, whether they lie in archives, in folders or loose.

`Layout.scan` lists a corpus and `Layout.around` the surroundings of one session. `Layout.files_of` then picks a
session's files. This module reads no audio and no table.
"""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ivec.audio.source import AUDIO_SUFFIXES
from ivec.errors import IvecError
from ivec.io.files import MAX_MEMBER_BYTES, StoredFile, is_truncated_zip, is_zip, members

SYNTHETIC_MARKER = "SYNTHETIC.txt"
REQUIRED_KINDS = ("audio", "transcript")

_CORPUS_DEPTH = 3
_ARCHIVE = re.compile(r"(\d+)_P\.(zip|tar\.gz|tgz|tar)", re.IGNORECASE)
_SPLIT_FILE = re.compile(r"(?:full_)?(train|dev|test)_split(?:_Depression_AVEC2017)?\.csv", re.IGNORECASE)
_DAIC_WOZ_ENDINGS = {
    "audio": "AUDIO.wav",
    "transcript": "TRANSCRIPT.csv",
    "covarep": "COVAREP.csv",
    "formant": "FORMANT.csv",
    "landmarks": "CLNF_features.txt",
    "landmarks3d": "CLNF_features3D.txt",
    "pose": "CLNF_pose.txt",
    "gaze": "CLNF_gaze.txt",
    "action_units": "CLNF_AUs.txt",
}
_ENDING_PATTERNS = {
    "audio": f"AUDIO({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})",
    "transcript": r"TRANSCRIPT\.csv",
    "covarep": r"COVAREP\.csv",
    "formant": r"FORMANT\.csv",
    "landmarks": r"CL(NF|M)_features\.txt",
    "landmarks3d": r"CL(NF|M)_features3D\.txt",
    "pose": r"CL(NF|M)_pose\.txt",
    "gaze": r"CL(NF|M)_gaze\.txt",
    "action_units": r"CL(NF|M)_AUs\.(txt|csv)",
    "openface": r"OpenFace.*\.csv",
    "egemaps": r"OpenSMILE.*_egemaps\.csv",
    "mfcc": r"OpenSMILE.*_mfcc\.csv",
}
_ANY_ENDING = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _ENDING_PATTERNS.items())
_SESSION_FILE = re.compile(rf"(.+?)_(?:{_ANY_ENDING})", re.IGNORECASE)
_LOSSLESS_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".sph")
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".wmv", ".asf", ".avi", ".ogv")


def table_name(kind: str, session: str = "NNN") -> str:
    """Return the name that DAIC-WOZ gives to a session's file of that kind."""
    return f"{session}_{_DAIC_WOZ_ENDINGS[kind]}"


def stem_and_kind(path: str) -> tuple[str, str]:
    """Split 301_COVAREP.csv into 301 and covarep. Both are empty for a name that does not end as in the corpora."""
    parts = _SESSION_FILE.fullmatch(_file_name(path))
    return (parts[1], str(parts.lastgroup)) if parts else ("", "")


def session_and_kind(path: str) -> tuple[str, str]:
    """Like `stem_and_kind`, but the stem must be a session's number."""
    stem, kind = stem_and_kind(path)
    return (stem, kind) if stem.isdecimal() else ("", "")


def is_video(path: str) -> bool:
    return path.lower().endswith(_VIDEO_SUFFIXES)


def best_formats(paths: Sequence[str]) -> list[str]:
    """Choose among the formats of one recording, since people keep the original beside its conversion."""
    best = min(map(_format_rank, paths))
    return [path for path in paths if _format_rank(path) == best]


def single_file(copies: Sequence[StoredFile]) -> StoredFile:
    """Return the first of several candidates, and refuse them if their contents differ."""
    first, *others = copies
    for other in others:
        if not _have_same_contents(first, other):
            raise IvecError(f"{first} and {other} differ, and either could be meant. Move or rename the wrong one.")
    return first


@dataclass
class SessionFiles:
    """Holds the one file of each kind, such as audio or transcript, that has been chosen for a session."""

    name: str
    by_kind: dict[str, StoredFile] = field(default_factory=dict)
    damage: str = ""
    """If the session's archive is truncated, this sentence says what it has lost."""
    side_files: int = 0
    """This counts macOS's `._` files in the session's archive."""

    @property
    def is_complete(self) -> bool:
        return all(kind in self.by_kind for kind in REQUIRED_KINDS)

    def add_archive(self, archive: str) -> None:
        """Take from the archive each kind of file that is still missing."""
        kinds_in_archive = set()
        # A zip has a directory, so its best format can come first. A tar is listed only as far as needed.
        listing = sorted(members(archive), key=_format_rank) if is_zip(archive) else members(archive)
        for member in listing:
            if _file_name(member).startswith("._"):
                self.side_files += 1
            session, kind = session_and_kind(member)
            if session == self.name:
                kinds_in_archive.add(kind)
                self.by_kind.setdefault(kind, StoredFile(archive, member))
            if self.is_complete and not is_zip(archive):
                break  # Listing the rest of a tar would unpack gigabytes of features.
        if is_truncated_zip(archive):
            lost = ", ".join(kind for kind in _DAIC_WOZ_ENDINGS if kind not in kinds_in_archive)
            self.damage = f"{archive} is truncated, and has lost its {lost or 'directory'}."

    def require(self, kinds: Iterable[str], searched: Path) -> None:
        """Refuse the session if it lacks any of these kinds of file."""
        missing = " and ".join(table_name(kind, self.name) for kind in kinds if kind not in self.by_kind)
        if missing and self.damage:
            raise IvecError(f"{self.damage} Download it again, or put {missing} from a whole copy beside it.")
        if missing:
            raise IvecError(
                f"There is no {missing} in {searched}, unpacked or archived. Download the session's archive."
            )


@dataclass
class Layout:
    """Lists the files whose names are as in the corpora. No archive is opened until its session is asked for."""

    split_files: dict[str, list[str]] = field(default_factory=dict)
    """The keys are splits."""
    archives: dict[str, list[str]] = field(default_factory=dict)
    """The keys are sessions."""
    unpacked: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    """The keys are sessions, and then kinds of file."""
    side_files: int = 0
    """This counts macOS's `._` files among the unpacked ones."""

    @classmethod
    def scan(cls, *folders: Path, depth: int = _CORPUS_DEPTH) -> Layout:
        """List the folders, and their subfolders to that depth."""
        layout = cls()
        for folder in folders:
            layout._add_folder(folder, depth)
        return layout

    @classmethod
    def around(cls, given: Path, session: str) -> Layout:
        """List the places where a session's files may lie, given its recording, its folder or its archive."""
        home = given if given.is_dir() else given.parent
        layout = cls()
        if home.name == f"{session}_P":
            layout._add_folder(home, _CORPUS_DEPTH)
            layout._add_folder(home.parent, depth=0)
        else:
            layout._add_folder(home, depth=2 if given.is_dir() else 0)
            layout._add_folder(home / f"{session}_P", _CORPUS_DEPTH)
            layout._add_folder(home / "features", depth=0)
        return layout

    def _add_folder(self, folder: Path, depth: int) -> None:
        for entry in _walk(folder, depth):
            if split_file := _SPLIT_FILE.fullmatch(entry.name):
                paths = self.split_files.setdefault(split_file[1].lower(), [])
            elif archive := _ARCHIVE.fullmatch(entry.name):
                paths = self.archives.setdefault(archive[1], [])
            else:
                session, kind = session_and_kind(entry.name.removeprefix("._"))
                if not session:
                    continue
                if entry.name.startswith("._"):
                    self.side_files += 1
                    continue
                paths = self.unpacked[session].setdefault(kind, [])
            if entry.path not in paths:
                paths.append(entry.path)

    @property
    def sessions(self) -> set[str]:
        return {*self.archives, *self.unpacked}

    def used_paths(self) -> Iterator[str]:
        """Yield every file that reading the corpus may open."""
        for paths in (*self.split_files.values(), *self.archives.values()):
            yield from paths
        for by_kind in self.unpacked.values():
            for kind in REQUIRED_KINDS:
                yield from by_kind.get(kind, [])

    def unpacked_file(self, session: str, kind: str) -> StoredFile | None:
        paths = self.unpacked.get(session, {}).get(kind)
        return single_file([StoredFile(path) for path in best_formats(paths)]) if paths else None

    def files_of(self, session: str) -> SessionFiles:
        """Choose a session's files. An unpacked file wins over the archive's, as it may be the user's correction."""
        files = SessionFiles(session)
        for kind, paths in self.unpacked.get(session, {}).items():
            # Copies of a table are large, so they are compared only when a system asks for that table.
            candidates = best_formats(paths) if kind in REQUIRED_KINDS else paths[:1]
            files.by_kind[kind] = single_file([StoredFile(path) for path in candidates])
        for archive in sorted(self.archives.get(session, []), key=is_truncated_zip):
            if not files.is_complete:
                files.add_archive(archive)
        return files


def _file_name(path: str) -> str:
    """The members of an archive that was made on Windows may have backslashes."""
    return path.replace("\\", "/").rpartition("/")[2]


def _format_rank(path: str) -> int:
    """Lossless audio comes first, and video last."""
    if path.lower().endswith(_LOSSLESS_SUFFIXES):
        return 0
    return 2 if is_video(path) else 1


def _have_same_contents(first: StoredFile, second: StoredFile) -> bool:
    if first.member or second.member:
        return first.read(MAX_MEMBER_BYTES) == second.read(MAX_MEMBER_BYTES)
    with first.open(), second.open():  # Opening them gives a clear error for a file that cannot be read.
        return filecmp.cmp(first.path, second.path)


def _walk(folder: Path, depth: int, is_subfolder: bool = False) -> Iterator[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return  # A session in an unreadable folder is then reported as missing.
    if is_subfolder and any(entry.name in ("config.toml", SYNTHETIC_MARKER) for entry in entries):
        return  # This is an experiment, or a demo corpus, that was put inside the corpus.
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif depth and not entry.name.startswith((".", "__MACOSX")):
            yield from _walk(Path(entry.path), depth - 1, is_subfolder=True)
