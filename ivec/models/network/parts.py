"""A trained network as plain arrays, and what it answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec.models.network.options import Form, NetworkOptions
from ivec.models.network.sequences import Scaler
from ivec.models.severity_classes import CLASSES, class_edges, classes_of

Weights = dict[str, np.ndarray]


class NetworkOutput(NamedTuple):
    """A row for each session. What a network has no head for has no columns."""

    estimates: np.ndarray
    """Of the standardised score."""
    probabilities: np.ndarray
    """Of the severity classes."""
    embeddings: np.ndarray
    attention: np.ndarray
    """Each stream's share, α."""


@dataclass(frozen=True)
class TargetScaler:
    """The scale of the training scores."""

    score_range: tuple[float, float]
    mean: float
    deviation: float
    class_means: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, score_range: tuple[float, float]) -> "TargetScaler":
        edges = class_edges(score_range)
        classes, middles = (
            classes_of(scores, edges),
            np.convolve([score_range[0], *edges, score_range[1]], [0.5, 0.5], "valid"),
        )
        means = [scores[classes == one].mean() if one in classes else middles[one] for one in range(CLASSES)]
        return cls(score_range, float(scores.mean()), float(scores.std()) or 1.0, np.array(means))

    @property
    def edges(self) -> np.ndarray:
        return class_edges(self.score_range)

    def scores(self, answers: NetworkOutput) -> np.ndarray:
        """Without a regression head, the score that the classes' probabilities expect."""
        if answers.estimates.size:
            return self.mean + self.deviation * answers.estimates[:, 0].astype(float)
        return answers.probabilities @ self.class_means

    def classes(self, answers: NetworkOutput) -> np.ndarray:
        """Without a classification head, the class of the estimated score."""
        if answers.probabilities.size:
            return answers.probabilities.argmax(axis=1)
        return classes_of(self.scores(answers), self.edges)


@dataclass(frozen=True)
class Choice:
    """What held-out speakers chose for one network."""

    epochs: int
    figure: float
    """Their RMSE, or for classification their F-score."""
    skills: list[float]
    """After each epoch that was tried: the share of a constant answer's loss that the network saves."""


@dataclass(frozen=True)
class Architecture:
    units: list[list[int]]
    """For each stream, of each layer of an LSTM stack."""
    forms: list[Form]
    encoders: list[Choice]
    fusion: Choice | None
    """None for a single stream, whose encoder answers by itself."""


@dataclass(frozen=True)
class Member:
    """What one seed learned."""

    encoders: list[Weights]
    fusion: Weights


@dataclass(frozen=True)
class Ensemble:
    options: NetworkOptions
    design: Architecture
    scalers: list[Scaler]
    rating: TargetScaler
    members: list[Member]
