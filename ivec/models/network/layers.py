"""The modality encoders, the attention fusion network and the estimation network of Qureshi et al. (2019).

All randomness comes from a NumPy generator that the caller gives. PyTorch's own is shared between threads, and
draws other numbers on a GPU. The names of the modules' attributes are stored in model.h5, as the weights' names.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ivec.models.network.options import Form, NetworkOptions, Task
from ivec.models.network.parts import NetworkOutput, Weights
from ivec.models.network.sequences import EmbeddingDataset, StreamDataset
from ivec.models.severity_classes import CLASSES

OUTPUT_SIZES: dict[Task, int] = {"regression": 1, "classification": CLASSES}
DENSE_UNITS = 32
CPU_BLOCK_STEPS = 4096  # An LSTM's workspace for this many steps stays in the processor's cache.
CPU_BLOCK_MIN_CHUNKS = 16
CUDNN_MAX_STEPS = 65_535  # cuDNN's LSTM refuses a longer sequence.
PREDICTION_BATCH = 16


class ForwardResult(NamedTuple):
    heads: dict[str, Tensor]
    """The output of each task's head."""
    embedding: Tensor
    attention: Tensor


class Head(nn.Module):
    """Dense and dropout layers, then a linear regression or classification unit."""

    def __init__(self, sizes: Sequence[int], task: Task, dropout: float) -> None:
        super().__init__()
        self.dense = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes))
        self.out = nn.Linear(sizes[-1], OUTPUT_SIZES[task])
        self.dropout = dropout

    def forward(self, values: Tensor, rng: np.random.Generator | None) -> Tensor:
        for layer in self.dense:
            values = layer(self._apply_dropout(values, rng)).relu()
        return self.out(self._apply_dropout(values, rng))

    def _apply_dropout(self, values: Tensor, rng: np.random.Generator | None) -> Tensor:
        if rng is None or not self.dropout:
            return values
        mask = (rng.random(values.shape, np.float32) >= self.dropout) / np.float32(1 - self.dropout)
        return values * torch.from_numpy(mask).to(values.device)


class Network(nn.Module):
    """The base of the encoders and the attention network, whose weights, inputs and outputs are NumPy arrays."""

    heads: nn.ModuleDict

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def initialise(self, rng: np.random.Generator, class_priors: np.ndarray) -> None:
        """Draw the weights. The output layers' are zero, so that it first predicts the mean score and the priors."""
        weights = {}
        for name, parameter in self.named_parameters():
            weights[name] = rng.uniform(-1, 1, parameter.shape) / np.sqrt(parameter.shape[-1])
            if "weight" not in name or name.endswith("out.weight"):
                weights[name][:] = 0
            if "bias_ih" in name:
                weights[name].reshape(4, -1)[1] = 1  # The forget gate, the second of four, starts open.
        if "classification" in self.heads:
            weights["heads.classification.out.bias"] = np.log(class_priors)
        self.set_weights(weights)

    def get_weights(self) -> Weights:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def set_weights(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(array, dtype=torch.float32) for name, array in weights.items()})

    def run(self, batch: Sequence[np.ndarray], rng: np.random.Generator | None = None) -> ForwardResult:
        """Make a forward pass over a dataset's batch, with dropout if `rng` is given."""
        device = self.device
        return self(*(torch.from_numpy(array).to(device) for array in batch), rng=rng)

    @torch.no_grad()
    def predict(self, dataset: StreamDataset | EmbeddingDataset, rows: np.ndarray) -> NetworkOutput:
        outputs = []
        for start in range(0, len(rows), PREDICTION_BATCH):
            heads, embedding, attention = self.run(dataset.batch(rows[start : start + PREDICTION_BATCH]))
            no_columns = embedding[:, :0]
            estimates = heads.get("regression", no_columns)
            probabilities = heads.get("classification", no_columns).softmax(1)
            tensors = estimates, probabilities, embedding, attention
            outputs.append(NetworkOutput(*(tensor.cpu().numpy() for tensor in tensors)))
        return NetworkOutput.concatenate(outputs)


