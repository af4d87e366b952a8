"""The base of front-ends that read a corpus's tables of measurements."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ivec.corpus.daic.layout import table_name
from ivec.corpus.session import Session
from ivec.corpus.tables.columns import COLUMNS, FACE_COLUMNS
from ivec.corpus.tables.feature_files import is_expected, unpack_tables
from ivec.corpus.tables.matrices import Matrix, parse_matrix, read_matrix
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader, is_sliver
from ivec.io.digests import content_digest
from ivec.notes import Note


@dataclass(frozen=True, kw_only=True)
class TableFrontend(Frontend):
    """A front-end whose frames are rows of one kind of table. A subclass sets that kind and its frame rate."""

    kind: ClassVar[str]
    frame_rate: ClassVar[int]

    @property
    def dims(self) -> int:
        return len(COLUMNS[self.kind])

    @property
    def frame_shift(self) -> float:
        return 1 / self.frame_rate

    def input_digest(self, session: Session) -> object:
        file = session.tables.get(self.kind)
        return content_digest(file) if file else None

    def _read_table(self, reader: SessionReader) -> Matrix:
        tables, name = reader.session.tables, reader.session.name
        file = tables.get(self.kind)
        if file and not is_expected(file):
            return reader.cached(file, lambda: read_matrix(file))
        if file:
            # The table is expected in a tar, which is unpacked once for all the tables that are wanted of it.
            kinds = [kind for kind, other in tables.items() if other == file]
            unpacked = reader.cached(file, lambda: unpack_tables(file, kinds))
            if self.kind in unpacked:
                member, data = unpacked[self.kind]
                return reader.cached(member, lambda: parse_matrix(member, data))
        stand_in = f", nor a {name}_OpenFace.csv with those columns" if self.kind in FACE_COLUMNS else ""
        raise AbsentError(
            f"Session {name} has no {table_name(self.kind, name)}{stand_in}. Put it beside {reader.session.audio}, "
            "give the session's whole folder or archive, or leave the session out."
        )

    def _usable(self, reader: SessionReader, table: Matrix, faults: dict[Note, np.ndarray]) -> np.ndarray:
        """Return which frames have none of the faults, and refuse a table that has too few of them.

        `faults` maps each fault to the frames that have it. A frame is counted under its first fault.
        """
        usable = np.ones_like(next(iter(faults.values())))
        causes = []
        for cause, faulty in faults.items():
            if count := int(np.count_nonzero(usable & faulty)):
                reader.notes.count(cause, count, self.kind)
                causes.append(cause.sentence(count, self.kind).removeprefix("Left out "))
            usable &= ~faulty
        covered, wanted = np.count_nonzero(usable) / self.frame_rate, len(usable) / self.frame_rate
        if not covered or is_sliver(float(covered), wanted):
            amount = f"usable rows for only {covered:.2f} s of {wanted:.2f} s" if covered else "no usable row"
            raise AbsentError(
                f"Session {reader.session.name} has {amount} in {table.file} while the participant speaks "
                f"({'; '.join(causes) or 'the speech is too short'}). Check that the file is whole and belongs to "
                "this recording, or leave the session out."
            )
        return usable

    def _split_at_gaps(self, frame_numbers: np.ndarray, frames: np.ndarray) -> list[SegmentFeatures]:
        """Split frames into runs with consecutive numbers, which count from the start of the recording."""
        breaks = np.flatnonzero(np.diff(frame_numbers) != 1) + 1
        starts = frame_numbers[np.append(0, breaks)] / self.frame_rate
        return list(map(SegmentFeatures, starts.tolist(), np.split(frames, breaks), strict=True))
