"""Training many small networks side by side, an epoch at a time, with checkpoints."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from ivec.models.network.parts import Choice, NetworkOutput, TargetScaler, Weights
from ivec.models.network.sequences import Embeddings, Sequences
from ivec.models.severity_classes import CLASSES, class_f1, classes_of
from ivec.parallel import thread_map
from ivec.parallel.devices import one_thread
from ivec.progress import log, track

CHECKPOINT_SECONDS = 15.0
WEIGHT_DECAY = 0.01
FUSION_SESSIONS = 32  # the least in its epoch, or on a small corpus patience ends before the network has moved
LEAST_PROBABILITY = 1e-9
LEAST_GAIN = 0.01  # in skill. Less is luck, and further epochs would only learn the training speakers by heart


class Targets:
    def __init__(self, scores: np.ndarray, rating: TargetScaler) -> None:
        self.scores, self.rating, self.classes = scores, rating, classes_of(scores, rating.edges)
        self.shares = (np.bincount(self.classes, minlength=CLASSES) + 0.5) / (len(scores) + 0.5 * CLASSES)
        self._wanted = {
            "regression": ((scores - rating.mean) / rating.deviation).astype(np.float32)[:, None],
            "classification": np.eye(CLASSES, dtype=np.float32)[self.classes],
        }

    def loss(self, heads: dict[str, torch.Tensor], rows: np.ndarray) -> torch.Tensor:
        losses = []
        for task, out in heads.items():
            wanted = torch.from_numpy(self._wanted[task][rows]).to(out.device)
            losses.append((functional.mse_loss if task == "regression" else functional.cross_entropy)(out, wanted))
        return torch.stack(losses).sum()

    def judge(self, answers: NetworkOutput, rows: np.ndarray, task: str) -> tuple[float, float]:
        """The skill and the figure of a `Choice`. An F-score jumps too much from epoch to epoch to serve as both."""
        if task == "regression":
            error = rmse(self.scores[rows], self.rating.scores(answers))
            return float(1 - (error / self.rating.deviation) ** 2), float(error)
        truth = self.classes[rows]
        given = np.maximum(answers.probabilities[np.arange(len(rows)), truth], LEAST_PROBABILITY)
        skill = 1 - np.log(given).sum() / np.log(self.shares[truth]).sum()
        return float(skill), float(class_f1(truth, self.rating.classes(answers)))


@dataclass(frozen=True)
class Split:
    """Rows of the examples."""

    training: np.ndarray
    held_out: np.ndarray


class Learner:
    """One network and its optimiser. An epoch depends on nothing but their state, the seed and its own number."""

    def __init__(
        self,
        network: Network,
        examples: Sequences | Embeddings,
        targets: Targets,
        split: Split,
        options: NetworkOptions,
        seed: Sequence[int],
    ) -> None:
        self.network, self.examples, self.targets, self.seed, self.batch = (
            network,
            examples,
            targets,
            seed,
            options.batch,
        )
        self.training, self.held_out = (rows[examples.present[rows]] for rows in (split.training, split.held_out))
        self.rate = options.learning_rate if isinstance(examples, Sequences) else options.fusion_learning_rate
        network.initialise(np.random.default_rng([*seed, 0]), targets.shares)
        self.parameters = list(network.parameters())
        self.means, self.squares = ([torch.zeros_like(one) for one in self.parameters] for _ in range(2))
        self.counts = [one.new_zeros(()) for one in self.parameters]

    def epoch(self, number: int) -> None:
        """`number` is from 1."""
        rng = np.random.default_rng([*self.seed, number])
        if not (count := len(self.training)):
            return
        for _ in range(1 if isinstance(self.examples, Sequences) else math.ceil(FUSION_SESSIONS / count)):
            for rows in np.array_split(rng.permutation(self.training), math.ceil(count / self.batch)):
                loss = self.targets.loss(self.network.run(self.examples.batch(rows, rng), rng).heads, rows)
                self._step([gradient.contiguous() for gradient in torch.autograd.grad(loss, self.parameters)])

    @torch.no_grad()
    def _step(self, gradients: list[torch.Tensor]) -> None:
        # The optimiser's class would import PyTorch's compiler, and keep its state in a form that needs pickling.
        adamw(
            self.parameters,  # type: ignore[arg-type]
            gradients,
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.rate,
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )

    @property
    def _tensors(self) -> list[torch.Tensor]:
        return [*self.parameters, *self.means, *self.squares, *self.counts]

    @torch.no_grad()
    def state(self) -> np.ndarray:
        return torch.cat([tensor.flatten() for tensor in self._tensors]).cpu().numpy()

    @torch.no_grad()
    def resume(self, state: np.ndarray) -> None:
        parts = torch.from_numpy(state).split([tensor.numel() for tensor in self._tensors])
        for tensor, part in zip(self._tensors, parts, strict=True):
            tensor.copy_(part.view_as(tensor))


@dataclass
class Progress:
    epochs: int = 0
    skills: list[float] = field(default_factory=list)
    figures: list[float] = field(default_factory=list)
    best: list[Weights] = field(default_factory=list)
    """Of each learner, at the best epoch or, without held-out rows, at the last."""
    states: list[np.ndarray] = field(default_factory=list)


@dataclass
class TrainingRun:
    """One kind of network, with a learner for each fold. They are judged together, and stop together."""

    name: str
    learners: list[Learner]
    options: NetworkOptions
    epochs: int
    progress: Progress = field(default_factory=Progress)

    @property
    def choice(self) -> Choice:
        skills, best = self.progress.skills, 0
        for epoch, skill in enumerate(skills):
            best = epoch if skill > skills[best] + LEAST_GAIN else best
        return Choice(best + 1, self.progress.figures[best], skills)

    @property
    def finished(self) -> bool:
        done, skills = self.progress.epochs, self.progress.skills
        return done >= self.epochs or bool(skills and done - 1 - np.argmax(skills) >= self.options.patience)

    def record(self, answers: Sequence[NetworkOutput]) -> None:
        """End an epoch, given the learners' answers about their held-out rows."""
        progress = self.progress
        progress.epochs += 1
        if answers:
            rows = np.concatenate([learner.held_out for learner in self.learners])
            joined = NetworkOutput(*map(np.concatenate, zip(*answers, strict=True)))
            skill, figure = self.learners[0].targets.judge(joined, rows, self.options.task)
            if not np.isfinite(skill):
                raise IvecError(
                    "The network's training diverged. Lower multitask.learning_rate, or check the features."
                )
            progress.skills.append(skill)
            progress.figures.append(figure)
            log.debug("%s: epoch %d, held-out skill %.3f", self.name, progress.epochs, skill)
        if progress.epochs == (self.choice.epochs if answers else self.epochs):
            progress.best = [learner.network.weights() for learner in self.learners]

    def save(self, folder: Path) -> None:
        states = [] if self.finished else [learner.state() for learner in self.learners]
        hdf5.save(folder / f"{self.name}.h5", replace(self.progress, states=states))

    def resume(self, folder: Path) -> None:
        if (path := folder / f"{self.name}.h5").exists():
            self.progress = hdf5.load(path, Progress)
            for learner, state in zip(self.learners, self.progress.states, strict=False):
                learner.resume(state)


