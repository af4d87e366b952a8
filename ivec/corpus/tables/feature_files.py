"""Finds the tables of measurements that belong to sessions, once a system asks for them.

A table is looked for among the unpacked files, then in the session's zips, and last in its tar. A tar can be listed
only by unpacking it, which is too slow for the start of every stage. So a table that is expected in a tar gets the
placeholder member `STEM_*`, and `unpack_tables` finds the real member when the session is read.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from ivec.audio.arrays import AudioArray
from ivec.corpus.daic.layout import Layout, single_file, stem_and_kind
from ivec.corpus.session import Session
from ivec.corpus.tables.columns import FACE_COLUMNS, HEAD_BYTES, OPENFACE, openface_kinds
from ivec.corpus.tables.matrices import MAX_BYTES
from ivec.errors import IvecError, listed
from ivec.io.files import StoredFile, file_stamp, is_truncated_zip, is_zip, members, tar_contents

_ANY_MEMBER = "_*"
_Candidates = dict[str, list[StoredFile]]
"""For each kind of table, these are the files that could be a session's."""


def attach_tables(sessions: Sequence[Session], kinds: Sequence[str], roots: Sequence[Path]) -> list[Session]:
    """Fill in each session's `tables`, for those of `kinds` that it has. `roots` are corpora, as users name them."""
    layout = Layout.scan(*(root.expanduser().resolve() for root in reversed(roots)))
    finder = _TableFinder(sessions, layout)
    tables = [finder.tables_of(session, kinds) for session in sessions]
    expected = [(kind, file) for by_kind in tables for kind, file in by_kind.items() if is_expected(file)]
    kinds_in_tars = _probe_tars(expected)
    attached = []
    for session, by_kind in zip(sessions, tables, strict=True):
        present = {kind: file for kind, file in by_kind.items() if kind in kinds_in_tars or not is_expected(file)}
        attached.append(replace(session, tables=present))
    return attached


def attach_beside(session: Session, kinds: Sequence[str], given: Path | AudioArray) -> Session:
    """Fill in the `tables` of one session that was opened from `given`, its audio file, folder or archive."""
    if isinstance(given, AudioArray):
        raise IvecError(f"The tables {listed(kinds)} lie beside a recording, so an array will not do. Give its path.")
    finder = _TableFinder([session], Layout.around(given, session.name))
    return replace(session, tables=finder.tables_of(session, kinds))


def is_expected(file: StoredFile) -> bool:
    """Tell whether this is the placeholder for a table that is expected in a tar."""
    return file.member.endswith(_ANY_MEMBER)


def unpack_tables(expected: StoredFile, kinds: Collection[str]) -> dict[str, tuple[StoredFile, bytes]]:
    """Read those of `kinds` that the tar holds, in one pass over it."""
    tables: dict[str, tuple[StoredFile, bytes]] = {}
    from_openface: dict[str, tuple[StoredFile, bytes]] = {}
    for kind, file, data in _tar_tables(expected, kinds):
        if kind == OPENFACE:
            for face_kind in openface_kinds(data):
                from_openface.setdefault(face_kind, (file, data))
        else:
            tables.setdefault(kind, (file, data))
        if len(tables) == len(kinds):
            break
    return from_openface | tables


class _TableFinder:
    """Finds sessions' tables. Each folder and zip is listed once, however many sessions it holds."""

    def __init__(self, sessions: Sequence[Session], layout: Layout) -> None:
        self._layout = layout
        self._index_folder, self._index_zip = cache(_index_folder), cache(_index_zip)
        self._speakers_in: dict[StoredFile, set[str]] = defaultdict(set)
        for session in sessions:
            self._speakers_in[session.audio.file].add(session.speaker)

    def tables_of(self, session: Session, kinds: Sequence[str]) -> dict[str, StoredFile]:
        archives = self._archives(session)
        zips = [path for path in archives if is_zip(path)]
        if len(zips) > 1:
            zips.sort(key=is_truncated_zip)
        places = [self._unpacked(session), *(self._index_zip(path).get(archives[path], {}) for path in zips)]
        tables = _choose(kinds, places)
        tars = [StoredFile(path, stem + _ANY_MEMBER) for path, stem in archives.items() if not is_zip(path)]
        if not tars:
            return tables
        return {kind: tables.get(kind, tars[0]) for kind in kinds}

    def _recording_stems(self, session: Session) -> list[str]:
        """A table may be named after the recording. If that has several speakers, the table could be anybody's."""
        recording = session.audio.file
        if not recording.path or len(self._speakers_in[recording]) > 1:
            return []
        without_ending, _ = stem_and_kind(recording.name)
        stem = Path(recording.name).stem
        return [without_ending, stem] if without_ending else [stem]

    def _unpacked(self, session: Session) -> _Candidates:
        """Gather the files that the layout lists for the session, and those that lie beside its recording."""
        candidates = {
            kind: [StoredFile(path) for path in paths]
            for kind, paths in self._layout.unpacked.get(session.name, {}).items()
        }
        if session.audio.path:
            beside = self._index_folder(os.path.dirname(session.audio.path))  # noqa: PTH120 - Path is slower
            for stem in [session.name, *self._recording_stems(session)]:
                for kind, files in beside.get(stem, {}).items():
                    known = candidates.setdefault(kind, [])
                    known += [file for file in files if file not in known]
        return candidates

    def _archives(self, session: Session) -> dict[str, str]:
        """Map the path of each of the session's archives to the stem of the session's files in it."""
        archives = {}
        if session.audio.member:
            stems = self._recording_stems(session)
            archives[session.audio.path] = stems[0] if stems else session.name
        for path in self._layout.archives.get(session.name, []):
            archives.setdefault(path, session.name)
        return archives


