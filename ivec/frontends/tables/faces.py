"""The tracked face, from the start of the participant's first segment to the end of the last."""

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

_MISSING_UNIT = -100
_REACH = 0.75  # of the time between rows: a frame with no row this near has none


@dataclass(frozen=True, kw_only=True)
class _FaceTable(TableFrontend):
    per_second = FACE_RATE

    def rows(self, take: SessionReader, matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return face_rows(matrix, self.kind)

    def missing(self, frames: np.ndarray) -> np.ndarray:
        return np.count_nonzero(frames, axis=1) == 0

    def derived(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        matrix, segments = self.matrix(take), take.session.segments
        times, tracked, values = self.rows(take, matrix)
        if stem_and_kind(matrix.file.name)[1] == OPENFACE:
            take.counts[f"{{}} session(s) have their {self.kind} from OpenFace's single file, not from CLNF's"] += 1
        span = frames_between(min(one.start for one in segments), max(one.stop for one in segments), self.frame_shift)
        numbers = np.arange(span.start, span.stop)
        rows, near, step = _nearest_rows(matrix, times, numbers / FACE_RATE)
        take.counts[f"Resampled the {self.kind} of {{}} session(s) to 30 frames/s"] += abs(step * FACE_RATE - 1) > 0.12
        frames = values[rows]
        faults = {
            "that the video does not cover": ~near,
            "in which the face was not tracked": ~tracked[rows],
            "with a missing or infinite value": ~np.isfinite(frames).all(axis=1) | self.missing(frames),
        }
        kept = self.kept(take, matrix, faults)
        return self.runs(numbers[kept], self.derived(frames[kept]))


def _nearest_rows(matrix: Matrix, times: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """For each wanted time, the nearest row and whether it is near; and the usual time between rows."""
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
class _Partial(_FaceTable):
    """A kind whose columns differ between trackers."""

    blank: tuple[str, ...] = ()
    """Columns that are 0 in training and in scoring alike, so that a file may lack them."""

    def __post_init__(self) -> None:
        for name in self.blank:
            if name not in COLUMNS[self.kind]:
                meant = nearest(name, COLUMNS[self.kind])
                raise IvecError(f"frontend.options: blank names {name!r}, which is no column. Did you mean {meant}?")

    def rows(self, take: SessionReader, matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        take.counts[f"Set {', '.join(self.blank)} to 0 in {{}} session(s)"] += bool(self.blank)
        return face_rows(matrix, self.kind, self.blank)


@dataclass(frozen=True, kw_only=True)
class Landmarks3d(_FaceTable):
    kind = "landmarks3d"


@dataclass(frozen=True, kw_only=True)
class Pose(_FaceTable):
    kind = "pose"


@dataclass(frozen=True, kw_only=True)
class Gaze(_Partial):
    kind = "gaze"


@dataclass(frozen=True, kw_only=True)
class ActionUnits(_Partial):
    kind = "action_units"

    def missing(self, frames: np.ndarray) -> np.ndarray:
        return (frames == _MISSING_UNIT).any(axis=1)


@dataclass(frozen=True, kw_only=True)
class Geometry(_FaceTable):
    kind = "landmarks"

    @property
    def dims(self) -> int:
        return len(face_geometry.DISTANCES) + len(face_geometry.AREAS)

    def missing(self, frames: np.ndarray) -> np.ndarray:
        """A face without width."""
        right, left = (frames[:, point::68] for point in face_geometry.WIDTH)
        return (right == left).all(axis=1)

    def derived(self, frames: np.ndarray) -> np.ndarray:
        return face_geometry.geometry(frames)
