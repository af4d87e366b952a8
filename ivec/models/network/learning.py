"""The training loop. It trains many small networks side by side, with early stopping and checkpoints."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adamw import adamw

from ivec.errors import IvecError
from ivec.io import hdf5
from ivec.metrics import rmse
from ivec.models.network.layers import Network
from ivec.models.network.options import NetworkOptions
from ivec.models.network.parts import NetworkOutput, TargetScaler, ValidationResult, Weights
from ivec.models.network.sequences import EmbeddingDataset, StreamDataset
from ivec.models.severity_classes import CLASSES, class_f1, classes_of
from ivec.parallel import thread_map
from ivec.parallel.devices import one_thread
from ivec.progress import log, track

CHECKPOINT_SECONDS = 15.0
WEIGHT_DECAY = 0.01
MIN_FUSION_SESSIONS = 32  # With fewer in an epoch, early stopping ends before the attention network has learned.
MIN_PROBABILITY = 1e-9
MIN_R2_GAIN = 0.01  # A smaller gain is noise, and the further epochs would only overfit the training speakers.


class Targets:
    """The true scores and severity classes of the training rows, and the losses against them."""

    def __init__(self, scores: np.ndarray, scaler: TargetScaler) -> None:
        self.scores = scores
        self.scaler = scaler
        self.classes = classes_of(scores, scaler.edges)
        # Half a count is added to each class, so that none has a prior of zero.
        self.class_priors = (np.bincount(self.classes, minlength=CLASSES) + 0.5) / (len(scores) + 0.5 * CLASSES)
        self._by_task = {
            "regression": ((scores - scaler.mean) / scaler.deviation).astype(np.float32)[:, None],
            "classification": np.eye(CLASSES, dtype=np.float32)[self.classes],
        }

    def loss(self, heads: dict[str, torch.Tensor], rows: np.ndarray) -> torch.Tensor:
        """Return the unweighted sum of the heads' losses."""
        losses = []
        for task, output in heads.items():
            target = torch.from_numpy(self._by_task[task][rows]).to(output.device)
            loss_function = functional.mse_loss if task == "regression" else functional.cross_entropy
            losses.append(loss_function(output, target))
        return torch.stack(losses).sum()

    def validate(self, output: NetworkOutput, rows: np.ndarray, task: str) -> tuple[float, float]:
        """Return R², which chooses the epoch, and the RMSE or F-score, which chooses the form of encoder.

        R² is 1 - loss / (a constant's loss). For classification that is McFadden's pseudo-R², which is far steadier
        from epoch to epoch than an F-score.
        """
        if task == "regression":
            error = rmse(self.scores[rows], self.scaler.scores(output))
            return float(1 - (error / self.scaler.deviation) ** 2), float(error)
        true_classes = self.classes[rows]
        posteriors = np.maximum(output.probabilities[np.arange(len(rows)), true_classes], MIN_PROBABILITY)
        r2 = 1 - np.log(posteriors).sum() / np.log(self.class_priors[true_classes]).sum()
        return float(r2), float(class_f1(true_classes, self.scaler.classes(output)))


@dataclass(frozen=True)
class Split:
    """The rows of a dataset that one fold trains on, and those that it validates on."""

    training: np.ndarray
    held_out: np.ndarray


class EpochTrainer[NetworkType: Network, DatasetType: (StreamDataset, EmbeddingDataset)]:
    """One network and its optimiser. An epoch depends on nothing but their state, the seed and its own number."""

    def __init__(
        self,
        network: NetworkType,
        dataset: DatasetType,
        targets: Targets,
        split: Split,
        options: NetworkOptions,
        seed: Sequence[int],
    ) -> None:
        self.network = network
        self.dataset: DatasetType = dataset
        self.targets = targets
        self.seed = seed
        self.batch_size = options.batch
        self.training_rows = split.training[dataset.present[split.training]]
        self.held_out_rows = split.held_out[dataset.present[split.held_out]]
        self.is_fusion = isinstance(dataset, EmbeddingDataset)
        self.learning_rate = options.fusion_learning_rate if self.is_fusion else options.learning_rate
        network.initialise(np.random.default_rng([*seed, 0]), targets.class_priors)
        self.parameters: list[torch.Tensor] = list(network.parameters())
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.update_counts = [parameter.new_zeros(()) for parameter in self.parameters]

    def train_epoch(self, epoch: int) -> None:
        """Epochs are numbered from 1."""
        sessions = len(self.training_rows)
        if sessions == 0:
            return
        rng = np.random.default_rng([*self.seed, epoch])
        passes = math.ceil(MIN_FUSION_SESSIONS / sessions) if self.is_fusion else 1
        for _ in range(passes):
            for rows in np.array_split(rng.permutation(self.training_rows), math.ceil(sessions / self.batch_size)):
                heads = self.network.run(self.dataset.batch(rows, rng), rng).heads
                gradients = torch.autograd.grad(self.targets.loss(heads, rows), self.parameters)
                self._update([gradient.contiguous() for gradient in gradients])

    @torch.no_grad()
    def _update(self, gradients: list[torch.Tensor]) -> None:
        # The class torch.optim.AdamW would import PyTorch's compiler, and keep its state in a form that needs pickling.
        adamw(
            self.parameters,
            gradients,
            self.first_moments,
            self.second_moments,
            [],
            self.update_counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )

    @property
    def _state_tensors(self) -> list[torch.Tensor]:
        return [*self.parameters, *self.first_moments, *self.second_moments, *self.update_counts]

    @torch.no_grad()
    def get_state(self) -> np.ndarray:
        """Return the weights and the optimiser's state as one vector."""
        return torch.cat([tensor.flatten() for tensor in self._state_tensors]).cpu().numpy()

    @torch.no_grad()
    def set_state(self, state: np.ndarray) -> None:
        saved = torch.from_numpy(state).split([tensor.numel() for tensor in self._state_tensors])
        for tensor, values in zip(self._state_tensors, saved, strict=True):
            tensor.copy_(values.view_as(tensor))