def _run_lstm(lstm: nn.Module, steps: Tensor) -> Tensor:
    """Return the outputs at every step. A sequence that is too long for cuDNN is read in parts, with its state kept."""
    if len(steps) <= CUDNN_MAX_STEPS:
        return lstm(steps)[0]
    outputs, state = [], None
    for part in steps.split(CUDNN_MAX_STEPS):
        output, state = lstm(part, state)
        outputs.append(output)
    return torch.cat(outputs)


class LstmStack(nn.ModuleList):
    """LSTM layers, whose outputs are averaged over each session. `StreamDataset.batch` describes the inputs."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__(nn.LSTM(inputs, outputs) for inputs, outputs in pairwise(sizes))

    def forward(self, steps: Tensor, weights: Tensor, membership: Tensor) -> Tensor:
        length, chunks, _ = steps.shape
        block_chunks = max(CPU_BLOCK_STEPS // length, CPU_BLOCK_MIN_CHUNKS) if steps.is_cpu else chunks
        pooled = []
        for values, block_weights in zip(steps.split(block_chunks, 1), weights.split(block_chunks, 1), strict=True):
            for lstm in self:
                values = _run_lstm(lstm, values)
            pooled.append((values * block_weights[..., None]).sum(0))
        return membership @ torch.cat(pooled)  # A scattered sum would have no fixed order on a GPU.


class StreamEncoder(Network):
    """The paper's modality encoder: single-task, fully-shared or shared-private (its Figure 1)."""

    def __init__(self, dims: int, units: Sequence[int], form: Form, options: NetworkOptions) -> None:
        super().__init__()
        tasks = [options.task] if form == "single-task" else list(OUTPUT_SIZES)
        private_tasks = tasks if form == "shared-private" else []
        self.task = options.task
        self.embedding_size = 2 * units[-1] if private_tasks else units[-1]
        self.shared = LstmStack([dims, *units])
        self.private = nn.ModuleDict({task: LstmStack([dims, *units]) for task in private_tasks})
        head_sizes = [self.embedding_size, DENSE_UNITS]
        self.heads = nn.ModuleDict({task: Head(head_sizes, task, options.dropout) for task in tasks})

    def forward(self, *batch: Tensor, rng: np.random.Generator | None) -> ForwardResult:
        shared = self.shared(*batch)
        embeddings = dict.fromkeys(self.heads, shared)
        for task, private in self.private.items():
            embeddings[task] = torch.cat([shared, private(*batch)], 1)
        heads = {task: head(embeddings[task], rng) for task, head in self.heads.items()}
        return ForwardResult(heads, embeddings[self.task], attention=shared[:, :0])

    def embed(self, stream: StreamDataset) -> np.ndarray:
        """Return each session's embedding, which is zero where the session lacks the stream."""
        embeddings = np.zeros((len(stream.present), self.embedding_size), np.float32)
        if stream.present.any():
            embeddings[stream.present] = self.predict(stream, np.flatnonzero(stream.present)).embeddings
        return embeddings


class AttentionFusion(Network):
    """The paper's attention fusion network (its Figure 2), followed by its estimation network.

    The fused vector is F = Σ α·projection, where α is a softmax over the streams that a session has.
    """

    def __init__(self, embedding_sizes: Sequence[int], options: NetworkOptions) -> None:
        super().__init__()
        common_size, attention_size, *dense_sizes = options.fusion_units
        streams = len(embedding_sizes)
        self.projections = nn.ModuleList(nn.Linear(size, common_size) for size in embedding_sizes)
        self.attending = nn.Linear(streams * common_size, attention_size)
        self.out = nn.Linear(attention_size, streams)
        self.heads = nn.ModuleDict({options.task: Head([common_size, *dense_sizes], options.task, options.dropout)})

    def forward(self, has_stream: Tensor, *embeddings: Tensor, rng: np.random.Generator | None) -> ForwardResult:
        projected = [layer(vectors) for layer, vectors in zip(self.projections, embeddings, strict=True)]
        stacked = torch.stack(projected, 1).tanh() * has_stream[..., None]
        logits = self.out(self.attending(stacked.flatten(1)).tanh())
        attention = logits.masked_fill(~has_stream, -torch.inf).softmax(1)
        fused = (attention[..., None] * stacked).sum(1)
        return ForwardResult({task: head(fused, rng) for task, head in self.heads.items()}, fused, attention)
