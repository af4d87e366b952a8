"""Finds one voice under two names, by speaker verification with a small i-vector system of the study's own.

The system is trained on the training speakers' audio alone. Two speakers are compared by the correlation of their mean
i-vectors, after within-speaker covariance normalisation (Hatch et al., 2006). That correlation is corrected for the
noise in each mean, so that one voice gives nearly 1 however little of it was heard. It must also stand out from each
speaker's correlations with everybody else, as in score normalisation.

References
----------
A. Hatch, S. Kajarekar and A. Stolcke, "Within-class covariance normalization for SVM-based speaker recognition",
Interspeech 2006.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ivec.frontends.acoustic.mel import cepstral_basis
from ivec.models.baum_welch import memory_chunks
from ivec.models.extractor import Inference
from ivec.models.gmm import train_gmm
from ivec.models.total_variability import train_total_variability
from ivec.models.vectors import ClassStats, Normaliser, inverse_root, shrunk
from ivec.screening.spectrogram import BANK, Spectrogram

CEPSTRA, GAUSSIANS, RANK, MIN_POSTERIOR = 24, 32, 80, 0.05
WINDOW_FRAMES = 200
FEWEST_FRAMES, MOST_FRAMES = 2 * WINDOW_FRAMES, 20 * WINDOW_FRAMES
"""A speaker with less speech is not compared, and more than the upper limit is not used."""
FEWEST_SPEAKERS = 10
MOST_TRAINING_WINDOWS, MOST_UBM_FRAMES, MOST_IN_COHORT, SPEAKERS_PER_BLOCK = 1500, 30_000, 400, 256


class Threshold(NamedTuple):
    correlation: float
    deviations: float
    """The pair must lie this many standard deviations above those of other people."""


LIKELY, LENIENT = Threshold(0.65, 3.5), Threshold(0.5, 2.6)
WIDESPREAD_SHARE = 0.3
"""Where this share of the speakers have a `LIKELY` match, voices evidently recur, and the `LENIENT` threshold holds."""


def strict_threshold(speakers: int) -> Threshold:
    """Among more speakers, the nearest stranger is nearer."""
    return Threshold(
        float(np.clip(0.62 + 0.13 * np.log(speakers / 24), 0.62, 0.92)), float(np.clip(np.log(speakers) - 0.3, 3, 5))
    )


class VoiceMatches(NamedTuple):
    groups: list[list[str]]
    """The training speakers who have one voice."""
    in_training: dict[str, str]
    """For a speaker of another split, the training speaker who has the same voice."""
    is_widespread: bool = False
    """If true, so many voices recur that some have surely been missed."""
    compared: int = 0


def voice_frames(spectrogram: Spectrogram, most: int) -> np.ndarray:
    """Return the cepstra of up to `most` of the louder frames. Their mean is kept, since it says much about a voice."""
    energy = spectrogram.energy[: 2 * most]
    loud = np.flatnonzero(energy > np.partition(energy, len(energy) // 4)[len(energy) // 4])[:most]
    cepstra = spectrogram.levels[loud] @ cepstral_basis(BANK.bins, CEPSTRA, False)[1:]
    cepstra[:, 0] -= cepstra[:, 0].sum() / max(len(loud), 1)
    return cepstra.astype(np.float16)


def match_voices(training: Mapping[str, np.ndarray], held_out: Sequence[Mapping[str, np.ndarray]]) -> VoiceMatches:
    """Compare the training speakers with each other, and those of each other split with them.

    Each mapping has the `voice_frames` of a split's speakers. What is found among the training speakers does not depend
    on the other splits.
    """
    names, *others = (
        [name for name, frames in split.items() if len(frames) >= FEWEST_FRAMES] for split in (training, *held_out)
    )
    if len(names) < FEWEST_SPEAKERS:
        return VoiceMatches([], {})
    verifier = _Verifier([training[name] for name in names])
    pairs, is_widespread = verifier.matches(verifier.known, among_known=True)
    groups = [[names[place] for place in group] for group in _clusters(pairs, verifier.known.corrected)]
    in_training: dict[str, str] = {}
    for split, split_names in zip(held_out, others, strict=True):
        if split_names:
            for own, known in verifier.matches(verifier.voices([split[name] for name in split_names]))[0]:
                in_training.setdefault(split_names[own], names[known])
    return VoiceMatches(groups, in_training, is_widespread, len(names))


class _Voices(NamedTuple):
    unit: np.ndarray
    """Each speaker's mean i-vector, at length 1."""
    corrected: np.ndarray
    """The same, at the length with which the dot products are corrected for noise."""


