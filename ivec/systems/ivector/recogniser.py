"""The fitted i-vector system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivec.errors import IvecError
from ivec.frontends.chain import Stream
from ivec.models.baum_welch import memory_chunks
from ivec.models.extractor import Extractor, Inference
from ivec.models.gmm import Gmm
from ivec.models.vectors import Normaliser
from ivec.systems.ivector.backend import Backend
from ivec.systems.shape import Evidence
from ivec.systems.splices import Splicer


@dataclass(frozen=True)
class IVectorRecogniser:
    splicer: Splicer
    ubm: Gmm
    min_posterior: float
    extractor: Extractor
    normaliser: Normaliser
    backend: Backend

    def __post_init__(self) -> None:
        # The kernels check no bounds, so a file whose arrays disagree must not reach them.
        size, dims = self.ubm.means.shape
        found = (
            self.ubm.weights,
            self.ubm.variances,
            self.extractor.means,
            self.extractor.precisions,
            self.extractor.loadings,
        )
        shapes = [(size,), (size, dims), (size, dims), (size, dims, dims), (size, dims, len(self.normaliser.mean))]
        if [array.shape for array in found] != shapes or self.splicer.length < 0 or self.splicer.shift < 1:
            raise ValueError("its arrays do not fit each other")

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.extractor)

    def evidence(self, stream: Stream) -> Evidence:
        if (dims := stream.frames.shape[1]) != self.ubm.means.shape[1]:
            raise IvecError(
                f"The front-end gives {dims} dimensions, and the model takes {self.ubm.means.shape[1]}. Train it again."
            )
        spans = self.splicer.spans(len(stream.frames))
        chunks = memory_chunks(stream.frames, self.ubm.align(stream.frames, self.min_posterior), spans)
        return self.backend.evidence(self.normaliser(self._inference.ivectors(chunks)), middles(stream.times, spans))


def middles(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return times[spans.sum(axis=1) // 2]
