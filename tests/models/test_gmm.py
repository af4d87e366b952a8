import numpy as np
import pytest
from models.formulas import dense, draw, log_posteriors, random_gmm
from sklearn.mixture import GaussianMixture

import ivec
from ivec import parallel
from ivec.models.gmm import Gmm, e_step, m_step


@pytest.mark.parametrize(
    ("size", "dims", "frames"), [(1, 1, 5), (7, 3, 1), (33, 13, 49), (100, 39, 7000), (64, 2, 300)]
)
def test_posteriors_follow_the_formula(size, dims, frames):
    rng = np.random.default_rng(size)
    gmm = random_gmm(rng, size, dims, spread=0.5)
    data = draw(gmm, frames, rng)
    expected = np.exp(log_posteriors(gmm, data)[0])
    np.testing.assert_allclose(dense(gmm.align(data, 1e-6), size), expected, atol=2e-4)


def test_pruned_posteriors_keep_the_large_ones_and_sum_to_one():
    rng = np.random.default_rng(0)
    gmm = random_gmm(rng, 200, 13, spread=0.7)
    data = draw(gmm, 2000, rng)
    exact, pruned = np.exp(log_posteriors(gmm, data)[0]), dense(gmm.align(data, 0.025), 200)
    np.testing.assert_allclose(pruned.sum(axis=1), 1, atol=1e-5)
    assert (pruned[exact > 0.0251] > 0).all()
    assert (pruned[exact < 0.021] == 0).all()


def test_with_a_step_the_frames_taken_count_for_the_others():
    rng = np.random.default_rng(0)
    gmm = random_gmm(rng, 9, 3)
    data = draw(gmm, 10, rng)
    expected = 3 * dense(gmm.align(data, 0.025), 9) * (np.arange(10) % 3 == 0)[:, None]
    np.testing.assert_allclose(dense(gmm.align(data, 0.025, step=3), 9), expected, rtol=1e-6)


def test_a_frame_that_suits_every_gaussian_alike_is_kept():
    gmm = Gmm(np.full(64, 1 / 64), np.zeros((64, 2)), np.ones((64, 2)))
    np.testing.assert_allclose(dense(gmm.align(np.ones((500, 2), np.float32), 0.025), 64), 1 / 64)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, 1000])
def test_one_step_equals_scikit_learns(offset):
    rng = np.random.default_rng(1)
    start = random_gmm(rng, 8, 5, spread=1)
    start = Gmm(start.weights, start.means + offset, start.variances)
    data = draw(random_gmm(rng, 8, 5, spread=1), 20000, rng) + np.float32(offset)
    peer = GaussianMixture(
        8, covariance_type="diag", max_iter=1, reg_covar=0, init_params="random_from_data",
        weights_init=start.weights, means_init=start.means, precisions_init=1 / start.variances,
    ).fit(data.astype(float))  # fmt: skip
    statistics = e_step(start, data)
    ours = m_step(start, statistics, np.zeros(5), rng)
    assert statistics.log_likelihood == pytest.approx(peer.lower_bound_, abs=1e-3)
    np.testing.assert_allclose(ours.weights, peer.weights_, rtol=1e-3)
    np.testing.assert_allclose(ours.means, peer.means_, atol=2e-3)
    np.testing.assert_allclose(ours.variances, peer.covariances_, rtol=3e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_never_falls(seed):
    rng = np.random.default_rng(seed)
    data = draw(random_gmm(rng, 10, 6, spread=1), 8000, rng)
    objectives = ivec.DiagonalGMM(13, n_iter=12, random_state=seed).fit(data).objectives_
    assert np.diff(objectives).min() > -1e-5
    assert objectives[-1] > objectives[0]


def test_planted_gaussians_are_recovered():
    rng = np.random.default_rng(2)
    planted = Gmm(
        np.array([0.2, 0.3, 0.24, 0.26]),
        np.array([[-6, -3], [-6, 3], [6, -3], [6, 3.0]]),
        rng.uniform(0.5, 1.5, (4, 2)),
    )
    fitted = ivec.DiagonalGMM(4, n_iter=30).fit(draw(planted, 40000, rng))
    order = fitted.predict(planted.means)
    np.testing.assert_allclose(fitted.means_[order], planted.means, atol=0.05)
    np.testing.assert_allclose(fitted.variances_[order], planted.variances, rtol=0.06)
    np.testing.assert_allclose(fitted.weights_[order], planted.weights, atol=0.01)


@pytest.mark.parametrize("estimator", [ivec.DiagonalGMM, ivec.FullGMM])
def test_two_repeated_values_get_a_gaussian_each(estimator):
    fitted = estimator(2).fit(np.repeat([0.0, 9999.0], 50)[:, None])
    np.testing.assert_allclose(np.sort(fitted.means_.ravel()), [0, 9999], atol=0.01)


@pytest.mark.parametrize("spread", [10, 100])
@pytest.mark.parametrize(("estimator", "covariances"), [(ivec.DiagonalGMM, "diag"), (ivec.FullGMM, "full")])
def test_clusters_that_lie_far_apart_are_fitted_as_well_as_by_scikit_learn(estimator, covariances, spread):
    rng = np.random.default_rng(0)
    frames = rng.normal(rng.normal(0, spread, (8, 39))[rng.integers(8, size=4000)])
    reference = GaussianMixture(8, covariance_type=covariances, random_state=0).fit(frames)
    assert estimator(8).fit(frames).score(frames) > reference.score(frames) - 0.05


def test_a_gaussian_without_frames_is_replaced():
    rng = np.random.default_rng(3)
    gmm = Gmm(np.full(3, 1 / 3), np.array([[-1.0], [1], [500]]), np.ones((3, 1)))
    updated = m_step(gmm, e_step(gmm, rng.normal(size=(3000, 1)).astype(np.float32)), np.zeros(1), rng)
    assert np.abs(updated.means).max() < 4
    assert updated.weights.min() > 0.2


def test_repeated_frames_and_constant_columns_meet_the_floor():
    data = np.random.default_rng(4).normal(size=(4000, 3))
    data[:2000], data[:, 2] = 5, 1
    fitted = ivec.DiagonalGMM(8).fit(data)
    assert fitted.variances_[:, 0].min() == pytest.approx(1e-3 * data[:, 0].var(), rel=1e-3)
    assert np.isfinite(fitted.score_samples(data)).all()


def test_the_estimator_agrees_with_the_formula_for_any_number_of_threads():
    rng = np.random.default_rng(5)
    data = draw(random_gmm(rng, 6, 4), 30000, rng)
    fitted = []
    for threads in (1, 3):
        with parallel.using(threads):
            fitted.append(ivec.DiagonalGMM(6).fit(data))
    np.testing.assert_array_equal(fitted[0].means_, fitted[1].means_)
    logs, likelihoods = log_posteriors(fitted[0].model_, data)
    np.testing.assert_allclose(fitted[0].score_samples(data), likelihoods, atol=1e-3)
    np.testing.assert_allclose(fitted[0].predict_proba(data), np.exp(logs), atol=1e-4)


def test_too_many_gaussians_are_refused_with_a_size_that_fits():
    with pytest.raises(ivec.IvecError, match="Use 512 or fewer"):
        ivec.DiagonalGMM(2048).fit(np.ones((12000, 39)))
