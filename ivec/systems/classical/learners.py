"""The three kinds of model, each with its grid, and how a point of the grid is judged on held-out sessions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.models.folds import speaker_weights
from ivec.models.summaries import trimmed_mean
from ivec.models.svm import KernelSvm, fit_sgd
from ivec.models.trees import Forest
from ivec.parallel import thread_map
from ivec.systems.classical.examples import Examples
from ivec.systems.classical.settings import ForestSettings, SvmSettings

Point = dict[str, Any]
TUNING_RUNS, CALIBRATION_RUNS = 2, 10


def _grid(**values: Iterable[object]) -> list[Point]:
    return [dict(zip(values, point, strict=True)) for point in product(*map(dict.fromkeys, values.values()))]


def _seeds(seed: int, count: int) -> list[int]:
    """Asking for more keeps the first."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


class Learner(ABC):
    """`vectors` are always the standardised and selected ones of `examples`."""

    @property
    @abstractmethod
    def grid(self) -> list[Point]: ...

    @abstractmethod
    def fit(self, point: Point, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        """The recogniser's fields. A model that is not final only serves calibration."""

    @abstractmethod
    def trials(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        """For each point of the grid, the output for each held-out window."""

    def fused(self, outputs: np.ndarray) -> float:
        """One session's outputs."""
        return float(outputs.mean())

    def merit(self, sessions: Sequence[Session], scores: np.ndarray) -> tuple[float, ...]:
        """Higher is better. Few sessions leave many equal AUCs, which the correlation with the label tells apart."""
        labels, weights = (
            np.array([session.label for session in sessions]),
            speaker_weights([one.speaker for one in sessions]),
        )
        covariance = np.cov(labels, scores, aweights=weights)
        correlation = covariance[0, 1] / np.sqrt(covariance[1, 1] or 1)
        return round(float(metrics.auc(labels, scores, weights)), 9), round(float(correlation), 6)


@dataclass(frozen=True)
class SgdLearner(Learner):
    options: SvmSettings
    seed: int

    @property
    def grid(self) -> list[Point]:
        return _grid(alpha=self.options.alphas, loss=self.options.losses, penalty=self.options.penalties)

    def _line(self, point: Point, examples: Examples, vectors: np.ndarray, runs: int) -> Any:
        weights, seeds = examples.balanced_weights, _seeds(self.seed, min(runs, self.options.runs))
        return fit_sgd(vectors, examples.labels, weights / weights.mean(), seeds, **point)

    def fit(self, point: Point, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        return {"line": self._line(point, examples, vectors, self.options.runs if final else CALIBRATION_RUNS)}

    def trials(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        return thread_map(lambda point: self._line(point, examples, vectors, TUNING_RUNS)(held_out), self.grid)


@dataclass(frozen=True)
class KernelLearner(Learner):
    options: SvmSettings

    @property
    def grid(self) -> list[Point]:
        rbf = {"cost": self.options.costs, "gamma": self.options.gammas}
        own = {"linear": {"cost": self.options.costs}, "polynomial": rbf | {"degree": self.options.degrees}, "rbf": rbf}
        return [point for name in dict.fromkeys(self.options.kernels) for point in _grid(kernel=[name], **own[name])]

    def fit(self, point: Point, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        return {"svm": KernelSvm.fit(vectors, examples.labels, examples.balanced_weights, **point)}

    def trials(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        return thread_map(lambda point: self.fit(point, examples, vectors, final=False)["svm"](held_out), self.grid)


@dataclass(frozen=True)
class ForestLearner(Learner):
    options: ForestSettings
    seed: int
    cutoff: float

    @property
    def grid(self) -> list[Point]:
        return _grid(trees=sorted(self.options.trees))

    def _forest(self, trees: int, examples: Examples, vectors: np.ndarray) -> Forest:
        return Forest.fit(
            vectors,
            examples.scores,
            examples.speaker_weights,
            _seeds(self.seed, trees),
            draws=min(self.options.windows or len(vectors), len(vectors)),
            max_features=self.options.split_share or "sqrt",
            min_samples_leaf=self.options.min_leaf,
        )

    def fit(self, point: Point, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        forest = self._forest(point["trees"], examples, vectors)
        return {"forest": forest, "trim": self.options.trim, "cutoff": self.cutoff}

    def trials(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        """A smaller forest is the first trees of the largest."""
        estimates = self._forest(max(self.options.trees), examples, vectors).by_tree(held_out)
        return (estimates[:, : point["trees"]].mean(axis=1) for point in self.grid)

    def fused(self, outputs: np.ndarray) -> float:
        return trimmed_mean(outputs, self.options.trim)

    def merit(self, sessions: Sequence[Session], scores: np.ndarray) -> tuple[float, ...]:
        truth = np.array([session.score for session in sessions])
        return (-round(float(metrics.rmse(truth, scores, speaker_weights([one.speaker for one in sessions]))), 9),)
