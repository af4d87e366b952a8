"""The fitted i-vector system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ivec.errors import IvecError
from ivec.frontends.base import Stream
from ivec.models.aligner import Aligner
from ivec.models.baum_welch import memory_chunks
from ivec.models.extractor import Extractor, Inference
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm
from ivec.models.transforms import FrameTransform
from ivec.models.vectors import Normaliser
from ivec.systems.ivector.backend import Backend
from ivec.systems.shape import RawScore
from ivec.systems.splices import Splicer, middles


@dataclass(frozen=True)
class IVectorRecogniser:
    splicer: Splicer
    ubm: Gmm
    min_posterior: float
    extractor: Extractor
    normaliser: Normaliser
    backend: Backend | None
    """None where it only extracts."""
    transform: FrameTransform | None = None
    class_ubms: int = 1
    full_ubm: FullGmm | None = None

    def __post_init__(self) -> None:
        # The kernels check no bounds, so a file whose arrays disagree must not reach them.
        size, dims = self.ubm.means.shape
        found = [
            (self.ubm.weights, (size,)),
            (self.ubm.variances, (size, dims)),
            (self.extractor.means, (size, dims)),
            (self.extractor.precisions, (size, dims, dims)),
            (self.extractor.loadings, (size, dims, len(self.normaliser.mean))),
        ]
        if full := self.full_ubm:
            found += [(full.weights, (size,)), (full.means, (size, dims)), (full.precisions, (size, dims, dims))]
        fits = all(array.shape == shape for array, shape in found) and self.class_ubms > 0
        if not fits or size % self.class_ubms or self.splicer.length < 0 or self.splicer.shift < 1:
            raise ValueError("its arrays do not fit each other")

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.extractor, low_memory=True)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.ubm, self.min_posterior, self.class_ubms, self.full_ubm)

    def ivectors(self, stream: Stream) -> Stream:
        """The normalised i-vector of each splice, at the time of its middle."""
        expected = len(self.transform.pca.mean) if self.transform and self.transform.pca else self.ubm.means.shape[1]
        if (dims := stream.frames.shape[1]) != expected:
            raise IvecError(f"The front-end gives {dims} dimensions, and the model takes {expected}. Train it again.")
        frames = self.transform(stream.frames) if self.transform else stream.frames
        if frames.shape[1] != self.ubm.means.shape[1]:
            raise IvecError("The model's projection does not fit its UBM. Copy it again, or rerun stage 6.")
        spans = self.splicer.spans(len(frames))
        chunks = memory_chunks(frames, self.aligner(frames), spans)
        return Stream(self.normaliser(self._inference.ivectors(chunks)), middles(stream.times, spans))

    def evidence(self, streams: Sequence[Stream]) -> RawScore:
        if self.backend is None:
            raise IvecError("This model only extracts i-vectors. Train a system on it with --extractor.")
        return self.backend.evidence(self.ivectors(streams[0]))
