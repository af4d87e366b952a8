"""The three kinds of model, each with its grid of parameters and its criterion on held-out sessions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ivec import metrics
from ivec.cache import digest
from ivec.corpus.session import Session
from ivec.models.calibration import LinearModel
from ivec.models.folds import speaker_weights
from ivec.models.summaries import trimmed_mean
from ivec.models.svm import KernelSvm, fit_sgd, margins_of
from ivec.models.trees import Forest
from ivec.parallel import thread_map
from ivec.systems.baselines.summaries.examples import Examples
from ivec.systems.baselines.summaries.settings import ForestSettings, SvmSettings

Parameters = dict[str, Any]
TUNING_RUNS, CALIBRATION_RUNS = 2, 10


def _grid(**values: Iterable[object]) -> list[Parameters]:
    return [dict(zip(values, parameters, strict=True)) for parameters in product(*map(dict.fromkeys, values.values()))]


def _seeds(seed: int, count: int) -> list[int]:
    """A longer list of seeds begins with the shorter one."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


class Learner(ABC):
    """A kind of model. In every method, `vectors` are those of `examples` after standardisation and selection."""

    options: Any

    @property
    def key(self) -> str:
        return digest(type(self).__name__, self)

    @property
    def folds(self) -> int:
        """The number of folds that tuning makes."""
        return self.options.folds

    @property
    def sub_sessions_replace_session(self) -> bool:
        return False

    @property
    @abstractmethod
    def grid(self) -> list[Parameters]: ...

    @abstractmethod
    def fit(self, parameters: Parameters, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        """Return the fields of a `SummaryScorer`. A model that is not final only serves calibration."""

    @abstractmethod
    def try_grid(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        """Yield the outputs for the held-out windows, for each point of the grid."""

    def pool(self, outputs: np.ndarray) -> Any:
        """Combine the outputs for one session's windows into its score, or into one for each of many classes."""
        return outputs.mean(axis=0)

    def merit(self, sessions: Sequence[Session], scores: np.ndarray) -> tuple[float, ...]:
        """Higher is better. Few sessions leave many equal AUCs, which the correlation with the label tells apart."""
        weights = speaker_weights([session.speaker for session in sessions])
        if sessions[0].label is None:
            figures = [metrics.pearson(np.array([session.score for session in sessions]), scores, weights)]
        else:
            labels = np.array([session.label for session in sessions])
            if scores.ndim == 1:
                figures = [metrics.auc(labels, scores, weights), metrics.pearson(labels, scores, weights)]
            else:
                figures = [metrics.mean_auc(labels, scores - scores.mean(axis=1, keepdims=True), weights)]
        return tuple(np.nan_to_num(figures).round(9).tolist())


@dataclass(frozen=True)
class SgdLearner(Learner):
    options: SvmSettings
    seed: int

    @property
    def grid(self) -> list[Parameters]:
        return _grid(alpha=self.options.alphas, loss=self.options.losses, penalty=self.options.penalties)

    def _lines(self, parameters: Parameters, examples: Examples, vectors: np.ndarray, runs: int) -> list[LinearModel]:
        seeds = _seeds(self.seed, min(runs, self.options.runs))
        return [
            fit_sgd(vectors, targets, weights / weights.mean(), seeds, **parameters)
            for targets, weights in examples.problems()
        ]

    def fit(self, parameters: Parameters, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        lines = self._lines(parameters, examples, vectors, self.options.runs if final else CALIBRATION_RUNS)
        return {"line": lines[0]} if len(lines) == 1 else {"class_lines": lines}

    def try_grid(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        return thread_map(
            lambda parameters: margins_of(self._lines(parameters, examples, vectors, TUNING_RUNS), held_out), self.grid
        )


@dataclass(frozen=True)
class KernelLearner(Learner):
    options: SvmSettings

    @property
    def grid(self) -> list[Parameters]:
        rbf = {"cost": self.options.costs, "gamma": self.options.gammas}
        polynomial = rbf | {"degree": self.options.degrees}
        by_kernel = {"linear": {"cost": self.options.costs}, "polynomial": polynomial, "rbf": rbf}
        grid = []
        for kernel in dict.fromkeys(self.options.kernels):
            grid += _grid(kernel=[kernel], **by_kernel[kernel])
        return grid

    @property
    def sub_sessions_replace_session(self) -> bool:
        return self.options.sub_sessions == "smaller"  # This is how the paper balances the classes.

    def _svms(self, parameters: Parameters, examples: Examples, vectors: np.ndarray) -> list[KernelSvm]:
        return [KernelSvm.fit(vectors, targets, weights, **parameters) for targets, weights in examples.problems()]

    def fit(self, parameters: Parameters, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        svms = self._svms(parameters, examples, vectors)
        return {"svm": svms[0]} if len(svms) == 1 else {"class_svms": svms}

    def try_grid(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        return thread_map(lambda parameters: margins_of(self._svms(parameters, examples, vectors), held_out), self.grid)


@dataclass(frozen=True)
class ForestLearner(Learner):
    options: ForestSettings
    seed: int
    cutoff: float

    @property
    def grid(self) -> list[Parameters]:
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

    def fit(self, parameters: Parameters, examples: Examples, vectors: np.ndarray, *, final: bool) -> dict[str, Any]:
        forest = self._forest(parameters["trees"], examples, vectors)
        return {"forest": forest, "trim": self.options.trim, "cutoff": self.cutoff}

    def try_grid(self, examples: Examples, vectors: np.ndarray, held_out: np.ndarray) -> Iterable[np.ndarray]:
        """A smaller forest is the first trees of the largest."""
        estimates = self._forest(max(self.options.trees), examples, vectors).by_tree(held_out)
        return (estimates[:, : parameters["trees"]].mean(axis=1) for parameters in self.grid)

    def pool(self, outputs: np.ndarray) -> float:
        return trimmed_mean(outputs, self.options.trim)

    def merit(self, sessions: Sequence[Session], scores: np.ndarray) -> tuple[float, ...]:
        truth = np.array([session.score for session in sessions])
        weights = speaker_weights([session.speaker for session in sessions])
        return (-round(float(metrics.rmse(truth, scores, weights)), 9),)
