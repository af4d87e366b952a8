import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from ivec.audio.source import AudioSource
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.models.calibration import fit_class_calibration
from ivec.systems.calibrator import Calibrator
from ivec.systems.people import RawRow
from ivec.systems.scores import RawScore

TARGET = Target(class_names=("no", "yes"), cutoff=10)


def session(name, score, speaker=None):
    facts = {"audio": AudioSource(), "duration": 1, "segments": (), "speech_source": "turns"}
    return Session(name=str(name), speaker=str(speaker or name), label=int(score >= 10), score=score, **facts)


def heard(sessions, seconds, rng):
    """A speaker's own error stays, and that of the sample of speech falls with its length."""
    errors = rng.normal(0, np.sqrt(9 + 300 / seconds), len(sessions))
    estimates = [part.score - 10 + error for part, error in zip(sessions, errors, strict=True)]
    return [
        RawRow(part, seconds, RawScore(value, value, value)) for part, value in zip(sessions, estimates, strict=True)
    ]


def fit(rows, excerpts=()):
    return Calibrator.fit(
        [row.session for row in rows], rows, excerpts, target=TARGET, calibrate=True, regressor="ridge"
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_higher_estimate_never_gives_a_lower_severity(seed):
    estimates = np.random.default_rng(seed).normal(size=20)
    rows = [RawRow(session(n, n), 1, RawScore(value, value, value)) for n, value in enumerate(estimates)]
    low, high = (fit(rows).apply(rows[0].session, 1, RawScore(value, value, value)) for value in (-1, 1))
    assert low.severity <= high.severity
    assert (low.severity + high.severity) / 2 == pytest.approx(9.5, abs=1.5)


@pytest.mark.parametrize("seed", range(3))
def test_short_speech_falls_back_to_the_prior_and_keeps_its_coverage(seed):
    rng = np.random.default_rng(seed)
    training, unseen = ([session(n, score) for n, score in enumerate(rng.normal(9, 5, 600))] for _ in range(2))
    calibrator = fit(heard(training, 100, rng), [*heard(training, 2, rng), *heard(training, 6, rng)])
    same_evidence = [calibrator.apply(training[0], seconds, RawScore(8, 8, 8)) for seconds in (0.01, 2, 20, 100, 900)]
    llrs = [score.calibrated_llr for score in same_evidence]
    assert 0 < llrs[0] < 0.01 < llrs[1] < llrs[2] < llrs[3] == llrs[4]
    for seconds in (2, 10, 100):
        scores = [(row.session.score, calibrator.apply(*row)) for row in heard(unseen, seconds, rng)]
        covered = np.mean([score.severity_low <= truth <= score.severity_high for truth, score in scores])
        assert covered == pytest.approx(0.9, abs=0.05)


def test_a_persons_pooled_recordings_get_a_calibration_of_their_own():
    rng = np.random.default_rng(0)
    scores = rng.normal(10, 5, 100)
    rows = heard(
        [session(f"{n}-{clip}", score, f"p{n}") for n, score in enumerate(scores) for clip in range(6)], 2, rng
    )
    calibrator = fit(rows)
    people = calibrator.apply_to_people(rows)
    assert [person.speech_seconds for person in people] == [12] * 100
    assert people[0].llr == pytest.approx(sum(row.raw.llr for row in rows[:6]))
    assert calibrator.of_people.calibration.slopes.sum() > 2 * calibrator.calibration.slopes.sum()


def test_many_classes_are_calibrated_back_to_their_true_likelihoods():
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 6000, p=[0.6, 0.2, 0.1, 0.1])
    true_llrs = rng.normal(np.eye(4)[labels])
    distorted = (5 * true_llrs + [3, 0, -2, 1])[:, None]
    calibration = fit_class_calibration(distorted, labels, np.ones(len(labels)))
    assert np.abs(softmax(calibration(distorted), axis=1) - softmax(true_llrs, axis=1)).mean() < 0.01


def test_two_classes_get_scikit_learns_balanced_regression():
    rng = np.random.default_rng(1)
    labels = (rng.random(5000) < 0.3).astype(int)
    scores = rng.normal(labels)[:, None]
    calibration = fit_class_calibration(np.stack([0 * scores, scores], axis=2), labels, np.ones(len(labels)))
    reference = LogisticRegression(C=1e9, class_weight="balanced").fit(scores, labels)
    found = calibration.scales[0], np.diff(calibration.offsets)[0]
    assert found == pytest.approx((reference.coef_[0, 0], reference.intercept_[0]), abs=0.01)