def _advance(job: tuple[Learner, int]) -> NetworkOutput | None:
    learner, number = job
    with one_thread(learner.network.device):
        learner.epoch(number)
        return learner.network.answer(learner.examples, learner.held_out) if len(learner.held_out) else None


def complete(courses: Sequence[TrainingRun], title: str, folder: Path) -> None:
    """Leaves each network with its best weights. Goes on from the checkpoints that `folder` holds."""
    for course in courses:
        course.resume(folder)
    if done := max(course.progress.epochs for course in courses):
        log.info("%s: going on after epoch %d", title, done)
    saved, rounds = time.monotonic(), max(course.epochs - course.progress.epochs for course in courses)
    # The largest go first, so that no thread is left alone with one at the end of a round.
    courses = sorted(courses, key=lambda course: -sum(one.numel() for one in course.learners[0].parameters))
    for _ in track(range(rounds), title, rounds):
        live = [course for course in courses if not course.finished]
        jobs = [(learner, course.progress.epochs + 1) for course in live for learner in course.learners]
        answers = iter(list(thread_map(_advance, jobs)))
        due = time.monotonic() - saved >= CHECKPOINT_SECONDS
        for course in live:
            course.record([own for _ in course.learners if (own := next(answers))])
            if due or course.finished:
                course.save(folder)
        saved = time.monotonic() if due else saved
    for course in courses:
        for learner, weights in zip(course.learners, course.progress.best, strict=True):
            learner.network.restore(weights)
