"""Synthetic conversations, and the diarization error rate as NIST defines it."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import soundfile
from scipy.signal import firwin2

from ivec.audio.source import AudioSource
from ivec.audio.synthesis import RATE, Voice


@dataclass(frozen=True)
class Person:
    voice: Voice
    timbre: np.ndarray
    """A filter, which stands for all that the synthesiser's five formants leave out."""

    def speak(self, seconds, rng):
        speech = np.convolve(self.voice.speak(seconds, rng), self.timbre, "same")
        return speech / np.abs(speech).max()


def person(number):
    """People with other numbers differ in pitch, vocal tract, breath and timbre."""
    rng = np.random.default_rng(number)
    formants = np.array([500.0, 1500, 2500, 3500, 4600]) * rng.uniform(0.95, 1.1) * rng.normal(1, 0.03, 5)
    voice = Voice(95 * 2 ** (number * 0.618 % 1 * 1.4), formants, 0.7, rng.uniform(0.01, 0.1), 0.1)
    return Person(voice, firwin2(65, np.linspace(0, 1, 24), 10 ** (rng.normal(0, 6, 24) / 20)))


def converse(people, seed=0, seconds=40, pace=None):
    """Return a track for each named voice, and the turns. `pace` gives each one's mean turn in seconds."""
    rng, turns, at = np.random.default_rng(seed), [], RATE // 2
    tracks = np.zeros((len(people), (seconds + 10) * RATE), np.float32)
    while at < seconds * RATE:
        number = len(turns) % len(people)
        name, voice = list(people.items())[number]
        speech = 0.3 * voice.speak(rng.uniform(0.6, 1.4) * (pace[number] if pace else 2.5), rng)
        tracks[number, at : at + len(speech)] = speech
        turns.append((at / RATE, (at + len(speech)) / RATE, name))
        at += len(speech) + int(rng.uniform(0.2, 0.6) * RATE)
    return tracks[:, :at], turns


def save(path, samples, rate=RATE):
    noise = np.random.default_rng(0).normal(0, 5e-4, samples.shape)
    soundfile.write(path, samples + noise, rate)
    return AudioSource(str(path))


def record(path, people, **options):
    tracks, turns = converse(people, **options)
    return save(path, tracks.sum(axis=0)), turns


def read_rttm(path):
    lines = [line.split() for line in path.read_text().splitlines()]
    return [(float(line[3]), float(line[3]) + float(line[4]), line[7]) for line in lines]


def activity(turns, times):
    names = dict.fromkeys(name for *_, name in turns)
    return {
        name: np.any([(start <= times) & (times < stop) for start, stop, who in turns if who == name], axis=0)
        for name in names
    }


def error_rate(truth, found, *, by_name=False):
    """With a collar of 0.25 s, under the best mapping of names unless they must be the same."""
    times = np.arange(0, max(stop for _, stop, _ in (*truth, *found)), 0.01)
    times = times[np.abs(times[:, None] - np.ravel([turn[:2] for turn in truth])).min(axis=1) > 0.25]
    true, said = activity(truth, times), activity(found, times)
    mappings = [list(true)] if by_name else permutations([*said, *[None] * len(true)], len(true))
    correct = max(
        sum((true[name] & said.get(other, False)).sum() for name, other in zip(true, mapping, strict=True))
        for mapping in mappings
    )
    speaking, claimed = sum(true.values()), sum(said.values())
    return (np.maximum(speaking, claimed).sum() - correct) / speaking.sum()
