"""The options of the network and its training. Every command imports this module, so it imports nothing slow."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Task = Literal["regression", "classification"]
Form = Literal["single-task", "fully-shared", "shared-private"]
_Units = Annotated[int, Meta(ge=1, le=4096)]
_Count = Annotated[int, Meta(ge=1, le=10_000)]


class NetworkOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These are settings of the section `multitask`, which docs/systems.md describes."""

    task: Task = "regression"
    """What the estimation network and a single-task encoder learn, and what encoders are chosen by."""
    forms: Annotated[tuple[Form, ...], Meta(min_length=1)] = ("fully-shared", "shared-private")
    """The kinds of encoder that are tried for each stream."""
    chunk: Annotated[int, Meta(ge=0)] = 16
    """The steps that an LSTM reads before its state is reset; 0 is the whole session."""
    max_chunks: Annotated[int, Meta(ge=0)] = 16
    """An epoch draws this many of a session's chunks; 0 takes all, as scoring does."""
    pooling: Literal["mean", "last"] = "mean"
    """Which of a chunk's outputs are averaged over the session: all, or the last."""
    fusion_units: tuple[_Units, _Units, _Units, _Units] = (450, 300, 310, 83)
    """The sizes of the projections, the attention layer, and the estimation network's two layers."""
    mix_embeddings: bool = True
    """Train the attention network on embeddings that are mixed with other sessions'. Qureshi et al. do not."""
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.25
    epochs: _Count = 40
    """The most epochs that are tried."""
    patience: _Count = 8
    batch: _Count = 8
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.003
    fusion_learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.0003
