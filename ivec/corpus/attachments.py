"""Finding the tables of measurements that belong to sessions, once a system asks for them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ivec.corpus.layout import Layout
from ivec.corpus.session import Session


def attach_tables(sessions: Sequence[Session], kinds: Sequence[str], roots: Sequence[Path]) -> list[Session]:
    """The sessions with `tables` filled for those of `kinds` that each has. `roots` are corpora, as users name them."""
    layouts = [Layout.scan(root) for root in roots]
    found = [{kind: file for one in layouts for kind, file in one.files_of(own.name).files.items()} for own in sessions]
    return [
        replace(session, tables={kind: files[kind] for kind in kinds if kind in files})
        for session, files in zip(sessions, found, strict=True)
    ]


def attach_beside(session: Session, kinds: Sequence[str], given: Path) -> Session:
    """The same for one session that was opened from `given`: its audio file, folder or archive."""
    return attach_tables([session], kinds, [given if given.is_dir() else given.parent])[0]
