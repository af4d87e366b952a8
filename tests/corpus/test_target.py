from itertools import product

import pytest
from corpus.builders import bare_session

from ivec.corpus.settings import CorpusSettings
from ivec.corpus.target import Target, check_enough_speakers, fewest_speakers_per_class
from ivec.errors import IvecError
from ivec.models.folds import speaker_folds

TARGET = Target(class_names=("control", "patient"))


def training_set(*class_sizes):
    return [
        bare_session(f"{label}-{number}", label=label)
        for label, size in enumerate(class_sizes)
        for number in range(size)
    ]


def can_be_divided(labels, nested_folds):
    """Make the folds as a run does, and tell whether every level of them can be made."""
    if not nested_folds:
        return True
    try:
        folds = speaker_folds(list(map(str, range(len(labels)))), labels, n_folds=nested_folds[0], seed=0)
    except IvecError:
        return False
    training_sets = (
        [label for label, fold in zip(labels, folds, strict=True) if fold != held_out] for held_out in set(folds)
    )
    return all(can_be_divided(training, nested_folds[1:]) for training in training_sets)


def test_a_score_at_the_cutoff_is_in_the_second_class():
    target = CorpusSettings(cutoff=7).target_of()
    assert [target.label_of(score) for score in (6.9, 7, None)] == [0, 1, None]
    assert Target(score_range=(18, 90)).label_of(60) is None


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_fewest_speakers_are_exactly_those_that_the_folds_need(depth):
    for nested_folds, others in product(product([2, 3, 5], repeat=depth), [0, 7]):
        fewest = fewest_speakers_per_class(nested_folds)
        majority = [0] * (fewest + others)
        assert can_be_divided(majority + [1] * fewest, nested_folds)
        assert not can_be_divided(majority + [1] * (fewest - 1), nested_folds)


def test_two_speakers_per_class_are_enough_only_with_a_dev_split():
    train = training_set(2, 2)
    check_enough_speakers({"train": train, "dev": [bare_session("unseen")]}, TARGET)
    check_enough_speakers({"train": train}, TARGET, training_folds=())
    check_enough_speakers({"train": training_set(3, 3)}, TARGET)
    with pytest.raises(IvecError, match=r"2 speaker.*needs 3 or more, because a corpus without a dev split"):
        check_enough_speakers({"train": train}, TARGET)


def test_a_missing_class_is_named_before_a_small_one():
    with pytest.raises(IvecError, match="no session of the class 'patient'"):
        check_enough_speakers({"train": training_set(1, 0)}, TARGET)


def test_speakers_who_share_a_recording_count_as_one():
    train = training_set(3, 3)
    groups = {session.speaker: session.speaker for session in train} | {"1-2": "1-0"}
    with pytest.raises(IvecError, match=r"2 speaker.*'patient'.*share a recording"):
        check_enough_speakers({"train": train}, TARGET, groups=groups)
