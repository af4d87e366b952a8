"""From a session's frames to the steps that an LSTM reads, and from sessions to a batch of chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.models.network.options import NetworkOptions
from ivec.models.scaling import inverse_deviations

FARTHEST = 5.0  # in deviations: a tracker's glitch must not saturate the gates
BLOCK_STEPS = 256
FURTHER_FIT = 0.1  # the skill on training sessions that the attention network may add to an encoder's


@dataclass(frozen=True)
class Scaler:
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, sessions: Sequence[np.ndarray]) -> "Scaler":
        """Each session weighs the same, however long it is."""
        present = [steps for steps in sessions if len(steps)] or [np.zeros((1, sessions[0].shape[1]))]
        means = np.array([steps.mean(axis=0, dtype=np.float64) for steps in present])
        within = np.mean([steps.var(axis=0, dtype=np.float64) for steps in present], axis=0)
        mean, deviation = means.mean(axis=0), np.sqrt(within + means.var(axis=0))
        scale = inverse_deviations(deviation, mean)
        return cls(mean.astype(np.float32), scale.astype(np.float32))

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return np.clip((steps - self.mean) * self.scale, -FARTHEST, FARTHEST, dtype=np.float32)


@dataclass(frozen=True)
class Stepper:
    frames: int = 1
    """To a step."""
    pooled: bool = False
    """A step is the mean and the deviation of its frames. Otherwise it is the first of them."""
    per_session: bool = False
    """Standardise each session by itself, which erases the speaker's level."""

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        steps = self._pooled(frames) if self.pooled else frames[:: self.frames]
        return Scaler.fit([steps])(steps) if self.per_session else np.array(steps, np.float32)

    def _pooled(self, frames: np.ndarray) -> np.ndarray:
        """Frames that do not fill a last step are left out, unless there are no others."""
        count, dims = frames.shape
        size = max(min(self.frames, count), 1)
        groups = frames[: count - count % size].reshape(-1, size, dims)
        steps = np.empty((len(groups), 2 * dims), np.float32)
        for start in range(0, len(groups), BLOCK_STEPS):
            block, out = groups[start : start + BLOCK_STEPS], steps[start : start + BLOCK_STEPS]
            # From the first frame, so that a constant has no deviation at all.
            centred = block - block[:, :1]
            offsets = centred.mean(axis=1)
            centred -= offsets[:, None]
            out[:, :dims] = block[:, 0] + offsets
            out[:, dims:] = np.sqrt(np.einsum("sfd,sfd->sd", centred, centred) / size)
        return steps


class Sequences:
    """One stream of several sessions. A session that lacks it has no steps."""

    def __init__(self, sessions: Sequence[np.ndarray], options: NetworkOptions) -> None:
        self._steps, self._options = np.concatenate(sessions, dtype=np.float32), options
        self._lengths = np.array([len(steps) for steps in sessions])
        self._ends = np.cumsum(self._lengths)
        self.present, self.dims = self._lengths > 0, self._steps.shape[1]

    def batch(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> tuple[np.ndarray, ...]:
        """Steps (time, chunks, dims), the weight of each output (time, chunks), and owners (sessions, chunks).

        Chunks side by side make a few large matrix products of many small ones, and only a session's last chunk is
        padded. Padding follows the real steps and has no weight, so it changes nothing. `rng` draws for training.
        """
        options, longest = self._options, self._lengths[rows].max()
        length = min(options.chunk or longest, longest)
        starts = [
            np.arange(end - count, end, length)
            for end, count in zip(self._ends[rows], self._lengths[rows], strict=True)
        ]
        if rng and options.max_chunks:
            starts = [rng.permutation(own)[: options.max_chunks] for own in starts]
        owner = np.repeat(np.arange(len(rows)), list(map(len, starts)))
        places, last = np.concatenate(starts) + np.arange(length)[:, None], self._ends[rows][owner] - 1
        counted = places <= last if options.pooling == "mean" else places == np.minimum(places[-1], last)
        weights = counted / np.bincount(owner, counted.sum(axis=0))[owner]
        owners = owner == np.arange(len(rows))[:, None]
        return self._steps.take(np.minimum(places, last), axis=0), weights.astype(np.float32), owners.astype(np.float32)


class Blur:
    """Leaves training embeddings only as telling as those of unheard speakers.

    An encoder knows its training speakers by heart, so attention would go to the stream that is easiest to memorise.
    Mixing in another training session, as kept·own + √(1 - kept²)·other about their mean, keeps the embeddings' spread
    and scales their correlation with the score by `kept`. A skill is about the square of that correlation.
    """

    def __init__(self, taught: np.ndarray, training_skill: float, held_out_skill: float) -> None:
        self._mean = taught.mean(axis=0)
        self._others, held_out_skill = taught - self._mean, max(held_out_skill, 0)
        self._kept = math.sqrt(held_out_skill / (max(training_skill, held_out_skill) + FURTHER_FIT))

    def __call__(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        others = rng.choice(self._others, len(vectors))
        return self._mean + self._kept * (vectors - self._mean) + math.sqrt(1 - self._kept**2) * others


class Embeddings:
    """Each stream's embedding of several sessions, as the attention network reads them."""

    def __init__(
        self, vectors: Sequence[np.ndarray], streams: Sequence[Sequences], blurs: Sequence[Blur | None] = ()
    ) -> None:
        self._vectors, self._blurs = vectors, blurs
        self._has = np.stack([stream.present for stream in streams], axis=1)
        self.present = np.asarray(self._has.any(axis=1))

    def batch(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> tuple[np.ndarray, ...]:
        """Which streams each row has, then each stream's embeddings. `rng` draws for training."""
        vectors = [own[rows] for own in self._vectors]
        if rng:
            vectors = [blur(own, rng) if blur else own for blur, own in zip(self._blurs, vectors, strict=True)]
        return self._has[rows], *vectors
