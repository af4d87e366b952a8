"""A stored ensemble at work."""

from collections.abc import Sequence

import numpy as np
import torch

from ivec.errors import IvecError
from ivec.models.network.layers import AttentionFusion, Encoder, Network
from ivec.models.network.parts import Ensemble, Member, NetworkOutput
from ivec.models.network.sequences import Embeddings, Sequences
from ivec.parallel.devices import one_thread


class Predictor:
    def __init__(self, ensemble: Ensemble, device: torch.device) -> None:
        self._ensemble, self._device = ensemble, device
        self._members = list(map(self._networks, ensemble.members))

    def _networks(self, member: Member) -> tuple[list[Encoder], Network | None]:
        design, options = self._ensemble.design, self._ensemble.options
        try:
            shapes = zip(self._ensemble.scalers, design.units, design.forms, strict=True)
            encoders = [Encoder(len(scaler.mean), units, form, options) for scaler, units, form in shapes]
            fusions = [AttentionFusion([one.size for one in encoders], options)] if len(encoders) > 1 else []
            for network, weights in zip(
                [*encoders, *fusions], [*member.encoders, *[member.fusion] * len(fusions)], strict=True
            ):
                network.restore(weights)
        except (RuntimeError, ValueError, IndexError):
            raise IvecError("The model's weights do not fit its network. Copy it again, or rerun stage 6.") from None
        return [one.to(self._device) for one in encoders], fusions[0].to(self._device) if fusions else None

    def __call__(self, streams: Sequence[Sequence[np.ndarray]]) -> list[NetworkOutput]:
        """Each member's answers, given each session's steps for each stream. Every session has some stream."""
        pairs = zip(self._ensemble.scalers, streams, strict=True)
        sequences = [Sequences(list(map(scaler, own)), self._ensemble.options) for scaler, own in pairs]
        rows, answers = np.arange(len(streams[0])), []
        with one_thread(self._device):
            for encoders, fusion in self._members:
                if fusion is None:
                    answers.append(encoders[0].answer(sequences[0], rows))
                else:
                    vectors = [encoder.embed(own) for encoder, own in zip(encoders, sequences, strict=True)]
                    answers.append(fusion.answer(Embeddings(vectors, sequences), rows))
        return answers
