"""A trained ensemble as plain arrays, and its outputs. The dataclasses' field names are stored in model.h5."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec.models.network.options import Form, NetworkOptions
from ivec.models.network.sequences import InputScaler
from ivec.models.severity_classes import CLASSES, class_edges, classes_of

Weights = dict[str, np.ndarray]


class NetworkOutput(NamedTuple):
    """Each array has a row for each session. An output that the network lacks has no columns."""

    estimates: np.ndarray
    """The estimated score, standardised."""
    probabilities: np.ndarray
    """The posterior of each severity class."""
    embeddings: np.ndarray
    attention: np.ndarray
    """The weight of each stream, which is α in the paper."""

    @classmethod
    def concatenate(cls, outputs: Iterable[NetworkOutput]) -> NetworkOutput:
        return cls(*(np.concatenate(arrays) for arrays in zip(*outputs, strict=True)))


@dataclass(frozen=True)
class TargetScaler:
    """Converts a network's outputs to scores and classes on the scale of the training scores."""

    score_range: tuple[float, float]
    mean: float
    deviation: float
    class_means: np.ndarray
    """The mean training score of each severity class, or the middle of a class that has no sessions."""

    @classmethod
    def fit(cls, scores: np.ndarray, score_range: tuple[float, float]) -> TargetScaler:
        edges = class_edges(score_range)
        bounds = np.array([score_range[0], *edges, score_range[1]])
        class_means = (bounds[:-1] + bounds[1:]) / 2
        classes = classes_of(scores, edges)
        for severity_class in range(CLASSES):
            if severity_class in classes:
                class_means[severity_class] = scores[classes == severity_class].mean()
        return cls(score_range, float(scores.mean()), float(scores.std()) or 1.0, class_means)

    @property
    def edges(self) -> np.ndarray:
        return class_edges(self.score_range)

    def scores(self, output: NetworkOutput) -> np.ndarray:
        """Return the regression estimates or, without that head, the expected score under the class posteriors."""
        if output.estimates.size:
            return self.mean + self.deviation * output.estimates[:, 0].astype(float)
        return output.probabilities @ self.class_means

    def classes(self, output: NetworkOutput) -> np.ndarray:
        """Return the likeliest classes or, without that head, the classes of the estimated scores."""
        if output.probabilities.size:
            return output.probabilities.argmax(axis=1)
        return classes_of(self.scores(output), self.edges)


@dataclass(frozen=True)
class ValidationResult:
    """The outcome of early stopping for one network, on held-out training speakers."""

    epochs: int
    """The chosen number of epochs."""
    figure: float
    """The held-out RMSE at that epoch, or for classification the F-score."""
    skills: list[float]
    """The held-out R² after each epoch that was tried, as `Targets.validate` defines it."""


@dataclass(frozen=True)
class Architecture:
    """What model selection chose. Each list has an entry for each stream."""

    units: list[list[int]]
    """The size of each LSTM layer."""
    forms: list[Form]
    encoders: list[ValidationResult]
    fusion: ValidationResult | None
    """This is None for a single stream, whose encoder gives the output itself."""


@dataclass(frozen=True)
class EnsembleMember:
    """The weights that were trained from one seed."""

    encoders: list[Weights]
    fusion: Weights


@dataclass(frozen=True)
class Ensemble:
    """All that is needed to score a session: the architecture, the scalers, and each seed's weights."""

    options: NetworkOptions
    design: Architecture
    scalers: list[InputScaler]
    rating: TargetScaler
    members: list[EnsembleMember]