@dataclass
class RunState:
    """What a checkpoint holds."""

    epochs_done: int = 0
    r2s: list[float] = field(default_factory=list)
    metrics: list[float] = field(default_factory=list)
    """The held-out RMSE or F-score after each epoch."""
    best_weights: list[Weights] = field(default_factory=list)
    """Each network's weights at the best epoch or, without held-out rows, at the last."""
    trainer_states: list[np.ndarray] = field(default_factory=list)


@dataclass
class TrainingRun:
    """One kind of network, with a trainer for each fold or seed. They are validated together, and stop together."""

    name: str
    trainers: list[EpochTrainer]
    options: NetworkOptions
    max_epochs: int
    state: RunState = field(default_factory=RunState)

    @property
    def validation(self) -> ValidationResult:
        r2s, best = self.state.r2s, 0
        for index, r2 in enumerate(r2s):
            if r2 > r2s[best] + MIN_R2_GAIN:
                best = index
        return ValidationResult(epochs=best + 1, figure=self.state.metrics[best], skills=r2s)

    @property
    def finished(self) -> bool:
        if self.state.epochs_done >= self.max_epochs:
            return True
        if not self.state.r2s:
            return False
        peak_epoch = int(np.argmax(self.state.r2s)) + 1
        return self.state.epochs_done - peak_epoch >= self.options.patience

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.trainers[0].parameters)

    def end_epoch(self, held_out_outputs: Sequence[NetworkOutput]) -> None:
        """Validate the epoch on the pooled held-out rows, if there are any, and keep the weights if it is the best."""
        state = self.state
        state.epochs_done += 1
        wanted_epoch = self.max_epochs
        if held_out_outputs:
            rows = np.concatenate([trainer.held_out_rows for trainer in self.trainers])
            output = NetworkOutput.concatenate(held_out_outputs)
            r2, metric = self.trainers[0].targets.validate(output, rows, self.options.task)
            if not np.isfinite(r2):
                raise IvecError(
                    "The network's training diverged. Lower multitask.learning_rate, or check the features."
                )
            state.r2s.append(r2)
            state.metrics.append(metric)
            log.debug("%s: epoch %d, held-out R2 %.3f", self.name, state.epochs_done, r2)
            wanted_epoch = self.validation.epochs
        if state.epochs_done == wanted_epoch:
            state.best_weights = [trainer.network.get_weights() for trainer in self.trainers]

    def save_checkpoint(self, folder: Path) -> None:
        trainer_states = [] if self.finished else [trainer.get_state() for trainer in self.trainers]
        hdf5.save(folder / f"{self.name}.h5", replace(self.state, trainer_states=trainer_states))

    def load_checkpoint(self, folder: Path) -> None:
        path = folder / f"{self.name}.h5"
        if path.exists():
            self.state = hdf5.load(path, RunState)
            # A finished run has no trainer states.
            for trainer, state in zip(self.trainers, self.state.trainer_states, strict=False):
                trainer.set_state(state)


def _train_and_predict(job: tuple[EpochTrainer, int]) -> NetworkOutput | None:
    trainer, epoch = job
    with one_thread(trainer.network.device):
        trainer.train_epoch(epoch)
        if len(trainer.held_out_rows) == 0:
            return None
        return trainer.network.predict(trainer.dataset, trainer.held_out_rows)


def train_runs(runs: Sequence[TrainingRun], title: str, checkpoints: Path) -> None:
    """Train the runs to their end, resuming from any checkpoints, and leave each network with its best weights."""
    for run in runs:
        run.load_checkpoint(checkpoints)
    epochs_done = max(run.state.epochs_done for run in runs)
    if epochs_done:
        log.info("%s: going on after epoch %d", title, epochs_done)
    epochs_left = max(run.max_epochs - run.state.epochs_done for run in runs)
    # The largest networks go first, so that no thread is left alone with one at the end of an epoch.
    runs = sorted(runs, key=lambda run: run.parameter_count, reverse=True)
    last_saved = time.monotonic()
    for _ in track(range(epochs_left), title, epochs_left):
        unfinished = [run for run in runs if not run.finished]
        jobs = [(trainer, run.state.epochs_done + 1) for run in unfinished for trainer in run.trainers]
        outputs = iter(list(thread_map(_train_and_predict, jobs)))
        checkpoint_due = time.monotonic() - last_saved >= CHECKPOINT_SECONDS
        for run in unfinished:
            run.end_epoch([output for output in islice(outputs, len(run.trainers)) if output is not None])
            if checkpoint_due or run.finished:
                run.save_checkpoint(checkpoints)
        if checkpoint_due:
            last_saved = time.monotonic()
    for run in runs:
        for trainer, weights in zip(run.trainers, run.state.best_weights, strict=True):
            trainer.network.set_weights(weights)
