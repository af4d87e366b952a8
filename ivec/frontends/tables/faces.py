"""Front-ends on the tracked face, from the start of the participant's first segment to the end of the last."""

from dataclasses import dataclass

import numpy as np

from ivec.corpus.daic.layout import stem_and_kind
from ivec.corpus.tables.columns import COLUMNS, FACE_RATE, OPENFACE, face_rows
from ivec.corpus.tables.matrices import Matrix
from ivec.errors import IvecError, nearest
from ivec.frontends.base import SegmentFeatures, SessionReader
from ivec.frontends.joining import frames_between
from ivec.frontends.tables import face_geometry
from ivec.frontends.tables.base import TableFrontend
from ivec.notes import Note

_MISSING_UNIT = -100  # DAIC-WOZ has this value for an action unit that was not measured.
_REACH = 0.75  # A frame needs a row within this share of the time between rows.


@dataclass(frozen=True, kw_only=True)
class _FaceTable(TableFrontend):
    frame_rate = FACE_RATE

    def _rows(self, reader: SessionReader, matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's time, whether the face was tracked, and its values."""
        return face_rows(matrix, self.kind)

    def _is_missing(self, frames: np.ndarray) -> np.ndarray:
        return np.count_nonzero(frames, axis=1) == 0

    def _derive(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        matrix, segments = self._read_table(reader), reader.session.segments
        times, tracked, values = self._rows(reader, matrix)
        if stem_and_kind(matrix.file.name)[1] == OPENFACE:
            reader.notes.count(Note.OPENFACE_FILE, subject=self.kind)
        start, stop = min(segment.start for segment in segments), max(segment.stop for segment in segments)
        span = frames_between(start, stop, self.frame_shift)
        frame_numbers = np.arange(span.start, span.stop)
        rows, near, step = _nearest_rows(matrix, times, frame_numbers / FACE_RATE)
        if abs(step * FACE_RATE - 1) > 0.12:
            reader.notes.count(Note.OTHER_FRAME_RATE, subject=self.kind)
        frames = values[rows]
        faults = {
            Note.UNCOVERED_FRAMES: ~near,
            Note.UNTRACKED_FRAMES: ~tracked[rows],
            Note.MISSING_VALUES: ~np.isfinite(frames).all(axis=1) | self._is_missing(frames),
        }
        usable = self._usable(reader, matrix, faults)
        return self._split_at_gaps(frame_numbers[usable], self._derive(frames[usable]))


def _nearest_rows(matrix: Matrix, times: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the nearest row to each wanted time, whether that is near enough, and the usual time between rows."""
    order = np.flatnonzero(np.isfinite(times))
    order = order[np.argsort(times[order], kind="stable")]
    times = times[order]
    step = float(np.median(np.diff(times))) if len(times) > 1 else len(times) / FACE_RATE
    if not 0 < step <= 1:
        raise IvecError(
            f"{matrix.file} has timestamps that are {step:g} apart. They must be seconds of the recording, with "
            "a row or more each second: track the video, not separate images."
        )
    closest = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    return order[closest], np.abs(times[closest] - wanted) <= _REACH * max(step, 1 / FACE_RATE), step


@dataclass(frozen=True, kw_only=True)
class _BlankableTable(_FaceTable):
    """A table whose columns differ between trackers."""

    blank: tuple[str, ...] = ()
    """These columns are 0 in training and in scoring alike, so that a file may lack them."""

    def __post_init__(self) -> None:
        for name in self.blank:
            if name not in COLUMNS[self.kind]:
                meant = nearest(name, COLUMNS[self.kind])
                raise IvecError(f"frontend.options: blank names {name!r}, which is no column. Did you mean {meant}?")

    def _rows(self, reader: SessionReader, matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.blank:
            reader.notes.count(Note.BLANK_COLUMNS, subject=", ".join(self.blank))
        return face_rows(matrix, self.kind, self.blank)


@dataclass(frozen=True, kw_only=True)
class Landmarks3d(_FaceTable):
    """The 68 landmarks in three dimensions."""

    kind = "landmarks3d"


@dataclass(frozen=True, kw_only=True)
class Pose(_FaceTable):
    """The head's position and rotation."""

    kind = "pose"


@dataclass(frozen=True, kw_only=True)
class Gaze(_BlankableTable):
    """The direction of each eye, in the camera's axes and in the head's."""

    kind = "gaze"


@dataclass(frozen=True, kw_only=True)
class ActionUnits(_BlankableTable):
    """The intensity or presence of facial action units."""

    kind = "action_units"

    def _is_missing(self, frames: np.ndarray) -> np.ndarray:
        return (frames == _MISSING_UNIT).any(axis=1)


@dataclass(frozen=True, kw_only=True)
class Geometry(_FaceTable):
    """Distances and areas between the landmarks, as in section 5.4 of Nasir et al."""

    kind = "landmarks"

    @property
    def dims(self) -> int:
        return len(face_geometry.DISTANCES) + len(face_geometry.AREAS)

    def _is_missing(self, frames: np.ndarray) -> np.ndarray:
        """A face without width cannot be measured."""
        right, left = (frames[:, point::68] for point in face_geometry.WIDTH)
        return (right == left).all(axis=1)

    def _derive(self, frames: np.ndarray) -> np.ndarray:
        return face_geometry.geometry(frames)
