import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from models.formulas import dense, posterior, random_extractor, random_gmm, speak
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ivec

ROOT = Path(__file__).parents[2]


def speakers(count, each=5, dims=6, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(range(count), each)
    mixing = np.random.default_rng(0).normal(size=(dims, dims))
    return 3 + 2 * rng.normal(size=(count, dims))[labels] + rng.normal(size=(len(labels), dims)) @ mixing, labels


def within(vectors, labels):
    return np.mean([np.cov(vectors[labels == label].T) for label in set(labels)], axis=0)


@pytest.fixture(scope="module")
def utterances():
    rng = np.random.default_rng(0)
    gmm = random_gmm(rng, 4, 3)
    return list(speak(gmm, random_extractor(rng, gmm, 2), 40, 50, rng)[0].reshape(40, 50, 3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        ivec.DiagonalGMM(1, n_iter=1),  # the checks have too few rows for more
        ivec.FullGMM(1, n_iter=1),
        ivec.Whitening(),
        ivec.CORAL(),
        ivec.LDA(),
        ivec.WCCN(),
        ivec.LengthNormalisation(),
        ivec.PLDA(),
        ivec.AdaptiveSNorm(),
        ivec.AdaptiveSNorm(ivec.PLDA(n_iter=1)),
        ivec.Calibration(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (ivec.DiagonalGMM(1.5), "n_components"),
        (ivec.FullGMM(1, n_iter=-1), "n_iter"),
        (ivec.Whitening(shrinkage=2), "shrinkage"),
        (ivec.LDA(0), "n_components"),
        (ivec.PLDA(smoothing="a"), "smoothing"),
        (ivec.AdaptiveSNorm(top=1), "top"),
        (ivec.AdaptiveSNorm(ivec.LDA()), "plda"),
        (ivec.Calibration(prior=1), "prior"),
        (ivec.IVectorExtractor(512), "ubm"),
        (ivec.IVectorExtractor(ivec.DiagonalGMM(), min_posterior=0), "min_posterior"),
    ],
)
def test_bad_parameters_are_named(estimator, name):
    with pytest.raises(ivec.IvecError, match=f"^{name} = "):
        estimator.fit(*speakers(2))


@pytest.mark.parametrize("kind", [ivec.DiagonalGMM, ivec.FullGMM])
def test_posterior_covariances_follow_the_formula(utterances, kind):
    extractor = ivec.IVectorExtractor(kind(4), rank=3).fit(utterances)
    for frames, mean, covariance in zip(utterances, *extractor.posteriors(utterances), strict=True):
        expected = posterior(extractor.model_, frames, dense(extractor.ubm_.model_.align(frames, 0.025), 4))
        np.testing.assert_allclose(mean, expected[2], atol=1e-4)
        np.testing.assert_allclose(covariance, expected[3], atol=1e-5)


def test_a_clone_forgets_its_ubm_unless_that_is_frozen(utterances):
    ubm, train = ivec.DiagonalGMM(4).fit(np.concatenate(utterances)), utterances[:20]
    fresh = ivec.DiagonalGMM(4).fit(np.concatenate(train))
    for given, expected in ((ubm, fresh), (FrozenEstimator(ubm), ubm)):
        fitted = clone(ivec.IVectorExtractor(given, rank=2)).fit(train)
        np.testing.assert_array_equal(fitted.ubm_.means_, expected.means_)
    before = fitted.transform(train)
    ubm.fit(utterances[0].repeat(2, axis=0))
    np.testing.assert_array_equal(fitted.transform(train), before)


def test_grouped_folds_learn_nothing_from_their_held_out_utterances(utterances):
    labels, groups = np.arange(40) % 2, np.arange(40) // 4
    chain = make_pipeline(
        ivec.IVectorExtractor(ivec.FullGMM(2, n_iter=1), rank=3, n_iter=1), ivec.WCCN(), ivec.LDA(), ivec.PLDA()
    ).fit(utterances, labels)
    folds = cross_validate(
        chain, utterances, labels, groups=groups, cv=GroupKFold(2), return_estimator=True, return_indices=True
    )
    train = folds["indices"]["train"][0]
    alone = clone(chain).fit([utterances[index] for index in train], labels[train])
    np.testing.assert_array_equal(*(one.decision_function(utterances) for one in (folds["estimator"][0], alone)))


def test_a_search_over_unseen_speakers_keeps_the_directions_that_matter():
    vectors, labels = speakers(60)
    chain = make_pipeline(ivec.LDA(), ivec.AdaptiveSNorm(ivec.PLDA(), top=100))
    search = GridSearchCV(chain, {"lda__n_components": [1, 6]}, scoring=ivec.negative_eer, cv=GroupKFold(2))
    assert search.fit(vectors, labels, groups=labels).best_params_ == {"lda__n_components": 6}
    assert -15 < search.best_score_ < -1


def test_projections_give_the_covariances_that_they_promise():
    vectors, labels = speakers(50, 40)
    white = ivec.Whitening(shrinkage=0).fit_transform(vectors)
    np.testing.assert_allclose(white.T @ white / len(white), np.eye(6), atol=1e-8)
    np.testing.assert_allclose(within(ivec.WCCN().fit_transform(vectors, labels), labels), np.eye(6), atol=1e-3)
    lda, peer = ivec.LDA(3).fit(vectors, labels), LinearDiscriminantAnalysis().fit(vectors, labels)
    assert subspace_angles(lda.components_.T, peer.scalings_[:, :3]).max() < 1e-3
    np.testing.assert_allclose(within(lda.transform(vectors), labels), np.eye(3), atol=1e-3)
    np.testing.assert_allclose(lda.transform(vectors).mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(
        ivec.LengthNormalisation().transform([[3, 4], [0, 0]]), [[0.6 * 2**0.5, 0.8 * 2**0.5], [0, 0]]
    )


@pytest.mark.parametrize("step", [ivec.Whitening(shrinkage=0.9), ivec.LDA(), ivec.WCCN()], ids=repr)
def test_few_vectors_with_constant_and_repeated_columns_give_a_regularised_fit(step):
    rng, labels = np.random.default_rng(0), np.arange(50) % 2
    train, test = (rng.normal(size=(50, 100)) + labels[:, None] for _ in range(2))
    for vectors in (train, test):
        vectors[:, 0], vectors[:, 1] = 7, vectors[:, 2]
    chain = make_pipeline(step, ivec.PLDA()).fit(train, labels)
    assert np.isfinite(chain.decision_function(test)).all()
    assert chain.score(test, labels) > 0.9


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_what_lda_cannot_fit_is_refused():
    with pytest.raises(ivec.IvecError, match="the limit is 1"):
        ivec.LDA(2).fit(*speakers(2))
    with pytest.raises(ivec.IvecError, match="two vectors or more"):
        ivec.LDA().fit(*speakers(9, each=1))


def test_every_way_to_score_a_trial_agrees():
    plda, (tests, _) = ivec.PLDA().fit(*speakers(30)), speakers(2, seed=1)
    enrolments = [tests[0], tests[1:4], tests[5:7]]
    expected = np.array([plda.verify(one, tests) for one in enrolments])
    np.testing.assert_allclose(plda.score_matrix(enrolments, tests), expected)
    means = [np.atleast_2d(one).mean(axis=0) for one in enrolments]
    np.testing.assert_allclose(plda.score_matrix(means, tests, counts=[1, 3, 2]), expected)
    np.testing.assert_allclose(plda.score_trials(enrolments, tests, [(2, 9), (0, 1)]), expected[[2, 0], [9, 1]])
    for trial in ((3, 0), (0, -1)):
        with pytest.raises(ivec.IvecError, match="Trial 1 is"):
            plda.score_trials(enrolments, tests, [(0, 0), trial])
    with pytest.raises(ivec.IvecError, match="counts must"):
        plda.score_matrix(enrolments, tests, counts=[1, 3, 2])


@pytest.mark.parametrize(("use_plda", "top"), [(True, 10), (False, 10), (True, 1000)])
def test_adaptive_normalisation_follows_the_formula(use_plda, top):
    (cohort, labels), (tests, _) = speakers(20), speakers(2, seed=1)
    plda, enrolment = ivec.PLDA(rescale=True).fit(cohort, labels) if use_plda else None, tests[:3]

    def raw(enrolled, tested):
        return plda.verify(enrolled, tested) if plda else cosine_similarity([enrolled.mean(axis=0)], tested)[0]

    scores = raw(enrolment, tests)
    sides = np.sort(raw(enrolment, cohort))[-top:], np.sort([raw(one[None], tests) for one in cohort], axis=0)[-top:]
    expected = sum((scores - side.mean(axis=0)) / side.std(axis=0) for side in sides) / 2
    np.testing.assert_allclose(ivec.AdaptiveSNorm(plda, top=top).fit(cohort).verify(enrolment, tests), expected)


def test_calibration_fuses_independent_evidence_into_its_likelihood_ratio():
    rng = np.random.default_rng(0)
    labels = rng.random(40000) < 0.2
    evidence = rng.normal(labels[:, None] - 0.5, size=(40000, 2))  # each column is its own log-likelihood ratio
    scores = evidence * [100, 0.01] + 5
    fitted = ivec.Calibration(prior=0.2).fit(scores, labels)
    np.testing.assert_allclose(fitted.llr(scores[:50]), evidence[:50].sum(axis=1), atol=0.1)
    assert fitted.predict_proba(scores)[:, 1].mean() == pytest.approx(0.2, abs=0.01)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("exp/extractor", "exp/ivectors_train"):
        shutil.copytree(ROOT / "tests/fixtures/kaldi", folder)
    shutil.copy("exp/extractor/feats.ark", ".")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/toolkit.md").read_text(), re.DOTALL):
        exec(example, names)
    assert names["search"].best_score_ > -15
    assert names["llrs"][names["same"]].mean() > 0 > names["llrs"][~names["same"]].mean()
    assert names["gain"] > 0
    assert len(ivec.Archive("ivector.scp")) == 9


def test_sizes_may_be_numpy_integers_and_a_search_may_be_scored():
    rng, speakers = np.random.default_rng(0), np.repeat(range(12), 4)
    utterances = [rng.normal(speaker % 5, size=(50, 3)) for speaker in speakers]
    extractor = ivec.IVectorExtractor(ivec.FullGMM(np.int64(2)), rank=np.int64(3))
    search = GridSearchCV(make_pipeline(extractor, ivec.PLDA()), {"plda__rank": np.arange(1, 3)}, cv=2)
    search.fit(utterances, speakers)
    assert ivec.negative_eer(search, utterances, speakers) == ivec.negative_eer(
        search.best_estimator_, utterances, speakers
    )
