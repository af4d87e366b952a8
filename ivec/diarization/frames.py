"""Reads a recording, a minute at a time, into the frames that every later step works on."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import soxr

from ivec.audio.reading import Recording, open_recording
from ivec.audio.source import AudioSource, Channel
from ivec.diarization.profiles import MEL_BANDS
from ivec.frontends.acoustic.mel import MelBank
from ivec.frontends.acoustic.pitch import track_pitch
from ivec.frontends.acoustic.spectrum import frame_count, log_energies

RATE = 16000
FRAMES_PER_SECOND = 100
BANK = MelBank(RATE, bins=MEL_BANDS, low_hz=60, high_hz=7600)
LOWEST_PITCH_HZ, HIGHEST_PITCH_HZ = 60, 500

SAMPLED_RECORDINGS, OPENING_SECONDS = 24, 200
_READ_SECONDS = 60


class Frames(NamedTuple):
    """What is measured every 10 ms of one channel."""

    log_mel: np.ndarray
    """The natural logarithm of the power in each mel band, of shape (frames, bands)."""
    pitch: np.ndarray
    """F0 in octaves above 1 Hz, or NaN where the frame is unvoiced."""


def measure(samples: np.ndarray) -> Frames:
    """Return the frames of mono samples at 16 kHz."""
    log_mel = log_energies(samples, BANK)[:, 1:]
    hertz, _ = track_pitch(samples, RATE, LOWEST_PITCH_HZ, HIGHEST_PITCH_HZ, np.zeros(len(log_mel)))
    return Frames(np.ascontiguousarray(log_mel), np.log2(hertz).astype(np.float32))


def read_frames(source: AudioSource, channel: Channel = "mix", *, start: float = 0, seconds: float = np.inf) -> Frames:
    """Return the frames of one channel of a recording, or of so many `seconds` of it from `start`."""
    parts, pending = [], np.zeros(0, np.float32)
    with open_recording(source, channel) as recording:
        for samples in _resampled(recording, start, seconds):
            pending = np.concatenate([pending, samples])
            parts.append(measure(pending))
            pending = pending[frame_count(len(pending), RATE) * BANK.hop_length :]
    return Frames(*map(np.concatenate, zip(*parts, strict=True)))


def opening_frames(source: AudioSource, channel: Channel) -> Frames:
    """Return the frames of a recording's first minutes. Training the diarizer and finding interviewers share them."""
    if source.array:  # The cache would keep the caller's samples in memory.
        return read_frames(source, channel, seconds=OPENING_SECONDS)
    return _cached_opening(source, channel, source.stamp())


@lru_cache(maxsize=SAMPLED_RECORDINGS)
def _cached_opening(source: AudioSource, channel: Channel, _stamp: str) -> Frames:
    return read_frames(source, channel, seconds=OPENING_SECONDS)


def _resampled(recording: Recording, start: float, seconds: float) -> Iterator[np.ndarray]:
    rate = recording.info.rate
    end, step = int(min(recording.info.length, (start + seconds) * rate)), _READ_SECONDS * rate
    resampler = soxr.ResampleStream(rate, RATE, 1, quality="MQ")
    for first in range(int(start * rate), end, step):
        samples = recording.read(first, min(first + step, end))
        yield samples if rate == RATE else resampler.resample_chunk(samples, last=first + step >= end)
