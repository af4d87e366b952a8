"""Choosing encoders and epochs on held-out rows, then fitting an ensemble on all rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from ivec.models.network.layers import AttentionFusion, Encoder
from ivec.models.network.learning import Learner, Split, Targets, TrainingRun, complete
from ivec.models.network.options import Form, NetworkOptions
from ivec.models.network.parts import Architecture, Choice, Ensemble, Member, TargetScaler
from ivec.models.network.sequences import Blur, Embeddings, Scaler, Sequences
from ivec.parallel import thread_map
from ivec.parallel.devices import one_thread

_CHOOSING, _FITTING = range(2)


class NetworkTrainer:
    """`streams` holds, for each stream, each session's steps. Checkpoints go into `folder`."""

    def __init__(
        self,
        streams: Sequence[Sequence[np.ndarray]],
        scores: np.ndarray,
        score_range: tuple[float, float],
        options: NetworkOptions,
        *,
        seed: int,
        device: torch.device,
        folder: Path,
    ) -> None:
        self.options, self.seed, self.device, self.folder = options, seed, device, folder
        self.scalers = list(thread_map(Scaler.fit, streams))
        self.streams = [
            Sequences(list(map(scaler, own)), options) for scaler, own in zip(self.scalers, streams, strict=True)
        ]
        self.targets = Targets(scores, TargetScaler.fit(scores, score_range))

    def encoder(self, number: int, units: Sequence[int], form: Form, split: Split, run: Sequence[int]) -> Learner:
        stream, seed = self.streams[number], [self.seed, *run, 1 + number, get_args(Form).index(form)]
        network = Encoder(stream.dims, units, form, self.options).to(self.device)
        return Learner(network, stream, self.targets, split, self.options, seed)

    def _embedded(self, job: tuple[Learner, Choice]) -> tuple[np.ndarray, Blur | None]:
        learner, choice = job
        with one_thread(self.device):
            vectors, rows = learner.network.embed(learner.examples), learner.training  # type: ignore[operator]
            if not len(rows):
                return vectors, None
            skill, _ = self.targets.judge(learner.network.answer(learner.examples, rows), rows, self.options.task)
        return vectors, Blur(vectors[rows], skill, choice.skills[choice.epochs - 1])

    def fusion(
        self, encoders: Sequence[Learner], choices: Sequence[Choice], split: Split, run: Sequence[int]
    ) -> Learner:
        """The encoders stay as they are."""
        vectors, blurs = zip(*thread_map(self._embedded, zip(encoders, choices, strict=True)), strict=True)
        embeddings = Embeddings(vectors, self.streams, blurs)
        network = AttentionFusion([own.shape[1] for own in vectors], self.options).to(self.device)
        return Learner(network, embeddings, self.targets, split, self.options, [self.seed, *run, 0, 0])

    def choose(self, units: Sequence[Sequence[int]], splits: Sequence[Split]) -> Architecture:
        """Each split's attention network reads encoders that never saw its held-out rows."""
        options, runs = self.options, [(split, (_CHOOSING, fold)) for fold, split in enumerate(splits)]
        rivals = [
            {
                form: TrainingRun(
                    f"stream{number}-{form}",
                    [self.encoder(number, own, form, *run) for run in runs],
                    options,
                    options.epochs,
                )
                for form in options.forms
            }
            for number, own in enumerate(units)
        ]
        complete([course for own in rivals for course in own.values()], "Choosing encoders", self.folder)
        forms = [max(own, key=lambda form, own=own: self._merit(own[form])) for own in rivals]  # type: ignore[misc]
        best, fusion = [own[form] for own, form in zip(rivals, forms, strict=True)], None
        choices = [one.choice for one in best]
        if len(best) > 1:
            learners = [
                self.fusion([one.learners[fold] for one in best], choices, *run) for fold, run in enumerate(runs)
            ]
            fusion = TrainingRun("fusion", learners, options, options.epochs)
            complete([fusion], "Choosing the fusion's epochs", self.folder)
        return Architecture(list(map(list, units)), forms, choices, fusion.choice if fusion else None)

    def _merit(self, course: TrainingRun) -> tuple[float, float]:
        choice = course.choice
        return -choice.figure if self.options.task == "regression" else choice.figure, max(choice.skills)

    def fit(self, design: Architecture, seeds: int) -> Ensemble:
        rows = np.arange(len(self.targets.scores))
        runs = [(Split(rows, rows[:0]), (_FITTING, seed)) for seed in range(seeds)]
        encoders = [
            TrainingRun(
                f"stream{number}",
                [self.encoder(number, units, form, *run) for run in runs],
                self.options,
                choice.epochs,
            )
            for number, (units, form, choice) in enumerate(
                zip(design.units, design.forms, design.encoders, strict=True)
            )
        ]
        complete(encoders, "Encoders", self.folder)
        by_seed, fusions = list(zip(*(course.learners for course in encoders), strict=True)), []
        if design.fusion:
            fusions = [self.fusion(own, design.encoders, *run) for own, run in zip(by_seed, runs, strict=True)]
            complete(
                [TrainingRun("fusion", fusions, self.options, design.fusion.epochs)], "Attention fusion", self.folder
            )
        members = [
            Member([one.network.weights() for one in own], fusions[seed].network.weights() if fusions else {})
            for seed, own in enumerate(by_seed)
        ]
        return Ensemble(self.options, design, self.scalers, self.targets.rating, members)
