"""The fitted i-vector system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.extractor)

    def evidence(self, stream: Stream) -> Evidence:
        spans = self.splicer.spans(len(stream.frames))
        chunks = memory_chunks(stream.frames, self.ubm.align(stream.frames, self.min_posterior), spans)
        return self.backend.evidence(self.normaliser(self._inference.ivectors(chunks)), middles(stream.times, spans))


def middles(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return times[spans.sum(axis=1) // 2]
