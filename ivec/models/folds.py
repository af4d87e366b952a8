"""Stratified folds that never divide a speaker, and weights that count each speaker once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ivec.errors import IvecError

_ATTEMPTS = 100


def speaker_folds(speakers: Sequence[str], labels: Sequence[int], *, n_folds: int, seed: int) -> list[int]:
    """Return each row's fold, from 0. It depends on the speakers, their labels and the seed, and not on their order.

    The classes are spread evenly, and there are fewer than `n_folds` where the smallest class has fewer speakers.
    """
    _check_count(n_folds)
    labels_of: dict[str, set[int]] = defaultdict(set)
    for speaker, label in zip(speakers, labels, strict=True):
        labels_of[speaker].add(label)
    class_sizes = Counter(label for speaker_labels in labels_of.values() for label in speaker_labels)
    smallest = min(class_sizes.values()) if len(class_sizes) > 1 else 0
    if smallest < 2:
        sizes = " and ".join(f"{class_sizes[label]} with label {label}" for label in sorted({0, 1, *class_sizes}))
        raise IvecError(
            f"Folds by speaker need at least 2 speakers in each class, but there are {sizes}. "
            "Add speakers, or check the labels."
        )
    names, rng, n_folds = sorted(labels_of), np.random.default_rng(seed), min(n_folds, smallest)
    for _ in range(_ATTEMPTS):
        order = [names[index] for index in rng.permutation(len(names))]
        # Speakers with two labels sort between those classes. Each class is then one run, dealt evenly to the folds.
        order.sort(key=lambda speaker: fmean(labels_of[speaker]))
        fold_of = {speaker: position % n_folds for position, speaker in enumerate(order)}
        # With more than two classes, the runs can be broken, and a rare class can fall into one fold.
        folds_with_class = Counter(label for label, _ in set(zip(labels, map(fold_of.get, speakers), strict=True)))
        if min(folds_with_class.values()) > 1:
            return [fold_of[speaker] for speaker in speakers]
    raise IvecError("The speakers cannot be divided so that every class is left to train on. Merge the rarest classes.")


def score_folds(speakers: Sequence[str], scores: Sequence[float], *, n_folds: int, seed: int) -> list[int]:
    """Return each row's fold for a regression. Every fold gets low, middling and high scores alike."""
    _check_count(n_folds)
    names, speaker_of_row = np.unique(speakers, return_inverse=True)
    if len(names) < 2:
        raise IvecError("Folds by speaker need at least 2 speakers. Add speakers, or check the speaker column.")
    means = np.bincount(speaker_of_row, scores) / np.bincount(speaker_of_row)
    rng, n_folds = np.random.default_rng(seed), min(n_folds, len(names))
    by_score = np.lexsort([rng.permutation(len(names)), means.round(9)])
    rounds = [rng.permutation(n_folds) for _ in range(0, len(names), n_folds)]
    fold_of = np.empty(len(names), int)
    fold_of[by_score] = np.concatenate(rounds)[: len(names)]
    return fold_of[speaker_of_row].tolist()


def _check_count(n_folds: int) -> None:
    if n_folds < 2:
        raise IvecError(f"Cross-validation needs at least 2 folds, not {n_folds}. Ask for 2 or more.")


def speaker_weights(speakers: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return a weight for each row, such that a speaker's weights sum to 1."""
    _, speaker_indices, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / counts[speaker_indices]
