"""Scoring speaker-verification trials, and calibrating the scores on training speakers who are held out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ivec.models.calibration import LinearModel, class_balanced, fit_calibration
from ivec.models.defaults import WHITENING_SHRINKAGE
from ivec.models.domain_adaptation import covariance_of
from ivec.models.plda import TwoCovariancePlda, train_plda
from ivec.models.vectors import ClassStats, Normaliser, inverse_root, length_normalise, paired_products, shrunk

FEWEST_SPEAKERS = 6
"""Calibration needs so many training speakers who have two utterances or more."""
FEWEST_TO_RESERVE, _SPEAKERS_PER_RESERVED, _MOST_RESERVED = 24, 10, 40
_FOLD_ITERATIONS = 1
_FOLD_SPEAKERS, _SPEAKER_UTTERANCES, _FOLD_TRIALS = 100, 20, 1500
_DIMS_CUBED_IN_ALL_FOLDS = 5 * 128**3


def trial_factors(
    plda: TwoCovariancePlda | None, means: np.ndarray, counts: np.ndarray, tests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each enrolment and one for each test vector, whose dot product is that trial's score.

    An enrolment is the mean of `counts` vectors. The score is PLDA's log-likelihood ratio or, without `plda`, a cosine.
    """
    if plda is None:
        return length_normalise(means), length_normalise(tests) / tests.shape[1]
    return plda.factors(means, counts, tests)


def reserved_speakers(speakers: Sequence[str], seed: int) -> list[str]:
    """Choose the speakers whom T must not hear, so that calibration can learn from them. A small corpus spares none.

    `speakers` has the speaker of each utterance.
    """
    usable = sorted(speaker for speaker, count in Counter(speakers).items() if count > 1)
    if len(usable) < FEWEST_TO_RESERVE:
        return []
    count = np.clip(len(usable) // _SPEAKERS_PER_RESERVED, FEWEST_SPEAKERS, _MOST_RESERVED)
    return sorted(usable[place] for place in np.random.default_rng(seed).permutation(len(usable))[:count])


def calibrate_trials(
    utterances: ClassStats,
    speakers: np.ndarray,
    *,
    folds: int,
    cosine: bool,
    rank: int,
    smoothing: float,
    rewhiten: bool = False,
    unheard: Sequence[int] = (),
) -> LinearModel | None:
    """Learn the line from scores to log-likelihood ratios, or return None if there are too few speakers.

    Each fold of speakers is left out of a PLDA, which then scores pairs of their utterances. Two numbers need little
    data, so a fold has one iteration and a sample of trials, and a model of many dimensions leaves some folds out.

    Parameters
    ----------
    utterances : ClassStats
        The normalised training vectors, with a class for each utterance.
    speakers : ndarray of shape (utterances,)
        Each one's speaker, numbered from 0.
    folds : int
    cosine : bool
        Whether the scores are cosines, and not those of PLDA.
    rank, smoothing
        The PLDA's settings. A rank of 0 is no limit.
    rewhiten : bool
        Whether each fold is left out of the whitening too. That suits an extractor which has heard none of these
        speakers. T has heard them, and without their share of the whitening they would look too distinct.
    unheard : sequence of int
        The speakers whom T has not heard. If there are any, they are the only fold.
    """
    rng, dims = np.random.default_rng(0), utterances.means.shape[1]
    usable = rng.permutation(np.flatnonzero(np.bincount(speakers) > 1))
    if len(usable) < FEWEST_SPEAKERS:
        return None
    scores, labels = [], []
    all_folds = [np.array(unheard)] if unheard else np.array_split(usable, min(folds, len(usable) // 2))
    for fold in all_folds[: max(_DIMS_CUBED_IN_ALL_FOLDS // dims**3, 1)]:
        held_out, plda = fold[:_FOLD_SPEAKERS], None
        normaliser, classes = _without(utterances, speakers, held_out, rewhiten)
        if not cosine:
            limit = min(rank, len(classes.counts) - 1) or None
            plda = train_plda(classes, iterations=_FOLD_ITERATIONS, rank=limit)[0].smoothed(smoothing)
        spoken = [rng.permutation(np.flatnonzero(speakers == speaker))[:_SPEAKER_UTTERANCES] for speaker in held_out]
        rows = np.concatenate(spoken)
        vectors, (pairs, is_target) = normaliser(utterances.means[rows]), _sampled_pairs(speakers[rows], rng)
        scores.append(paired_products(*trial_factors(plda, vectors, np.ones(len(rows)), vectors), pairs))
        labels.append(is_target.astype(int))
        if len(scores) * len(held_out) >= 2 * _FOLD_SPEAKERS:
            break
    targets = np.concatenate(labels)
    return fit_calibration(np.concatenate(scores)[:, None], targets, class_balanced(targets, np.ones(len(targets))))


def _without(
    utterances: ClassStats, speakers: np.ndarray, held_out: np.ndarray, rewhiten: bool
) -> tuple[Normaliser, ClassStats]:
    """Return a fold's further normalisation, and the statistics of the speakers who are not held out."""
    kept = ~np.isin(speakers, held_out)
    counts, means = utterances.counts[kept], utterances.means[kept]
    normaliser = Normaliser(np.zeros(means.shape[1]), np.eye(means.shape[1]))
    if rewhiten:
        normaliser = Normaliser(means.mean(axis=0), inverse_root(shrunk(covariance_of(means), WHITENING_SHRINKAGE)))
    # This scatter within utterances is that of their augmented copies.
    scatter = kept.mean() * normaliser.whitening @ utterances.scatter @ normaliser.whitening
    classes = np.unique(speakers[kept], return_inverse=True)[1]
    return normaliser, ClassStats(counts, normaliser(means), scatter).merged(classes)


def _sampled_pairs(speakers: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of the pairs of one speaker and of two, and whether each is of one speaker."""
    first, second = np.triu_indices(len(speakers), 1)
    is_target = speakers[first] == speakers[second]
    kinds = np.flatnonzero(is_target), np.flatnonzero(~is_target)
    chosen = np.concatenate([rng.choice(kind, min(len(kind), _FOLD_TRIALS), replace=False) for kind in kinds])
    return np.column_stack([first[chosen], second[chosen]]), is_target[chosen]
