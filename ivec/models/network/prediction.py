"""Scoring sessions with a stored ensemble."""

from collections.abc import Sequence

import numpy as np
import torch

from ivec.errors import IvecError
from ivec.models.network.layers import AttentionFusion, StreamEncoder
from ivec.models.network.parts import Ensemble, EnsembleMember, NetworkOutput
from ivec.models.network.sequences import EmbeddingDataset, StreamDataset
from ivec.parallel.devices import explain_gpu_memory_errors, one_thread


class Predictor:
    """The networks of an ensemble, loaded on a device. Call it with the sessions' steps.

    Parameters
    ----------
    ensemble : Ensemble
        The result of `NetworkTrainer.fit`.
    device : torch.device
        Where the networks run.
    """

    def __init__(self, ensemble: Ensemble, device: torch.device) -> None:
        self._ensemble = ensemble
        self._device = device
        self._members = [self._load(member) for member in ensemble.members]

    def _load(self, member: EnsembleMember) -> tuple[list[StreamEncoder], AttentionFusion | None]:
        architecture, options = self._ensemble.design, self._ensemble.options
        encoders, fusion = [], None
        try:
            streams = zip(self._ensemble.scalers, architecture.units, architecture.forms, member.encoders, strict=True)
            for scaler, units, form, weights in streams:
                encoders.append(StreamEncoder(len(scaler.mean), units, form, options))
                encoders[-1].set_weights(weights)
            if len(encoders) > 1:
                fusion = AttentionFusion([encoder.embedding_size for encoder in encoders], options)
                fusion.set_weights(member.fusion)
        except RuntimeError, ValueError, IndexError:
            raise IvecError("The model's weights do not fit its network. Copy it again, or rerun stage 6.") from None
        with explain_gpu_memory_errors():
            return [encoder.to(self._device) for encoder in encoders], fusion.to(self._device) if fusion else None

    def __call__(self, streams: Sequence[Sequence[np.ndarray]]) -> list[NetworkOutput]:
        """Return each member's output. `streams` holds each session's steps by stream; no session may lack them all."""
        datasets = [
            StreamDataset([scaler(steps) for steps in sessions], self._ensemble.options)
            for scaler, sessions in zip(self._ensemble.scalers, streams, strict=True)
        ]
        rows = np.arange(len(streams[0]))
        outputs = []
        with one_thread(self._device):
            for encoders, fusion in self._members:
                if fusion is None:
                    outputs.append(encoders[0].predict(datasets[0], rows))
                else:
                    embeddings = [encoder.embed(dataset) for encoder, dataset in zip(encoders, datasets, strict=True)]
                    outputs.append(fusion.predict(EmbeddingDataset(embeddings, datasets), rows))
        return outputs
