"""The network's inputs: frames are pooled into the steps that an LSTM reads, and sessions are cut into chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.models.network.options import NetworkOptions
from ivec.models.scaling import inverse_deviations

CLIP_DEVIATIONS = 5.0  # Inputs are clipped, so that a tracker's glitch cannot saturate the gates.
BLOCK_STEPS = 256
FUSION_OVERFIT = 0.1  # The attention network is expected to add this much to an encoder's R² on training sessions.


@dataclass(frozen=True)
class InputScaler:
    """Standardises and clips each dimension of a stream."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, sessions: Sequence[np.ndarray]) -> InputScaler:
        """Each session has the same weight, however long it is."""
        present = [steps for steps in sessions if len(steps)] or [np.zeros((1, sessions[0].shape[1]))]
        means = np.array([steps.mean(axis=0, dtype=np.float64) for steps in present])
        within = np.mean([steps.var(axis=0, dtype=np.float64) for steps in present], axis=0)
        mean, deviation = means.mean(axis=0), np.sqrt(within + means.var(axis=0))
        scale = inverse_deviations(deviation, mean)
        return cls(mean.astype(np.float32), scale.astype(np.float32))

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return np.clip((steps - self.mean) * self.scale, -CLIP_DEVIATIONS, CLIP_DEVIATIONS, dtype=np.float32)


@dataclass(frozen=True)
class Stepper:
    """Downsamples a session's frames to the time steps of an LSTM."""

    frames: int = 1
    """The number of frames in a step."""
    pooled: bool = False
    """If true, a step is the mean and the standard deviation of its frames. Otherwise it is the first of them."""
    per_session: bool = False
    """If true, each session is standardised by itself, which removes the speaker's mean and variance."""

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        steps = self._pool(frames) if self.pooled else frames[:: self.frames]
        return InputScaler.fit([steps])(steps) if self.per_session else np.array(steps, np.float32)

    def _pool(self, frames: np.ndarray) -> np.ndarray:
        """Frames that do not fill a last step are left out, unless there are no others."""
        count, dims = frames.shape
        size = max(min(self.frames, count), 1)
        groups = frames[: count - count % size].reshape(-1, size, dims)
        steps = np.empty((len(groups), 2 * dims), np.float32)
        for start in range(0, len(groups), BLOCK_STEPS):
            block, out = groups[start : start + BLOCK_STEPS], steps[start : start + BLOCK_STEPS]
            # Subtracting the first frame gives a constant a deviation of exactly zero.
            centred = block - block[:, :1]
            offsets = centred.mean(axis=1)
            centred -= offsets[:, None]
            out[:, :dims] = block[:, 0] + offsets
            out[:, dims:] = np.sqrt(np.einsum("sfd,sfd->sd", centred, centred) / size)
        return steps


class StreamDataset:
    """One stream of several sessions, as an encoder reads it. A session that lacks the stream has no steps."""

    def __init__(self, sessions: Sequence[np.ndarray], options: NetworkOptions) -> None:
        self._options = options
        self._steps = np.concatenate(sessions, dtype=np.float32)
        self._lengths = np.array([len(steps) for steps in sessions])
        self._ends = np.cumsum(self._lengths)
        self.present = self._lengths > 0
        self.dims = self._steps.shape[1]

    def batch(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> tuple[np.ndarray, ...]:
        """Cut the sessions in `rows` into chunks. In training, `rng` draws up to `max_chunks` of each session.

        Returns the steps (time, chunks, dims), the weight of each output in its session's mean (time, chunks), and
        a matrix (sessions, chunks) that is 1 where the chunk belongs to the session.

        Chunks side by side turn many small matrix products into a few large ones, and only a session's last chunk
        is padded. Padding follows the real steps and has no weight, so it changes nothing.
        """
        options = self._options
        ends, lengths = self._ends[rows], self._lengths[rows]
        chunk_length = min(options.chunk, lengths.max()) if options.chunk else lengths.max()
        starts = [np.arange(end - length, end, chunk_length) for end, length in zip(ends, lengths, strict=True)]
        if rng and options.max_chunks:
            starts = [rng.permutation(session_starts)[: options.max_chunks] for session_starts in starts]
        session_of_chunk = np.repeat(np.arange(len(rows)), [len(session_starts) for session_starts in starts])
        indices = np.concatenate(starts) + np.arange(chunk_length)[:, None]
        last_index = ends[session_of_chunk] - 1
        if options.pooling == "mean":
            is_pooled = indices <= last_index
        else:
            is_pooled = indices == np.minimum(indices[-1], last_index)
        pooled_per_session = np.bincount(session_of_chunk, weights=is_pooled.sum(axis=0))
        weights = is_pooled / pooled_per_session[session_of_chunk]
        membership = session_of_chunk == np.arange(len(rows))[:, None]
        steps = self._steps.take(np.minimum(indices, last_index), axis=0)
        return steps, weights.astype(np.float32), membership.astype(np.float32)


class EmbeddingMixer:
    """Adds noise to training embeddings, until they predict the score only as well as those of unseen speakers do.

    An encoder overfits its training speakers, so attention would go to the stream that is easiest to memorise.
    About their mean, each embedding x becomes w·x + √(1 - w²)·y, where y is that of a random training session. This
    keeps the embeddings' variance, and scales their correlation with the score by w, and so their R² by w².

    Qureshi et al. do not do this. `NetworkOptions.mix_embeddings` turns it off.
    """

    def __init__(self, training_embeddings: np.ndarray, training_r2: float, held_out_r2: float) -> None:
        self._mean = training_embeddings.mean(axis=0)
        self._centred = training_embeddings - self._mean
        held_out_r2 = max(held_out_r2, 0)
        self._weight = math.sqrt(held_out_r2 / (max(training_r2, held_out_r2) + FUSION_OVERFIT))

    def __call__(self, embeddings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        others = rng.choice(self._centred, len(embeddings))
        return self._mean + self._weight * (embeddings - self._mean) + math.sqrt(1 - self._weight**2) * others


class EmbeddingDataset:
    """Each stream's embeddings of several sessions, as the attention network reads them."""

    def __init__(
        self,
        embeddings: Sequence[np.ndarray],
        streams: Sequence[StreamDataset],
        mixers: Sequence[EmbeddingMixer | None] = (),
    ) -> None:
        self._embeddings = embeddings
        self._mixers = mixers
        self._has_stream = np.stack([stream.present for stream in streams], axis=1)
        self.present = np.asarray(self._has_stream.any(axis=1))

    def batch(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> tuple[np.ndarray, ...]:
        """Return a mask of the streams that each row has, then each stream's embeddings. Training gives `rng`."""
        batches = [embeddings[rows] for embeddings in self._embeddings]
        if rng:
            for stream, mixer in enumerate(self._mixers):
                if mixer:
                    batches[stream] = mixer(batches[stream], rng)
        return self._has_stream[rows], *batches
