"""The fitted SVM or forest: summaries, selection, a model of one window, and fusion over time."""

from dataclasses import dataclass

import numpy as np

from ivec.frontends.base import Stream
from ivec.models.calibration import LinearModel
from ivec.models.selection import Standardiser
from ivec.models.summaries import trimmed_mean
from ivec.models.svm import KernelSvm
from ivec.models.trees import Forest
from ivec.systems.base import RawScore, SessionInput
from ivec.systems.baselines.summaries.summariser import Summariser


@dataclass(frozen=True)
class SummaryScorer:
    """Exactly one of `line`, `svm` and `forest` is set."""

    summariser: Summariser
    standardiser: Standardiser
    axes: np.ndarray
    """The few directions along which the training sessions differ most, as columns, for the report's map."""
    line: LinearModel | None = None
    svm: KernelSvm | None = None
    forest: Forest | None = None
    trim: float = 0.0
    cutoff: float = 0.0

    def __post_init__(self) -> None:
        dims = len(self.standardiser.columns)
        fitting = [
            sum(model is not None for model in (self.line, self.svm, self.forest)) == 1,
            self.standardiser.columns.max() < self.summariser.dims,
            self.axes.shape[:-1] == (dims,),
            self.line is None or self.line.slopes.shape == (dims,),
            self.svm is None or self.svm.support.shape[1] == dims,
            self.forest is None or self.forest.columns.max() < dims,
            0 <= self.trim < 0.5,
        ]
        if not all(fitting):
            raise ValueError("its arrays do not fit each other")

    def embed(self, session: SessionInput) -> Stream:
        return self.summariser(session.streams[0])

    def score(self, embedding: Stream) -> RawScore:
        vectors, times = self.standardiser(embedding.frames), embedding.times
        position = vectors.mean(axis=0) @ self.axes
        if classifier := self.line or self.svm:
            # A margin stands for the difference of the two log-posteriors, which under logistic loss it is.
            margins = classifier(vectors)
            return RawScore(margins.sum(), margins.mean(), splice_llrs=margins, splice_times=times, embedding=position)
        assert self.forest
        estimates = self.forest(vectors)
        estimate = trimmed_mean(estimates, self.trim)
        return RawScore(
            llr=estimate - self.cutoff,
            mean_llr=estimate - self.cutoff,
            severity=estimate,
            splice_llrs=estimates - self.cutoff,
            splice_times=times,
            embedding=position,
        )
