"""From a stream to a vector for each of its windows, and the paper's sets of facial features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec.cache import digest
from ivec.errors import IvecError
from ivec.frontends.base import WHOLE_SESSION, Stream
from ivec.frontends.pipeline import FeaturePipeline
from ivec.models.summaries import COEFFICIENTS, window_deviations, window_means, window_parabolas
from ivec.systems.baselines.summaries.settings import SummarySettings
from ivec.systems.splices import Splicer


class FaceSet(NamedTuple):
    frontend: str
    statistics: tuple[str, ...]


_MARKERS = "landmarks3d+gaze+pose"
_VELOCITY, _ACCELERATION = ("mean", "delta"), ("mean", "delta", "delta2")
FACE_SETS = {
    "FacialMarker1": FaceSet(_MARKERS, ("mean",)),
    "FacialMarker2": FaceSet(_MARKERS, _ACCELERATION),
    "Polyfit": FaceSet(_MARKERS, ("polyfit",)),
    "AU": FaceSet("action-units", _ACCELERATION),
    "Geometrical": FaceSet("geometry", _VELOCITY),
    "VideoFeatSet1": FaceSet(f"{_MARKERS}+geometry", _ACCELERATION),
    "VideoFeatSet2": FaceSet(f"{_MARKERS}+geometry", (*_ACCELERATION, "polyfit")),
}
_OF_FRAMES = {"mean": window_means, "deviation": window_deviations, "polyfit": window_parabolas}
_DELTA_ORDERS = {"delta": 1, "delta2": 2}
_BLOCK = 64  # dimensions at a time, so that no copy of a whole session is made


@dataclass(frozen=True)
class Summariser:
    splicer: Splicer
    frame_shift: float
    frame_dims: int
    columns: dict[str, list[int]]
    """For each statistic, the dimensions of a frame that it is taken of."""

    def __post_init__(self) -> None:
        known = self.columns.keys() <= {*_OF_FRAMES, *_DELTA_ORDERS}
        within = all(0 <= column < self.frame_dims for columns in self.columns.values() for column in columns)
        if not (known and within and self.splicer.is_valid):
            raise ValueError("its summary does not fit its frames")

    @classmethod
    def of(cls, pipeline: FeaturePipeline, splicer: Splicer, options: SummarySettings) -> Summariser:
        columns: dict[str, list[int]] = {}
        for part, frontend, static in zip(pipeline.parts, pipeline.frontends, pipeline.columns, strict=True):
            statistics: tuple[str, ...] = tuple(dict.fromkeys(options.statistics))
            if frontend.frame_shift == WHOLE_SESSION:
                statistics = ("mean",)
            elif options.face_set in FACE_SETS and part.name == "geometry":
                statistics = _VELOCITY
            firsts = range(0, pipeline.dims, pipeline.columns[-1].stop)  # where each order of deltas starts
            for statistic in statistics:
                columns.setdefault(statistic, []).extend(first + column for first in firsts for column in static)
        return cls(splicer, pipeline.frame_shift, pipeline.dims, columns)

    @property
    def key(self) -> str:
        return digest(self, list(self.columns))  # The order of the statistics matters.

    @property
    def dims(self) -> int:
        return sum(len(columns) * (COEFFICIENTS if name == "polyfit" else 1) for name, columns in self.columns.items())

    def __call__(self, stream: Stream) -> Stream:
        """Return each window's vector, at the time of its middle."""
        if (dims := stream.frames.shape[1]) != self.frame_dims:
            raise IvecError(
                f"The front-end gives {dims} dimensions, and the model takes {self.frame_dims}. Train it again."
            )
        spans = self.splicer.spans(len(stream.frames))
        gaps = 1 + np.flatnonzero(np.abs(np.diff(stream.times) - self.frame_shift) > self.frame_shift / 2)
        vectors = [
            _summary(name, stream.frames.take(columns[first : first + _BLOCK], axis=1), spans, gaps)
            for name, columns in self.columns.items()
            for first in range(0, len(columns), _BLOCK)
        ]
        return Stream(np.hstack(vectors, dtype=np.float32), self.splicer.middles(stream.times))


def _summary(statistic: str, frames: np.ndarray, spans: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    if statistic in _OF_FRAMES:
        return _OF_FRAMES[statistic](frames, spans)
    from ivec.frontends.postprocess import join_with_deltas  # numba is slow to import

    # Without its level, what is constant has deltas of exactly 0, rather than rounding errors to be standardised.
    deltas = join_with_deltas(np.split(frames - frames[0], gaps), _DELTA_ORDERS[statistic])
    return window_means(deltas[:, -frames.shape[1] :], spans)
