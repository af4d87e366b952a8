"""Synthetic sounds, and sessions that are made of them."""

import numpy as np
from scipy.signal import lfilter

from ivec.corpus.session import Segment, Session
from ivec.corpus.speech import Speech
from ivec.frontends.base import SessionReader


def vowel(formants, seconds, pitch=(125, 105), rate=16000):
    """Harmonics of a gliding pitch, through resonators."""
    length = round(seconds * rate)
    phase = 2 * np.pi * np.cumsum(np.linspace(*pitch, length)) / rate
    orders = np.arange(1, int(min(rate / 2, 8000) / max(pitch)))
    sound = np.sin(np.outer(phase, orders)) @ (1 / orders)
    for formant, width in zip((*formants, 3400), (70, 100, 150, 250), strict=True):
        radius = np.exp(-np.pi * width / rate)
        sound = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / rate), radius**2], sound)
    fade = np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) / (0.02 * rate), 1)
    return (0.3 * sound / np.abs(sound).max() * fade).astype(np.float32)


def hiss(length, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, length).astype(np.float32)


def session_of(segments, source="turns"):
    segments = tuple(Segment(*segment) for segment in segments)
    return Session(name="301", speaker="301", audio=None, duration=1e4, segments=segments, speech_source=source)


def reader_of(sounds, texts=None, rate=16000):
    """Return a reader of a session that has one sound every 100 s."""
    starts = [100.0 * number for number in range(len(sounds))]
    stops = [start + len(sound) / rate for start, sound in zip(starts, sounds, strict=True)]
    session = session_of(zip(starts, stops, texts or [""] * len(sounds), strict=True))
    return SessionReader(session, None, lambda: Speech(list(sounds), starts, sum(map(len, sounds)) / rate, 0))
