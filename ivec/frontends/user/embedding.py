"""The front-end of a corpus of embeddings: a session's vector is its only frame."""

from dataclasses import dataclass

from ivec.corpus.embeddings import vector_of
from ivec.frontends.base import WHOLE_SESSION, Frontend, SegmentFeatures, SessionReader


@dataclass(frozen=True, kw_only=True)
class GivenEmbedding(Frontend):
    @property
    def dims(self) -> int:
        """The corpus's files decide this, so the back end learns it from the vectors."""
        return 0

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        return [SegmentFeatures(0.0, vector_of(reader.session)[None])]
