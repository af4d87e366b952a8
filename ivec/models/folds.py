"""Stratified folds that keep each speaker in one piece, and weights that count each once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ivec.errors import IvecError


def speaker_folds(speakers: Sequence[str], labels: Sequence[int], *, n_folds: int, seed: int) -> list[int]:
    """The fold of each row, from 0. It depends on the speakers, their labels and the seed, not on the rows' order.

    Every fold holds both classes, so there are fewer than `n_folds` where the smaller class has fewer speakers.
    """
    if n_folds < 2:
        raise IvecError(f"Cross-validation needs at least 2 folds, not {n_folds}. Ask for 2 or more.")
    labels_of: dict[str, set[int]] = defaultdict(set)
    for speaker, label in zip(speakers, labels, strict=True):
        labels_of[speaker].add(label)
    class_sizes = Counter(label for own in labels_of.values() for label in own)
    smallest = min(class_sizes.values()) if len(class_sizes) > 1 else 0
    if smallest < 2:
        raise IvecError(
            "Folds by speaker need at least 2 speakers in each class, but there are "
            f"{class_sizes[0]} with label 0 and {class_sizes[1]} with label 1. Add speakers, or check the labels."
        )
    names = sorted(labels_of)
    order = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    # Speakers with both labels sort between the classes. Each class is then one run, which dealing spreads evenly.
    order.sort(key=lambda speaker: min(labels_of[speaker]) + max(labels_of[speaker]))
    fold_of = {speaker: place % min(n_folds, smallest) for place, speaker in enumerate(order)}
    return [fold_of[speaker] for speaker in speakers]


def speaker_weights(speakers: Sequence[str] | np.ndarray) -> np.ndarray:
    """A weight for each row. Those of a speaker sum to 1."""
    _, places, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / counts[places]
