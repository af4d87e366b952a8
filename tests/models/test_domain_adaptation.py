from pathlib import Path

import numpy as np
import pytest

import ivec
from ivec.models.domain_adaptation import coral_normaliser
from ivec.models.vectors import ClassStats, Normaliser, length_normalise, paired_products
from ivec.models.verification import calibrate_trials

FIXTURES = Path(__file__).parents[1] / "fixtures/kaldi"


@pytest.mark.parametrize(
    ("name", "scales"),
    [("adapted.plda", {}), ("adapted-scaled.plda", {"within_scale": 0.75, "between_scale": 0.25, "mean_scale": 0.5})],
)
def test_adaptation_equals_that_of_kaldi(name, scales):
    original, kaldi = ivec.load_kaldi(FIXTURES / "plda"), ivec.load_kaldi(FIXTURES / name)
    adapted = original.adapt(list(ivec.Archive(FIXTURES / "unlabelled.ark").values()), **scales)
    for attribute in ("mean_", "between_", "within_"):
        np.testing.assert_allclose(getattr(adapted, attribute), getattr(kaldi, attribute), rtol=1e-5, atol=1e-6)
        assert not np.allclose(getattr(original, attribute), getattr(kaldi, attribute), rtol=1e-2)


def test_coral_gives_one_domain_the_moments_of_another():
    rng = np.random.default_rng(0)
    source, target = (rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + shift for shift in (1, -2))
    aligned = ivec.CORAL(regularisation=0).fit(source, target=target).transform(source)
    np.testing.assert_allclose(aligned.mean(axis=0), target.mean(axis=0))
    np.testing.assert_allclose(np.cov(aligned.T), np.cov(target.T), atol=1e-5)

    normaliser = coral_normaliser(Normaliser.fit_reduced(source, 5), target, 0)
    whitened = (target - normaliser.mean) @ normaliser.whitening
    np.testing.assert_allclose(whitened.T @ whitened / len(target), np.eye(5), atol=1e-8)


@pytest.mark.parametrize("count", [8, 100])
def test_the_reduced_normaliser_whitens_and_drops_constant_values(count):
    vectors = np.random.default_rng(0).normal(3, np.geomspace(1e-3, 1e3, 20), size=(count, 20))
    vectors[:, 4] = 0.1
    normaliser = Normaliser.fit_reduced(vectors, 50)
    whitened = (vectors - normaliser.mean) @ normaliser.whitening
    np.testing.assert_allclose(whitened.T @ whitened / count, np.eye(min(count - 1, 19)), atol=1e-8)


@pytest.mark.parametrize("trials", [20, 2000])
def test_sparse_and_dense_trials_give_the_same_products(trials):
    rng = np.random.default_rng(0)
    left, right, pairs = rng.normal(size=(70, 5)), rng.normal(size=(60, 5)), rng.integers(60, size=(trials, 2))
    np.testing.assert_allclose(paired_products(left, right, pairs), [left[i] @ right[j] for i, j in pairs])


def test_calibration_finds_no_evidence_in_speakers_that_a_plda_has_only_memorised():
    speakers = np.repeat(np.arange(40), 3)
    noise = length_normalise(np.random.default_rng(0).normal(size=(len(speakers), 60)))
    utterances, options = ClassStats.of(noise, np.arange(len(noise))), {"cosine": False, "rank": 0, "smoothing": 0.4}
    seen = (
        ivec.PLDA(smoothing=0.4).fit(noise, speakers).score_trials(noise, noise, np.arange(120).reshape(40, 3)[:, :2])
    )
    line = calibrate_trials(utterances, speakers, folds=5, **options)
    assert seen.mean() > 2
    assert abs(line(seen[:, None]).mean()) < 0.5
    assert calibrate_trials(utterances, np.arange(120) // 30, folds=5, **options) is None
