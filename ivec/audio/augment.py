"""Makes warped, noisy and otherwise transformed copies of speech, through audiomentations."""

import random
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import audiomentations
import numpy as np
import soxr
from audiomentations.core.transforms_interface import BaseWaveformTransform

from ivec.errors import IvecError, nearest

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
    return np.split(speech, np.cumsum([len(segment) for segment in segments[:-1]]))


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
