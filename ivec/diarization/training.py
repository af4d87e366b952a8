"""Learns a diarizer's UBM and total-variability matrix from audio that has no labels."""

from collections.abc import Sequence

import numpy as np

from ivec.audio.source import AudioSource, Channel
from ivec.diarization.blocks import CEPSTRA, cut_blocks
from ivec.diarization.diarizer import MIN_POSTERIOR, Diarizer
from ivec.diarization.frames import OPENING_SECONDS, SAMPLED_RECORDINGS, opening_frames, read_frames
from ivec.diarization.speech import find_speech
from ivec.errors import IvecError
from ivec.models.baum_welch import memory_chunks
from ivec.models.gmm import train_gmm
from ivec.models.total_variability import train_total_variability
from ivec.parallel import serial_blas, thread_map

SECONDS_IN_ALL = 3600
MOST_GAUSSIANS, FRAMES_PER_GAUSSIAN = 32, 500
MOST_UBM_FRAMES = 50_000
RANK = 30
WINDOW_FRAMES = 200
ITERATIONS = 3


def evenly_spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Return at most so many items, at equal steps from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(len(items), most)).astype(int)]


def train_diarizer(recordings: Sequence[AudioSource], channel: Channel = "mix") -> Diarizer:
    """Learn a diarizer from the first minutes of an evenly spread sample of the recordings. No labels are used."""

    def speech_cepstra(recording: AudioSource) -> np.ndarray:
        try:
            if (seconds := SECONDS_IN_ALL / len(sample)) <= OPENING_SECONDS:
                frames = opening_frames(recording, channel)
            else:
                frames = read_frames(recording, channel, seconds=seconds)
        except IvecError:  # It is reported when the recording is diarized or its features are computed.
            return np.zeros((0, CEPSTRA), np.float32)
        return cut_blocks(frames, find_speech(frames)).cepstra

    sample = evenly_spread(recordings, SAMPLED_RECORDINGS)
    with serial_blas:
        return train_on_cepstra(list(thread_map(speech_cepstra, sample)))


def train_on_cepstra(recordings: Sequence[np.ndarray]) -> Diarizer:
    """Learn a diarizer from the cepstra of each recording's speech. It knows no interviewer yet."""
    frames = np.concatenate([np.zeros((0, CEPSTRA), np.float32), *recordings])
    if len(frames) < 2 * WINDOW_FRAMES:  # Any model will do, since so little speech is never split into voices.
        frames = np.random.default_rng(0).normal(0, 20, (2 * WINDOW_FRAMES, CEPSTRA)).astype(np.float32)
    size = max(1, min(len(frames) // FRAMES_PER_GAUSSIAN, MOST_GAUSSIANS))
    ubm, _ = train_gmm(frames[:: 1 + len(frames) // MOST_UBM_FRAMES], size, iterations=ITERATIONS, seed=0)

    shift = WINDOW_FRAMES if len(frames) > 2 * MOST_UBM_FRAMES else WINDOW_FRAMES // 4
    starts = np.arange(0, len(frames) - WINDOW_FRAMES + 1, shift)
    windows = memory_chunks(frames, ubm.align(frames, MIN_POSTERIOR), np.stack([starts, starts + WINDOW_FRAMES], 1))
    rank = min(max(2, len(frames) // (2 * WINDOW_FRAMES)), RANK)
    extractor, _ = train_total_variability(windows, ubm.means, rank, iterations=ITERATIONS, seed=0)
    whitening = np.linalg.cholesky(extractor.precisions)
    return Diarizer(ubm, extractor.means.astype(np.float32), whitening, whitening.mT @ extractor.loadings)
