import numpy as np
import pytest

from ivec.errors import IvecError
from ivec.models.folds import speaker_folds

SPEAKERS = [f"s{index}" for index in range(43)]
LABELS = [int(index < 12) for index in range(43)]


def test_folds_are_even_overall_and_in_each_class():
    folds = np.array(speaker_folds(SPEAKERS, LABELS, n_folds=5, seed=0))
    for own in (folds, folds[:12], folds[12:]):
        assert np.ptp(np.bincount(own, minlength=5)) <= 1


def test_folds_depend_on_the_seed_and_not_on_the_rows():
    folds = speaker_folds(SPEAKERS, LABELS, n_folds=5, seed=1)
    rows = np.random.default_rng(0).permutation([*range(43), 3, 3, 20])
    shuffled = speaker_folds([SPEAKERS[row] for row in rows], [LABELS[row] for row in rows], n_folds=5, seed=1)
    assert shuffled == [folds[row] for row in rows]
    assert speaker_folds(SPEAKERS, LABELS, n_folds=5, seed=2) != folds


def test_speakers_with_both_labels_stay_whole_and_every_fold_has_both_classes():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        speakers = [*"abcd", *rng.choice(list("abcdefghij"), size=12)]
        labels = [0, 0, 1, 1, *(rng.random(12) < 0.2).astype(int)]
        folds = speaker_folds(speakers, labels, n_folds=4, seed=seed)
        assert len(set(zip(speakers, folds, strict=True))) == len(set(speakers))
        assert len(set(zip(folds, labels, strict=True))) == 2 * (max(folds) + 1)


def test_a_small_class_gives_fewer_folds():
    assert set(speaker_folds(SPEAKERS[9:], LABELS[9:], n_folds=5, seed=0)) == {0, 1, 2}


@pytest.mark.parametrize(("speakers", "labels"), [("", []), ("abc", [0, 0, 0]), ("abcc", [0, 0, 1, 1])])
def test_too_few_speakers_are_refused(speakers, labels):
    with pytest.raises(IvecError, match="at least 2 speakers in each class"):
        speaker_folds(list(speakers), labels, n_folds=5, seed=0)


def test_one_fold_is_refused():
    with pytest.raises(IvecError, match="at least 2 folds"):
        speaker_folds(SPEAKERS, LABELS, n_folds=1, seed=0)
