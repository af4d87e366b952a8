"""Reads the tables that list a split's participants, and tells DAIC-WOZ itself from a corpus in its layout."""

from collections.abc import Iterable
from pathlib import Path

from ivec.corpus.daic import errata
from ivec.corpus.daic.layout import Layout
from ivec.corpus.labels import whole_number
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import Table, read_table, simplified

COLUMNS = {
    "session": ["Participant_ID"],
    "label": ["PHQ8_Binary", "PHQ_Binary"],
    "score": ["PHQ8_Score", "PHQ_Score"],
    "gender": ["Gender"],
}


def read_split_file(path: str) -> Table:
    return read_table(StoredFile(path), COLUMNS, ["session"])


def read_split_files(layout: Layout) -> list[Table]:
    return [read_split_file(path) for paths in layout.split_files.values() for path in paths]


def is_official(tables: list[Table]) -> bool:
    """DAIC-WOZ itself has only its own session numbers, and either the PHQ-8 items or most of its sessions."""
    sessions = _listed_sessions(tables)
    has_items = any("phq8nointerest" in map(simplified, table.columns) for table in tables)
    return sessions <= errata.SESSIONS and (has_items or len(sessions) > len(errata.SESSIONS) // 2)


def is_official_session(session: str, path: Path) -> bool:
    """Tell whether a session that was given alone is DAIC-WOZ's own.

    The split files around it decide, as they do for its corpus. Without any, it is taken for DAIC-WOZ's.
    """
    for folder in path.parents[:3]:
        try:
            tables = read_split_files(Layout.scan(folder, depth=1))
        except IvecError:
            continue  # Another project has a file of the same name.
        if session in _listed_sessions(tables):
            return is_official(tables)
    return True


def _listed_sessions(tables: Iterable[Table]) -> set[str]:
    return {whole_number(row.get("session")) for table in tables for row in table.rows}
