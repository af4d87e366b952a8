"""The fitted SVM or forest: summaries, selection, a model of one window, and fusion over time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.frontends.base import Stream
from ivec.models.calibration import LinearModel
from ivec.models.selection import Standardiser
from ivec.models.summaries import trimmed_mean
from ivec.models.svm import KernelSvm, margins_of
from ivec.models.trees import Forest
from ivec.systems.base import SessionInput
from ivec.systems.baselines.summaries.summariser import Summariser
from ivec.systems.scores import RawScore


@dataclass(frozen=True)
class SummaryScorer:
    """Exactly one of `line`, `svm`, `class_lines`, `class_svms` and `forest` is set."""

    summariser: Summariser
    standardiser: Standardiser
    axes: np.ndarray
    """The few directions along which the training sessions differ most, as columns, for the report's map."""
    line: LinearModel | None = None
    svm: KernelSvm | None = None
    forest: Forest | None = None
    trim: float = 0.0
    cutoff: float = 0.0
    class_lines: list[LinearModel] | None = None
    class_svms: list[KernelSvm] | None = None
    """With more than two classes, each has an SVM that tells it from the rest."""
    is_regression: bool = False

    @property
    def _svms(self) -> Sequence[LinearModel | KernelSvm]:
        return self.class_lines or self.class_svms or [svm for svm in (self.line, self.svm) if svm]

    def __post_init__(self) -> None:
        dims = len(self.standardiser.columns)
        models = (self.line, self.svm, self.class_lines, self.class_svms, self.forest)
        shapes = [svm.slopes.shape if isinstance(svm, LinearModel) else svm.support.shape[1:] for svm in self._svms]
        fitting = [
            sum(model is not None for model in models) == 1,
            self.standardiser.columns.max() < self.summariser.dims,
            self.axes.shape[:-1] == (dims,),
            all(shape == (dims,) for shape in shapes),
            self.forest is None or self.forest.columns.max() < dims,
            0 <= self.trim < 0.5,
        ]
        if not all(fitting):
            raise ValueError("its arrays do not fit each other")

    def embed(self, session: SessionInput) -> Stream:
        return self.summariser(session.streams[0])

    def score(self, embedding: Stream) -> RawScore:
        vectors = self.standardiser(embedding.frames)
        score = RawScore(splice_times=embedding.times, embedding=vectors.mean(axis=0) @ self.axes)
        if self.forest is None:
            # A margin stands for the difference of the two log-posteriors, which under logistic loss it is.
            margins = margins_of(self._svms, vectors)
            if self.is_regression:
                return score._replace(severity=float(margins.mean()))
            return score._replace(llr=margins.sum(axis=0), mean_llr=margins.mean(axis=0), splice_llrs=margins)
        estimates = self.forest(vectors)
        estimate = trimmed_mean(estimates, self.trim)
        if self.is_regression:
            return score._replace(severity=estimate)
        excess = estimate - self.cutoff
        return score._replace(llr=excess, mean_llr=excess, severity=estimate, splice_llrs=estimates - self.cutoff)
