"""Training in two phases: `choose` selects encoders and epochs by cross-validation, and `fit` trains the ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from ivec.models.network.layers import AttentionFusion, StreamEncoder
from ivec.models.network.learning import EpochTrainer, Split, Targets, TrainingRun, train_runs
from ivec.models.network.options import Form, NetworkOptions
from ivec.models.network.parts import Architecture, Ensemble, EnsembleMember, TargetScaler, ValidationResult
from ivec.models.network.sequences import EmbeddingDataset, EmbeddingMixer, InputScaler, StreamDataset
from ivec.parallel import thread_map
from ivec.parallel.devices import one_thread

EncoderTrainer = EpochTrainer[StreamEncoder, StreamDataset]
FusionTrainer = EpochTrainer[AttentionFusion, EmbeddingDataset]

# A network's random numbers are seeded by (seed, phase, fold or member, stream, form), so no two networks share them.
_CHOOSING, _FITTING = 0, 1


class NetworkTrainer:
    """Trains the multitask attention network. Call `choose`, and then `fit` with its result.

    Parameters
    ----------
    streams : sequence of sequences of ndarray
        For each stream, each session's steps, of shape (steps, dims). A session that lacks the stream has no steps.
    scores : ndarray of shape (sessions,)
        The true scores.
    score_range : (float, float)
        The lowest and the highest possible score, which place the severity classes.
    options : NetworkOptions
        The sizes of the layers, and the settings of training.
    seed : int
        Seeds all that is random.
    device : torch.device
        Where the networks are trained.
    folder : Path
        Checkpoints are written here, and a later call with the same folder resumes from them.

    References
    ----------
    S. A. Qureshi et al., "The Verbal and Non Verbal Signals of Depression", 2019.
    """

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
        self.options = options
        self.seed = seed
        self.device = device
        self.folder = folder
        self.scalers = list(thread_map(InputScaler.fit, streams))
        self.streams = [
            StreamDataset([scaler(steps) for steps in sessions], options)
            for scaler, sessions in zip(self.scalers, streams, strict=True)
        ]
        self.targets = Targets(scores, TargetScaler.fit(scores, score_range))

    def choose(self, units: Sequence[Sequence[int]], splits: Sequence[Split]) -> Architecture:
        """Select each stream's form of encoder, and every network's number of epochs, on the folds' held-out rows."""
        options = self.options
        candidates: list[dict[Form, TrainingRun]] = [{} for _ in units]
        for stream, stream_units in enumerate(units):
            for form in options.forms:
                trainers = [
                    self.encoder_trainer(stream, stream_units, form, split, (_CHOOSING, fold))
                    for fold, split in enumerate(splits)
                ]
                candidates[stream][form] = TrainingRun(f"stream{stream}-{form}", trainers, options, options.epochs)
        train_runs([run for by_form in candidates for run in by_form.values()], "Choosing encoders", self.folder)
        forms = [self._best_form(by_form) for by_form in candidates]
        encoder_runs = [by_form[form] for by_form, form in zip(candidates, forms, strict=True)]
        validations = [run.validation for run in encoder_runs]

        fusion_validation = None
        if len(encoder_runs) > 1:
            # Each fold's attention network reads that fold's encoders, which never saw its held-out rows.
            fusions = [
                self.fusion_trainer([run.trainers[fold] for run in encoder_runs], validations, split, (_CHOOSING, fold))
                for fold, split in enumerate(splits)
            ]
            fusion_run = TrainingRun("fusion", fusions, options, options.epochs)
            train_runs([fusion_run], "Choosing the fusion's epochs", self.folder)
            fusion_validation = fusion_run.validation
        return Architecture([list(sizes) for sizes in units], forms, validations, fusion_validation)

    def _best_form(self, runs: dict[Form, TrainingRun]) -> Form:
        """The lowest RMSE or the highest F-score wins, as in the paper. R² breaks a tie."""

        def merit(form: Form) -> tuple[float, float]:
            validation = runs[form].validation
            metric = -validation.figure if self.options.task == "regression" else validation.figure
            return metric, max(validation.skills)

        return max(runs, key=merit)

    def fit(self, architecture: Architecture, seeds: int) -> Ensemble:
        """For each seed, train the chosen encoders and then the attention network, on all rows."""
        rows = np.arange(len(self.targets.scores))
        split = Split(training=rows, held_out=rows[:0])
        encoder_runs = []
        for stream, validation in enumerate(architecture.encoders):
            units, form = architecture.units[stream], architecture.forms[stream]
            trainers = [self.encoder_trainer(stream, units, form, split, (_FITTING, seed)) for seed in range(seeds)]
            encoder_runs.append(TrainingRun(f"stream{stream}", trainers, self.options, validation.epochs))
        train_runs(encoder_runs, "Encoders", self.folder)
        encoders_by_seed = [[run.trainers[seed] for run in encoder_runs] for seed in range(seeds)]

        fusions = []
        if architecture.fusion:
            fusions = [
                self.fusion_trainer(encoders, architecture.encoders, split, (_FITTING, seed))
                for seed, encoders in enumerate(encoders_by_seed)
            ]
            fusion_run = TrainingRun("fusion", fusions, self.options, architecture.fusion.epochs)
            train_runs([fusion_run], "Attention fusion", self.folder)

        members = [
            EnsembleMember(
                encoders=[encoder.network.get_weights() for encoder in encoders],
                fusion=fusions[seed].network.get_weights() if fusions else {},
            )
            for seed, encoders in enumerate(encoders_by_seed)
        ]
        return Ensemble(self.options, architecture, self.scalers, self.targets.scaler, members)

    def encoder_trainer(
        self, stream: int, units: Sequence[int], form: Form, split: Split, run_seed: Sequence[int]
    ) -> EncoderTrainer:
        dataset = self.streams[stream]
        network = StreamEncoder(dataset.dims, units, form, self.options).to(self.device)
        seed = [self.seed, *run_seed, 1 + stream, get_args(Form).index(form)]
        return EpochTrainer(network, dataset, self.targets, split, self.options, seed)

    def fusion_trainer(
        self,
        encoders: Sequence[EncoderTrainer],
        validations: Sequence[ValidationResult],
        split: Split,
        run_seed: Sequence[int],
    ) -> FusionTrainer:
        """The attention network learns from the embeddings of trained encoders, which stay frozen."""
        embeddings, mixers = zip(*thread_map(self._embed, zip(encoders, validations, strict=True)), strict=True)
        dataset = EmbeddingDataset(embeddings, self.streams, mixers)
        network = AttentionFusion([vectors.shape[1] for vectors in embeddings], self.options).to(self.device)
        return EpochTrainer(network, dataset, self.targets, split, self.options, [self.seed, *run_seed, 0, 0])

    def _embed(self, job: tuple[EncoderTrainer, ValidationResult]) -> tuple[np.ndarray, EmbeddingMixer | None]:
        """Return one stream's embeddings of all rows, and what mixes them in training."""
        encoder, validation = job
        rows = encoder.training_rows
        with one_thread(self.device):
            embeddings = encoder.network.embed(encoder.dataset)
            if not self.options.mix_embeddings or len(rows) == 0:
                return embeddings, None
            output = encoder.network.predict(encoder.dataset, rows)
        training_r2, _ = self.targets.validate(output, rows, self.options.task)
        held_out_r2 = validation.skills[validation.epochs - 1]
        return embeddings, EmbeddingMixer(embeddings[rows], training_r2, held_out_r2)
