"""A fitted fusion: from its members' scores of a session to its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.models.calibration import LinearModel
from ivec.models.selection import Standardiser
from ivec.models.svm import KernelSvm
from ivec.systems.scores import SessionScore
from ivec.systems.shape import RawScore


def resampled(values: Sequence[float], count: int) -> np.ndarray:
    """The means of `count` equal stretches."""
    totals = np.interp(np.linspace(0, len(values), count + 1), np.arange(len(values) + 1), np.cumsum([0, *values]))
    return np.diff(totals) * count / len(values)


def confidences(scores: Sequence[SessionScore], counts: Sequence[int]) -> np.ndarray:
    """The paper's inputs: that many window confidences of each member, or where the count is 0, its raw score."""
    pairs = zip(scores, counts, strict=True)
    return np.concatenate([resampled(score.splice_llrs, count) if count else [score.llr] for score, count in pairs])


def deciding(scores: Sequence[SessionScore]) -> np.ndarray:
    """The score by whose sign each member decides."""
    return np.array([score.llr if score.calibrated_llr is None else score.calibrated_llr for score in scores])


@dataclass(frozen=True)
class Committee:
    """RBF SVMs that were fitted on draws from the same sessions."""

    counts: list[int]
    standardiser: Standardiser
    svms: list[KernelSvm]

    def __call__(self, scores: Sequence[SessionScore]) -> np.ndarray:
        inputs = self.standardiser(confidences(scores, self.counts)[None])
        return np.concatenate([svm(inputs) for svm in self.svms])


@dataclass(frozen=True)
class Fusion:
    method: str
    line: LinearModel | None = None
    committee: Committee | None = None

    def evidence(self, scores: Sequence[SessionScore]) -> RawScore:
        inputs = deciding(scores)
        if self.committee:
            margins = self.committee(scores)
            llr = float(np.sum(np.sign(margins) if self.method == "vote" else margins))
        else:
            llr = float(self.line(inputs) if self.line else inputs.min())  # positive only where all are: AND
        estimates = [score.severity for score in scores if score.severity is not None]
        return RawScore(llr, llr, float(np.mean(estimates)) if estimates else None, np.zeros(0), np.zeros(0), inputs)
