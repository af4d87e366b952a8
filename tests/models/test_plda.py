import numpy as np
import pytest
from models.formulas import joint_log_likelihood
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, Ridge

import ivec
from ivec.models.calibration import fit_calibration, fit_ridge
from ivec.models.vectors import ClassStats, Normaliser
from ivec.systems.ivector_support.variants import SpeakerAware

BETWEEN, WITHIN = (
    np.array([[2, 0.8, 0], [0.8, 1, 0], [0, 0, 0.3]]),
    np.array([[1, -0.3, 0.2], [-0.3, 0.6, 0], [0.2, 0, 2]]),
)


def planted(classes, most, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(classes), rng.integers(2, most + 1, classes))
    centres = rng.multivariate_normal([5, 0, -5], BETWEEN, classes)
    return centres[labels] + rng.multivariate_normal(np.zeros(3), WITHIN, len(labels)), labels


def test_planted_covariances_are_recovered():
    plda = ivec.PLDA(n_iter=30).fit(*planted(4000, 6))
    np.testing.assert_allclose(plda.between_, BETWEEN, atol=0.12)
    np.testing.assert_allclose(plda.within_, WITHIN, atol=0.06)


@pytest.mark.parametrize(("classes", "rank"), [(2, None), (2, 1), (40, None), (40, 2)])
def test_the_objective_is_the_likelihood_and_never_falls(classes, rank):
    vectors, labels = planted(classes, 40 if classes == 2 else 6, seed=3)
    objectives = ivec.PLDA(rank, n_iter=15).fit(vectors, labels).objectives_
    assert np.diff(objectives).min() > -1e-9
    before = ivec.PLDA(rank, n_iter=14).fit(vectors, labels)
    model = before.mean_, before.between_, before.within_
    expected = sum(joint_log_likelihood(vectors[labels == label], *model) for label in range(classes))
    assert objectives[-1] == pytest.approx(expected / len(vectors), abs=5e-3)


@pytest.mark.parametrize("classes", [2, 7])
def test_class_log_likelihoods_follow_the_formula(classes):
    vectors, labels = planted(classes, 9)
    plda, probe = ivec.PLDA().fit(vectors, labels), np.array([4.0, 1, -3])
    model = plda.mean_, plda.between_, plda.within_
    own = [vectors[labels == label] for label in range(classes)]
    expected = [joint_log_likelihood([*one, probe], *model) - joint_log_likelihood(one, *model) for one in own]
    np.testing.assert_allclose(plda.log_likelihoods([probe])[0], expected)


@pytest.mark.parametrize("enrolled", [1, 2, 5])
def test_several_enrolment_vectors_are_observations_of_one_speaker(enrolled):
    plda = ivec.PLDA(smoothing=0.3).fit(*planted(30, 5))
    model, (probe, *enrolment) = (plda.mean_, plda.between_, plda.within_), planted(9, 2, seed=1)[0][: enrolled + 1]
    apart = joint_log_likelihood(enrolment, *model) + joint_log_likelihood([probe], *model)
    assert plda.verify(enrolment, probe)[0] == pytest.approx(joint_log_likelihood([*enrolment, probe], *model) - apart)


def test_constant_and_repeated_columns_change_no_decision():
    vectors, labels = planted(5, 200)
    padded = np.column_stack([vectors, np.ones(len(vectors)), vectors[:, 0]])
    plain, with_padding = (ivec.PLDA().fit(one, labels).predict_proba(one) for one in (vectors, padded))
    np.testing.assert_allclose(with_padding, plain, atol=0.01)


def test_fewer_vectors_than_dimensions_give_a_regularised_fit():
    rng, labels = np.random.default_rng(0), np.arange(50) % 2
    train, test = (rng.normal(size=(50, 100)) + 0.5 * labels[:, None] for _ in range(2))
    assert ivec.PLDA().fit(train, labels).score(test, labels) > 0.9


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(ivec.IvecError, match="two vectors or more"):
        ivec.PLDA().fit(np.eye(5), range(5))
    with pytest.raises(ivec.IvecError, match="the limit is 1"):
        ivec.PLDA(rank=2).fit(*planted(2, 9))


def test_statistics_merge_as_the_vectors_would():
    vectors, labels = planted(12, 5)
    merged, direct = ClassStats.of(vectors, labels).merged(np.arange(12) % 3), ClassStats.of(vectors, labels % 3)
    np.testing.assert_allclose(merged.scatter, direct.scatter)
    np.testing.assert_allclose(merged.means, direct.means)
    normaliser = Normaliser.fit(merged)
    np.testing.assert_allclose(
        np.cov(((vectors - normaliser.mean) @ normaliser.whitening).T, bias=True), np.eye(3), atol=1e-3
    )


def test_more_splices_of_one_speaker_bring_bounded_evidence():
    vectors, speakers = planted(60, 8)
    labels = np.arange(60) % 2
    model = SpeakerAware.fit(ClassStats.of(vectors + labels[speakers, None], speakers), labels, 10)
    between, within = model.speakers.covariances()
    few = vectors[:3] + 2
    expected = [joint_log_likelihood(few, mean, between, within) for mean in model.class_means]
    assert model.llr(few) == pytest.approx(expected[1] - expected[0])
    limit = [multivariate_normal.logpdf(few.mean(axis=0), mean, between) for mean in model.class_means]
    assert model.llr(np.tile(few, (10000, 1))) == pytest.approx(limit[1] - limit[0], rel=0.01)


@pytest.mark.parametrize("prevalence", [0.1, 0.5])
def test_calibration_gives_the_likelihood_ratio_at_any_prevalence(prevalence):
    rng = np.random.default_rng(0)
    labels = (rng.random(100000) < prevalence).astype(int)
    scores = (100 + 30 * rng.normal(2 * labels - 1))[:, None]
    line = fit_calibration(scores, labels, np.ones(len(labels)))
    np.testing.assert_allclose(line(np.array([[70], [100], [130]])), [-2, 0, 2], atol=0.12)
    peer = LogisticRegression(alpha=0, tol=1e-9, max_iter=1000).fit(scores, labels)
    assert line.slopes[0] == pytest.approx(peer.coef_[0, 0], rel=0.01)


def test_calibration_stays_modest_on_separable_or_backward_scores():
    scores, labels = np.array([[-2.0], [-1], [1], [2]]), np.array([0, 0, 1, 1])
    assert 0.5 < fit_calibration(scores, labels, np.ones(4))(scores)[-1] < 2
    backward = fit_calibration(scores, 1 - labels, np.ones(4))(scores)
    assert 0 < backward[-1] < 0.01


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    inputs, targets, weights = rng.normal(size=(40, 6)), rng.normal(size=40), rng.random(40)
    variance = np.diag(np.cov(inputs.T, aweights=weights, bias=True)).mean()
    peer = Ridge(3 * variance).fit(inputs, targets, weights)
    np.testing.assert_allclose(fit_ridge(inputs, targets, weights, 3)(inputs), peer.predict(inputs))
