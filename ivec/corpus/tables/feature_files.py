"""Finding the tables of measurements that belong to sessions, once a system asks for them.

This runs at the start of every stage. A tar can be listed only by unpacking it, so a table that is expected in one
gets the member `STEM_*`, and `unpack_tables` finds it when it is read.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from ivec.corpus.daic.layout import Layout, only, stem_and_kind
from ivec.corpus.session import Session
from ivec.corpus.tables.columns import FACE_COLUMNS, HEAD_BYTES, OPENFACE, openface_kinds
from ivec.corpus.tables.matrices import MAX_BYTES
from ivec.errors import IvecError
from ivec.io.files import StoredFile, file_stamp, is_truncated_zip, is_zip, members, tar_contents

_ANY_MEMBER = "_*"
_Candidates = dict[str, list[StoredFile]]
"""By kind."""


def attach_tables(sessions: Sequence[Session], kinds: Sequence[str], roots: Sequence[Path]) -> list[Session]:
    """The sessions with `tables` filled for those of `kinds` that each has. `roots` are corpora, as users name them."""
    found = _attach(sessions, kinds, [Layout.scan(root.expanduser().resolve()) for root in reversed(roots)])
    in_tars = _probe([(file, kind) for one in found for kind, file in one.tables.items() if is_expected(file)])
    return [
        replace(
            one, tables={kind: file for kind, file in one.tables.items() if kind in in_tars or not is_expected(file)}
        )
        for one in found
    ]


def attach_beside(session: Session, kinds: Sequence[str], given: Path) -> Session:
    """The same for one session that was opened from `given`: its audio file, folder or archive."""
    home, own = given if given.is_dir() else given.parent, f"{session.name}_P"
    if home.name == own:
        layouts = [Layout.scan(home), Layout.scan(home.parent, depth=0)]
    else:
        layouts = [Layout.scan(home, depth=2 * given.is_dir()), Layout.scan(home / own)]
        layouts.append(Layout.scan(home / "features", depth=0))
    return _attach([session], kinds, layouts)[0]


def is_expected(file: StoredFile) -> bool:
    return file.member.endswith(_ANY_MEMBER)


def unpack_tables(expected: StoredFile, kinds: Collection[str]) -> dict[str, tuple[StoredFile, bytes]]:
    """Those of `kinds` that the tar holds, from one pass over it."""
    found: dict[str, tuple[StoredFile, bytes]] = {}
    stand_ins: dict[str, tuple[StoredFile, bytes]] = {}
    for kind, file, data in _tar_tables(expected, kinds):
        if kind == OPENFACE:
            stand_ins = dict.fromkeys(openface_kinds(data), (file, data)) | stand_ins
        else:
            found.setdefault(kind, (file, data))
        if len(found) == len(kinds):
            break
    return stand_ins | found


def _tar_tables(expected: StoredFile, kinds: Collection[str]) -> Iterator[tuple[str, StoredFile, bytes]]:
    stem = expected.member.removesuffix(_ANY_MEMBER)
    wanted = {(stem, kind) for kind in [*kinds, *[OPENFACE] * any(kind in FACE_COLUMNS for kind in kinds)]}
    for file, data in tar_contents(expected.path, lambda name: stem_and_kind(name) in wanted, MAX_BYTES):
        yield stem_and_kind(file.member)[1], file, data


def _probe(expected: Sequence[tuple[StoredFile, str]]) -> set[str]:
    """The kinds that a corpus's tars hold. The smallest speaks for all, unless it lacks one."""
    kinds, present = frozenset(kind for _, kind in expected), set[str]()
    tars = sorted({file for file, _ in expected}, key=lambda file: (_size(file.path), file))
    for file in dict.fromkeys([*tars[:1], *tars[len(tars) // 2 :][:1], *tars[-1:]]):
        if present < kinds:
            present |= _kinds_in(file, kinds, file_stamp(file.path))
    return present


def _size(path: str) -> float:
    with suppress(OSError):
        return Path(path).stat().st_size
    return float("inf")


@lru_cache(maxsize=64)
def _kinds_in(tar: StoredFile, kinds: frozenset[str], _stamp: str) -> frozenset[str]:
    present = frozenset[str]()
    with suppress(IvecError):  # damage is reported when the session is read, if it has not been left out
        for kind, _, data in _tar_tables(tar, kinds):
            present |= kinds & (openface_kinds(data) if kind == OPENFACE else {kind})
            if present == kinds:
                break
    return present


def _attach(sessions: Sequence[Session], kinds: Sequence[str], layouts: Sequence[Layout]) -> list[Session]:
    speakers = defaultdict(set)
    for session in sessions:
        speakers[session.audio.file].add(session.speaker)
    folder_index, zip_index = cache(_folder_index), cache(_zip_index)

    def tables_of(session: Session) -> dict[str, StoredFile]:
        name, audio = session.name, session.audio
        stem = stem_and_kind(audio.file.name)[0] or Path(audio.file.name).stem
        # A table named after a recording of several speakers could be anybody's.
        own = [stem, Path(audio.file.name).stem] if audio.path and len(speakers[audio.file]) == 1 else []
        stems = list(dict.fromkeys([name, *own]))
        loose = [
            {kind: [*map(StoredFile, paths)] for kind, paths in one.loose.get(name, {}).items()} for one in layouts
        ]
        if audio.path:
            loose += [folder_index(os.path.dirname(audio.path)).get(one, {}) for one in stems]  # noqa: PTH120
        archives = {audio.path: stem if own else name} if audio.member else {}
        archives |= {path: name for one in layouts for path in one.archives.get(name, []) if path not in archives}
        zips = sorted(filter(is_zip, archives), key=is_truncated_zip) if len(archives) > 1 else filter(is_zip, archives)
        tables = _choose(kinds, [_merged(loose), *(zip_index(path).get(archives[path], {}) for path in zips)])
        tars = (StoredFile(path, stem + _ANY_MEMBER) for path, stem in archives.items() if not is_zip(path))
        return (dict.fromkeys(kinds, tar) if (tar := next(tars, None)) else {}) | tables

    return [replace(session, tables=tables_of(session)) for session in sessions]


def _index(files: Iterator[StoredFile]) -> dict[str, _Candidates]:
    index: dict[str, _Candidates] = defaultdict(lambda: defaultdict(list))
    for file in files:
        stem, kind = stem_and_kind(file.member or file.path)
        if kind:
            index[stem][kind].append(file)
    return index


def _folder_index(folder: str) -> dict[str, _Candidates]:
    with suppress(OSError):
        return _index(StoredFile(path) for path in sorted(entry.path for entry in os.scandir(folder or ".")))
    return {}


def _zip_index(path: str) -> dict[str, _Candidates]:
    return _index(StoredFile(path, member) for member in members(path))


def _merged(sources: Sequence[_Candidates]) -> _Candidates:
    kinds = {kind for source in sources for kind in source}
    return {kind: list(dict.fromkeys(file for source in sources for file in source.get(kind, []))) for kind in kinds}


def _choose(kinds: Sequence[str], places: Sequence[_Candidates]) -> dict[str, StoredFile]:
    """From the first place that has each. OpenFace's single file stands in where none has a file of the kind itself."""

    def first(kind: str) -> StoredFile | None:
        return next((only(place[kind]) for place in places if place.get(kind)), None)

    tables = {kind: file for kind in kinds if (file := first(kind))}
    if (lacking := FACE_COLUMNS.keys() & set(kinds) - tables.keys()) and (single := first(OPENFACE)):
        with single.open() as (stream, _):
            tables |= dict.fromkeys(sorted(lacking & openface_kinds(stream.read(HEAD_BYTES))), single)
    return tables