class _Verifier:
    def __init__(self, speakers: Sequence[np.ndarray]) -> None:
        windows = sum(len(frames) // WINDOW_FRAMES for frames in speakers)
        sample = speakers[:: 1 + len(speakers) // (MOST_TRAINING_WINDOWS // 4)]
        share = min(1.0, MOST_TRAINING_WINDOWS / max(windows * len(sample) / len(speakers), 1))
        frames, spans, _ = _windows([part[: max(FEWEST_FRAMES, int(share * len(part)))] for part in sample])
        self.ubm, _ = train_gmm(frames[:: 1 + len(frames) // MOST_UBM_FRAMES], GAUSSIANS, iterations=1, seed=0)
        chunks = memory_chunks(frames, self.ubm.align(frames, MIN_POSTERIOR), spans)
        rank = int(np.clip(len(spans) // 6, 3, RANK))
        self.inference = Inference(train_total_variability(chunks, self.ubm.means, rank, iterations=1, seed=0)[0])
        ivectors, owners = self._ivectors(speakers)
        self.normaliser = Normaliser.fit(ClassStats.of(ivectors, owners))
        by_speaker = ClassStats.of(self.normaliser(ivectors), owners)
        self.centre, self.wccn = by_speaker.means.mean(axis=0), inverse_root(shrunk(by_speaker.within(), 0.2))
        self.known = self._voices(by_speaker)

    def _ivectors(self, speakers: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        ivectors, owners = [], []
        for first in range(0, len(speakers), SPEAKERS_PER_BLOCK):
            frames, spans, block_owners = _windows(speakers[first : first + SPEAKERS_PER_BLOCK])
            ivectors.append(
                self.inference.ivectors(memory_chunks(frames, self.ubm.align(frames, MIN_POSTERIOR), spans))
            )
            owners.append(first + block_owners)
        return np.concatenate(ivectors), np.concatenate(owners)

    def voices(self, speakers: Sequence[np.ndarray]) -> _Voices:
        ivectors, owners = self._ivectors(speakers)
        return self._voices(ClassStats.of(self.normaliser(ivectors), owners))

    def _voices(self, by_speaker: ClassStats) -> _Voices:
        means = ((by_speaker.means - self.centre) @ self.wccn).astype(np.float32)
        squares = (means**2).sum(axis=1, keepdims=True) + 1e-12
        without_noise = np.maximum(squares - means.shape[1] / by_speaker.counts[:, None], 0.3 * squares)
        return _Voices(means / np.sqrt(squares), means / np.sqrt(without_noise, dtype=np.float32))

    def _spread(self, voices: _Voices) -> np.ndarray:
        """Return the median and the deviation of each speaker's cosines with other people, as (2, speakers)."""
        cohort = self.known.unit[:: 1 + len(self.known.unit) // MOST_IN_COHORT]
        nearest_left_out = np.sort(voices.unit @ cohort.T, axis=1)[:, :-1]
        median, high = np.quantile(nearest_left_out, [0.5, 0.85], axis=1)
        return np.array([median, high - median + 1e-6])

    def _candidates(self, voices: _Voices) -> Iterator[np.ndarray]:
        """Yield rows of a speaker, a known speaker, their correlation and its deviations."""
        own, known = self._spread(voices), self._spread(self.known)
        for first in range(0, len(voices.unit), SPEAKERS_PER_BLOCK):
            correlations = voices.corrected[first : first + SPEAKERS_PER_BLOCK] @ self.known.corrected.T
            rows, columns = np.nonzero(correlations > LENIENT.correlation)
            found, rows = correlations[rows, columns], rows + first
            cosines = np.vecdot(voices.unit[rows], self.known.unit[columns])
            deviations = (
                (cosines - own[0, rows]) / own[1, rows] + (cosines - known[0, columns]) / known[1, columns]
            ) / 2
            yield np.column_stack([rows, columns, found, deviations])[deviations > LENIENT.deviations]

    def matches(self, voices: _Voices, *, among_known: bool = False) -> tuple[list[tuple[int, int]], bool]:
        """Return the pairs of a speaker and a known one with the same voice, the surest first, and if they are many."""
        candidates = np.concatenate(list(self._candidates(voices)))
        if among_known:
            candidates = candidates[candidates[:, 0] != candidates[:, 1]]
        candidates = candidates[np.argsort(-candidates[:, 2], kind="stable")]

        def passing(threshold: Threshold) -> np.ndarray:
            return candidates[(candidates[:, 2:] > threshold).all(axis=1), :2].astype(int)

        is_widespread = len(set(passing(LIKELY)[:, 0])) >= max(WIDESPREAD_SHARE * len(voices.unit), 5)
        pairs = passing(LENIENT if is_widespread else strict_threshold(len(self.known.unit)))
        return [(own, known) for own, known in pairs.tolist()], is_widespread


def _windows(speakers: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all frames, the spans of windows within each speaker's, and the speaker of each window."""
    counts = np.array([len(frames) // WINDOW_FRAMES for frames in speakers])
    whole = [frames[: count * WINDOW_FRAMES] for frames, count in zip(speakers, counts, strict=True)]
    spans = WINDOW_FRAMES * (np.arange(counts.sum())[:, None] + [0, 1])
    return np.concatenate(whole, dtype=np.float32), spans, np.repeat(np.arange(len(speakers)), counts)


def _clusters(pairs: Sequence[tuple[int, int]], voices: np.ndarray) -> list[list[int]]:
    """Join the pairs by average linkage, so that a chain of similar voices does not become one person."""
    cluster_of: dict[int, list[int]] = {}
    for pair in pairs:
        first, second = (cluster_of.get(speaker, [speaker]) for speaker in pair)
        if first is not second and voices[first].mean(axis=0) @ voices[second].mean(axis=0) > 0.8 * LENIENT.correlation:
            cluster_of.update(dict.fromkeys(joined := sorted(first + second), joined))
    return [cluster for speaker, cluster in sorted(cluster_of.items()) if speaker == cluster[0]]
