"""Finding the files of DAIC-WOZ and E-DAIC: archives, folders, loose files, or a mix."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ivec.errors import IvecError
from ivec.io.files import MAX_MEMBER_BYTES, StoredFile, is_truncated_zip, is_zip, members

SYNTHETIC_MARKER = "SYNTHETIC.txt"

_DEPTH = 3
_ARCHIVE = re.compile(r"(\d+)_P\.(zip|tar\.gz|tgz|tar)", re.IGNORECASE)
_SPLIT_FILE = re.compile(r"(?:full_)?(train|dev|test)_split(?:_Depression_AVEC2017)?\.csv", re.IGNORECASE)
_KINDS = {
    "audio": r"AUDIO\.(wav|flac|ogg|opus|mp3|aiff?|sph)",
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
_ENDINGS = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
_SESSION_FILE = re.compile(rf"(.+?)_(?:{_ENDINGS})", re.IGNORECASE)
_DAIC_WOZ_KINDS = [kind for kind in _KINDS if kind not in ("openface", "egemaps", "mfcc")]
NEEDED = ("audio", "transcript")


def table_name(kind: str, session: str = "NNN") -> str:
    """As DAIC-WOZ spells it, for messages."""
    return f"{session}_" + re.sub(r"\((\w+)\|\w+\)", r"\1", _KINDS[kind]).replace("\\", "")


def stem_and_kind(path: str) -> tuple[str, str]:
    """Of a file or member whose name ends as in the corpora. Both are empty for any other."""
    parts = _SESSION_FILE.fullmatch(path.replace("\\", "/").rpartition("/")[2])
    return (parts[1], str(parts.lastgroup)) if parts else ("", "")


def classify(file_name: str) -> tuple[str, str] | None:
    """The session and the kind of a file that is named as in the corpora."""
    stem, kind = stem_and_kind(file_name)
    return (stem, kind) if stem.isdecimal() else None


@dataclass
class SessionFiles:
    files: dict[str, StoredFile] = field(default_factory=dict)
    """By kind."""
    damage: str = ""
    """What a truncated archive lost."""
    side_files: int = 0


@dataclass
class Layout:
    """What lies in a folder and its subfolders. No archive is opened until its session is asked for."""

    split_files: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    archives: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    loose: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    side_files: int = 0

    @classmethod
    def scan(cls, root: Path, depth: int = _DEPTH) -> "Layout":
        layout = cls()
        for entry in _walk(root, depth):
            layout.add(entry.path, entry.name)
        return layout

    def add(self, path: str, name: str) -> None:
        if split := _SPLIT_FILE.fullmatch(name):
            self.split_files[split[1].lower()].append(path)
        elif archive := _ARCHIVE.fullmatch(name):
            self.archives[archive[1]].append(path)
        elif found := classify(name):
            self.loose[found[0]][found[1]].append(path)
        elif name.startswith("._") and classify(name[2:]):
            self.side_files += 1

    @property
    def sessions(self) -> set[str]:
        return {*self.archives, *self.loose}

    def used_paths(self) -> Iterator[str]:
        for paths in (*self.split_files.values(), *self.archives.values()):
            yield from paths
        for kinds in self.loose.values():
            for kind in NEEDED:
                yield from kinds.get(kind, [])

    def files_of(self, session: str) -> SessionFiles:
        """An unpacked file wins over the archive's, as it may be the user's correction."""
        found = SessionFiles()
        for kind, paths in self.loose.get(session, {}).items():
            found.files[kind] = only([*map(StoredFile, paths if kind in NEEDED else paths[:1])])
        for archive in sorted(self.archives.get(session, []), key=is_truncated_zip):
            if not found.files.keys() >= set(NEEDED):
                add_members(found, archive, session)
        return found


def add_members(found: SessionFiles, archive: str, session: str) -> None:
    whole = set()
    for member in members(archive):
        name = member.replace("\\", "/").rpartition("/")[2]
        found.side_files += name.startswith("._")
        if (known := classify(name)) and known[0] == session:
            whole.add(known[1])
            found.files.setdefault(known[1], StoredFile(archive, member))
        if not is_zip(archive) and found.files.keys() >= set(NEEDED):
            break  # listing the rest would unpack gigabytes of features
    if is_truncated_zip(archive):
        lost = ", ".join(kind for kind in _DAIC_WOZ_KINDS if kind not in whole)
        found.damage = f"{archive} is truncated, and has lost its {lost or 'directory'}."


def only(files: Sequence[StoredFile]) -> StoredFile:
    """The first of several candidates, which must be copies of it."""
    first = files[0]
    for other in files[1:]:
        if not _same(first, other):
            raise IvecError(f"{first} and {other} differ, and either could be meant. Move one out of the corpus.")
    return first


def _same(first: StoredFile, second: StoredFile) -> bool:
    if first.member or second.member:
        return first.read(MAX_MEMBER_BYTES) == second.read(MAX_MEMBER_BYTES)
    with first.open(), second.open():  # which explains a file that cannot be read
        return filecmp.cmp(first.path, second.path)


def _walk(folder: Path, depth: int, inside: bool = False) -> Iterator[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return  # a session in an unreadable folder is then reported as missing
    if inside and any(entry.name in ("config.toml", SYNTHETIC_MARKER) for entry in entries):
        return  # an experiment, or a demo corpus, that was put inside this corpus
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif depth and not entry.name.startswith((".", "__MACOSX")):
            yield from _walk(Path(entry.path), depth - 1, inside=True)
