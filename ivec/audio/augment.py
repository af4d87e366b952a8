"""Makes warped, noisy, reverberant, compressed and otherwise transformed copies of speech."""

import io
import random
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import audiomentations
import numpy as np
import soundfile
import soxr
from audiomentations.core.transforms_interface import BaseWaveformTransform
from scipy.signal import fftconvolve

from ivec.errors import IvecError, nearest

_MP3_DELAY = 1105  # The encoder and the decoder put this many samples before the first.
_global_generators = threading.Lock()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, from which audiomentations draws, for one thread at a time, and restore them."""
    with _global_generators:
        saved, saved_numpy = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(saved)
            np.random.set_state(saved_numpy)


def warp(segments: list[np.ndarray], rate: int, reach: float, seed: int) -> list[np.ndarray]:
    """Resample each segment and keep the nominal rate, which scales every frequency and the duration.

    Parameters
    ----------
    segments, rate
        Mono samples and their rate.
    reach
        Each segment's factor is drawn from 1 - reach to 1 + reach.
    seed
        The same seed gives the same factors.
    """
    resample = audiomentations.Resample(round(rate * (1 - reach)), round(rate * (1 + reach)), p=1)
    targets = []
    with _seeded(seed):
        for segment in segments:
            resample.randomize_parameters(segment, rate)
            targets.append(resample.parameters["target_sample_rate"])
    # Resample would make this same call through librosa, whose import compiles for 20 s and needs a writable folder.
    return [soxr.resample(segment, rate, target) for segment, target in zip(segments, targets, strict=True)]


def add_noise(segments: list[np.ndarray], rate: int, snr: float, seed: int) -> list[np.ndarray]:
    """Add white noise that has one level throughout the session.

    Parameters
    ----------
    segments, rate
        Mono samples and their rate.
    snr
        The noise lies this many decibels below the mean power of all segments.
    seed
        The same seed gives the same noise.
    """
    speech = np.concatenate(segments)
    gaussian = audiomentations.AddGaussianSNR(snr, snr, p=1)
    with _seeded(seed):
        gaussian.randomize_parameters(speech, rate)
    # The transform would draw the samples from the global generator too, which threads cannot share.
    noise = np.random.Generator(np.random.SFC64(seed)).standard_normal(len(speech), np.float32)
    noise *= gaussian.parameters["noise_std"]
    speech += noise
    return _cut_like(speech, segments)


def _cut_like(joined: np.ndarray, segments: list[np.ndarray]) -> list[np.ndarray]:
    return np.split(joined, np.cumsum(list(map(len, segments))))[:-1]


def reverberate(segments: list[np.ndarray], rate: int, longest_decay: float, seed: int) -> list[np.ndarray]:
    """Put the speech into a simulated room, whose response is the direct sound and then exponentially decaying noise.

    The reverberation time, in which the noise falls by 60 dB, is drawn from `longest_decay` seconds down to a third of
    that. The direct sound lies between 10 dB below the reverberation and 2 dB above it.
    """
    rng = np.random.default_rng(seed)
    length = round(rate * longest_decay * rng.uniform(0.3, 1))
    response = rng.standard_normal(length, np.float32) * np.logspace(0, -3, length, dtype=np.float32)
    response[: rate // 400] = 0  # The first reflection has further to go.
    response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(-10, 2) / 20)
    return _cut_like(fftconvolve(np.concatenate(segments), response / np.linalg.norm(response)), segments)


def compress(segments: list[np.ndarray], rate: int, kilobits: int, _seed: int) -> list[np.ndarray]:
    """Encode the speech as MP3 at so many kilobits per second, and decode it again."""
    import av  # This import is slow.

    speech, coded_rate = np.concatenate(segments), 8000 if rate == 8000 else 16000
    samples = speech if rate == coded_rate else soxr.resample(speech, rate, coded_rate)
    encoder = av.CodecContext.create("libmp3lame", "w")
    assert isinstance(encoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.format = coded_rate, av.AudioLayout("mono"), av.AudioFormat("fltp")
    encoder.bit_rate, encoder.options = 1000 * kilobits, {"compression_level": "7"}  # The default is five times slower.
    padded = np.pad(samples, (0, coded_rate // 2))  # A decoder cannot recognise a stream of very few frames.
    frame = av.AudioFrame.from_ndarray(padded[None], format="fltp", layout="mono")
    frame.sample_rate = coded_rate
    stream = b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
    decoded = soundfile.read(io.BytesIO(stream), dtype="float32")[0][_MP3_DELAY:]
    return _cut_like(decoded if rate == coded_rate else soxr.resample(decoded, coded_rate, rate), segments)


def build_transform(description: Mapping[str, Any]) -> BaseWaveformTransform:
    """Build an audiomentations transform.

    Parameters
    ----------
    description
        The name of its class under "name", and its arguments. Unless `p` is among them, it is always applied.
    """
    known = {
        name: kind
        for name, kind in vars(audiomentations).items()
        if isinstance(kind, type) and issubclass(kind, BaseWaveformTransform)
    }
    arguments = {"p": 1.0, **description}
    name = str(arguments.pop("name", ""))
    if name not in known:
        raise IvecError(
            f"augment.transforms: audiomentations has no transform named '{name}'. "
            f'Did you mean {{name = "{nearest(name, known)}"}}?'
        )
    try:
        return known[name](**arguments)
    except (TypeError, ValueError, AssertionError, ImportError) as error:
        raise IvecError(
            f"augment.transforms: {name} cannot be used: {str(error) or 'an argument is out of range'}."
        ) from None


def transform(segments: list[np.ndarray], rate: int, description: Mapping[str, Any], seed: int) -> list[np.ndarray]:
    """Apply the transform that `build_transform` makes of `description`, with new parameters for each segment."""
    with _seeded(seed):
        built = build_transform(description)
        try:
            return [built(segment.copy(), rate).astype(np.float32, copy=False) for segment in segments]
        except Exception as error:
            raise IvecError(f"augment.transforms: {description['name']} failed: {error}. Correct or drop it.") from None
