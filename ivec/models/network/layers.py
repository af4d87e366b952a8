"""The modality encoders, and the attention fusion and estimation networks.

All that is random comes from a NumPy generator that the caller gives. PyTorch's own is shared between threads, and
draws other numbers on a GPU.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ivec.models.network.options import Form, NetworkOptions, Task
from ivec.models.network.parts import NetworkOutput, Weights
from ivec.models.network.sequences import Embeddings, Sequences
from ivec.models.severity_classes import CLASSES

OUTPUTS: dict[Task, int] = {"regression": 1, "classification": CLASSES}
DENSE_UNITS = 32
CPU_BLOCK_STEPS = 4096  # an LSTM's workspace for this many stays in the cache
SCORED_TOGETHER = 16
Random = np.random.Generator | None


class Output(NamedTuple):
    heads: dict[str, Tensor]
    """By task."""
    embedding: Tensor
    attention: Tensor


class Head(nn.Module):
    """Dense and dropout layers, then a linear regression or classification unit."""

    def __init__(self, sizes: Sequence[int], task: Task, dropout: float) -> None:
        super().__init__()
        self.dense = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.out, self.dropout = nn.Linear(sizes[-1], OUTPUTS[task]), dropout

    def forward(self, values: Tensor, rng: Random) -> Tensor:
        for layer in self.dense:
            values = layer(self._dropped(values, rng)).relu()
        return self.out(self._dropped(values, rng))

    def _dropped(self, values: Tensor, rng: Random) -> Tensor:
        if not (rng and self.dropout):
            return values
        kept = (rng.random(values.shape, np.float32) >= self.dropout) / np.float32(1 - self.dropout)
        return values * torch.from_numpy(kept).to(values.device)


class Network(nn.Module):
    heads: nn.ModuleDict

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def initialise(self, rng: np.random.Generator, shares: np.ndarray) -> None:
        """It starts by answering the mean score, and the classes' `shares`."""
        values = {}
        for name, parameter in self.named_parameters():
            is_weight = "weight" in name and not name.endswith("out.weight")
            values[name] = rng.uniform(-1, 1, parameter.shape) * is_weight / np.sqrt(parameter.shape[-1])
            if "bias_ih" in name:
                values[name].reshape(4, -1)[1] = 1  # the forget gate starts open
        if "classification" in self.heads:
            values["heads.classification.out.bias"] = np.log(shares)
        self.restore(values)

    def weights(self) -> Weights:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def restore(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(array, dtype=torch.float32) for name, array in weights.items()})

    def run(self, batch: Sequence[np.ndarray], rng: Random = None) -> Output:
        device = self.device
        return self(*(torch.from_numpy(array).to(device) for array in batch), rng=rng)

    @torch.no_grad()
    def answer(self, examples: Sequences | Embeddings, rows: np.ndarray) -> NetworkOutput:
        parts = []
        for start in range(0, len(rows), SCORED_TOGETHER):
            heads, embedding, attention = self.run(examples.batch(rows[start : start + SCORED_TOGETHER]))
            estimates, logits = (heads.get(task, embedding[:, :0]) for task in OUTPUTS)
            parts.append([one.cpu().numpy() for one in (estimates, logits.softmax(1), embedding, attention)])
        return NetworkOutput(*map(np.concatenate, zip(*parts, strict=True)))


class Stack(nn.ModuleList):
    """LSTM layers, whose outputs are pooled over each session."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__(nn.LSTM(*pair) for pair in pairwise(sizes))

    def forward(self, steps: Tensor, weights: Tensor, owners: Tensor) -> Tensor:
        block = max(CPU_BLOCK_STEPS // len(steps), SCORED_TOGETHER) if steps.is_cpu else steps.shape[1]
        pooled = []
        for values, own in zip(steps.split(block, 1), weights.split(block, 1), strict=True):
            for layer in self:
                values = layer(values)[0]
            pooled.append((values * own[..., None]).sum(0))
        return owners @ torch.cat(pooled)  # a scattered sum would have no fixed order on a GPU


class Encoder(Network):
    def __init__(self, dims: int, units: Sequence[int], form: Form, options: NetworkOptions) -> None:
        super().__init__()
        tasks = [options.task] if form == "single-task" else list(OUTPUTS)
        private = tasks if form == "shared-private" else []
        self.task, self.size = options.task, units[-1] * (2 if private else 1)
        self.shared = Stack([dims, *units])
        self.private = nn.ModuleDict({task: Stack([dims, *units]) for task in private})
        self.heads = nn.ModuleDict({task: Head([self.size, DENSE_UNITS], task, options.dropout) for task in tasks})

    def forward(self, *chunks: Tensor, rng: Random) -> Output:
        shared = self.shared(*chunks)
        own = {task: torch.cat([shared, stack(*chunks)], 1) for task, stack in self.private.items()}
        heads = {task: head(own.get(task, shared), rng) for task, head in self.heads.items()}
        return Output(heads, own.get(self.task, shared), shared[:, :0])

    def embed(self, stream: Sequences) -> np.ndarray:
        """Zeros for a session that lacks the stream."""
        vectors = np.zeros((len(stream.present), self.size), np.float32)
        if stream.present.any():
            vectors[stream.present] = self.answer(stream, np.flatnonzero(stream.present)).embeddings
        return vectors


class AttentionFusion(Network):
    """F = Σ α·projection, where α is a softmax over the streams that a session has."""

    def __init__(self, sizes: Sequence[int], options: NetworkOptions) -> None:
        super().__init__()
        common, attending, *dense = options.fusion_units
        self.projections = nn.ModuleList(nn.Linear(size, common) for size in sizes)
        self.attending, self.out = nn.Linear(len(sizes) * common, attending), nn.Linear(attending, len(sizes))
        self.heads = nn.ModuleDict({options.task: Head([common, *dense], options.task, options.dropout)})

    def forward(self, has: Tensor, *embeddings: Tensor, rng: Random) -> Output:
        projected = [layer(vectors) for layer, vectors in zip(self.projections, embeddings, strict=True)]
        stacked = torch.stack(projected, 1).tanh() * has[..., None]
        attention = self.out(self.attending(stacked.flatten(1)).tanh()).masked_fill(~has, -torch.inf).softmax(1)
        fused = (attention[..., None] * stacked).sum(1)
        return Output({task: head(fused, rng) for task, head in self.heads.items()}, fused, attention)
