"""Stratified folds that never divide a speaker, and weights that count each speaker once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ivec.errors import IvecError


def speaker_folds(speakers: Sequence[str], labels: Sequence[int], *, n_folds: int, seed: int) -> list[int]:
    """Return each row's fold, from 0. It depends on the speakers, their labels and the seed, and not on their order.

    Every fold holds both classes, so there are fewer than `n_folds` where the smaller class has fewer speakers.
    """
    if n_folds < 2:
        raise IvecError(f"Cross-validation needs at least 2 folds, not {n_folds}. Ask for 2 or more.")
    labels_of: dict[str, set[int]] = defaultdict(set)
    for speaker, label in zip(speakers, labels, strict=True):
        labels_of[speaker].add(label)
    class_sizes = Counter(label for speaker_labels in labels_of.values() for label in speaker_labels)
    smallest = min(class_sizes.values()) if len(class_sizes) > 1 else 0
    if smallest < 2:
        raise IvecError(
            "Folds by speaker need at least 2 speakers in each class, but there are "
            f"{class_sizes[0]} with label 0 and {class_sizes[1]} with label 1. Add speakers, or check the labels."
        )
    names = sorted(labels_of)
    order = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    # Speakers with both labels sort between the classes. Each class is then one run, dealt evenly to the folds.
    order.sort(key=lambda speaker: min(labels_of[speaker]) + max(labels_of[speaker]))
    n_folds = min(n_folds, smallest)
    fold_of = {speaker: position % n_folds for position, speaker in enumerate(order)}
    return [fold_of[speaker] for speaker in speakers]


def speaker_weights(speakers: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return a weight for each row, such that a speaker's weights sum to 1."""
    _, speaker_indices, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / counts[speaker_indices]