def _choose(kinds: Sequence[str], places: Sequence[_Candidates]) -> dict[str, StoredFile]:
    """Take each kind from the first place that has it. OpenFace's single file stands in for missing face tables."""

    def first_of(kind: str) -> StoredFile | None:
        for candidates in places:
            if candidates.get(kind):
                return single_file(candidates[kind])
        return None

    tables = {kind: file for kind in kinds if (file := first_of(kind))}
    missing = {kind for kind in kinds if kind in FACE_COLUMNS and kind not in tables}
    openface = first_of(OPENFACE) if missing else None
    if openface:
        with openface.open() as (stream, _):
            for kind in sorted(missing & openface_kinds(stream.read(HEAD_BYTES))):
                tables[kind] = openface
    return tables


def _index(files: Iterable[StoredFile]) -> dict[str, _Candidates]:
    """Group files by their stem, and then by their kind."""
    index: dict[str, _Candidates] = defaultdict(dict)
    for file in files:
        stem, kind = stem_and_kind(file.member or file.path)
        if kind:
            index[stem].setdefault(kind, []).append(file)
    return index


def _index_folder(folder: str) -> dict[str, _Candidates]:
    try:
        paths = sorted(entry.path for entry in os.scandir(folder or "."))
    except OSError:
        return {}
    return _index(StoredFile(path) for path in paths)


def _index_zip(path: str) -> dict[str, _Candidates]:
    return _index(StoredFile(path, member) for member in members(path))


def _tar_tables(expected: StoredFile, kinds: Collection[str]) -> Iterator[tuple[str, StoredFile, bytes]]:
    """Yield the kind, the member and the contents of each of the session's tables that could serve `kinds`."""
    stem = expected.member.removesuffix(_ANY_MEMBER)
    wanted = {(stem, kind) for kind in kinds}
    if any(kind in FACE_COLUMNS for kind in kinds):
        wanted.add((stem, OPENFACE))
    for file, data in tar_contents(expected.path, lambda name: stem_and_kind(name) in wanted, MAX_BYTES):
        _, kind = stem_and_kind(file.member)
        yield kind, file, data


def _probe_tars(expected: Sequence[tuple[str, StoredFile]]) -> set[str]:
    """Find the kinds that a corpus's tars hold. If the smallest tar lacks one, the median and the largest are tried."""
    if not expected:
        return set()
    kinds = frozenset(kind for kind, _ in expected)
    tars = sorted({file for _, file in expected}, key=lambda file: (_file_size(file.path), file))
    present: set[str] = set()
    for position in sorted({0, len(tars) // 2, len(tars) - 1}):
        present |= _kinds_in_tar(tars[position], kinds, file_stamp(tars[position].path))
        if present == kinds:
            break
    return present


def _file_size(path: str) -> float:
    try:
        return Path(path).stat().st_size
    except OSError:
        return float("inf")


@lru_cache(maxsize=64)
def _kinds_in_tar(tar: StoredFile, kinds: frozenset[str], _stamp: str) -> frozenset[str]:
    """The stamp is an argument so that the answer is not reused once the tar has changed."""
    present = frozenset[str]()
    with suppress(IvecError):  # Damage is reported when the session is read, unless it has been left out.
        for kind, _, data in _tar_tables(tar, kinds):
            present |= kinds & (openface_kinds(data) if kind == OPENFACE else {kind})
            if present == kinds:
                break
    return present
