"""What the front-ends on a corpus's tables of measurements share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ivec.corpus.daic.layout import table_name
from ivec.corpus.session import Session
from ivec.corpus.tables.columns import COLUMNS, FACE_COLUMNS
from ivec.corpus.tables.feature_files import is_expected, unpack_tables
from ivec.corpus.tables.matrices import Matrix, parse_matrix, read_matrix
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.io.files import file_stamp


@dataclass(frozen=True, kw_only=True)
class TableFrontend(Frontend):
    kind: ClassVar[str]
    per_second: ClassVar[int]

    @property
    def dims(self) -> int:
        return len(COLUMNS[self.kind])

    @property
    def frame_shift(self) -> float:
        return 1 / self.per_second

    def stamp(self, session: Session) -> object:
        file = session.tables.get(self.kind)
        return f"{file_stamp(file.path)}|{file.member}" if file else f"no {self.kind}"

    def matrix(self, take: SessionReader) -> Matrix:
        tables, name = take.session.tables, take.session.name
        file = tables.get(self.kind)
        if file and not is_expected(file):
            return take.once(file, lambda: read_matrix(file))
        if file:
            kinds = [kind for kind, other in tables.items() if other == file]
            if found := take.once(file, lambda: unpack_tables(file, kinds)).get(self.kind):
                return take.once(found[0], lambda: parse_matrix(*found))
        stand_in = f", nor a {name}_OpenFace.csv with those columns" if self.kind in FACE_COLUMNS else ""
        raise AbsentError(
            f"Session {name} has no {table_name(self.kind, name)}{stand_in}. Put it beside {take.session.audio}, "
            "give the session's whole folder or archive, or leave the session out."
        )

    def runs(self, numbers: np.ndarray, frames: np.ndarray) -> list[SegmentFeatures]:
        """`numbers` says which frame of the recording each is."""
        breaks = np.flatnonzero(np.diff(numbers) != 1) + 1
        starts = numbers[np.append(0, breaks)] / self.per_second
        return list(map(SegmentFeatures, starts.tolist(), np.split(frames, breaks)))

    def kept(self, take: SessionReader, matrix: Matrix, faults: dict[str, np.ndarray]) -> np.ndarray:
        """Which frames have none of the faults. Each of the others is counted under its first."""
        kept, causes = np.ones_like(next(iter(faults.values()))), []
        for cause, faulty in faults.items():
            if count := int(np.count_nonzero(kept & faulty)):
                take.counts[f"Left out {{}} {self.kind} frame(s) {cause}"] += count
                causes.append(f"{count} {cause}")
            kept &= ~faulty
        if not kept.any():
            raise AbsentError(
                f"Session {take.session.name} has no usable row in {matrix.file} while the participant speaks "
                f"({'; '.join(causes) or 'the speech is too short'}). Check that the file is whole and belongs to "
                "this recording, or leave the session out."
            )
        return kept
