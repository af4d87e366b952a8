import numpy as np
import pytest
from models.formulas import dense, draw, log_posteriors, random_extractor, random_gmm, speak
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import ivec
from ivec import parallel
from ivec.models.alignment import shortlist
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm
from ivec.models.sizes import check_full_memory


def planted(size, dims, count, spread=2.0):
    rng = np.random.default_rng(size)
    gmm = random_gmm(rng, size, dims, spread)
    extractor = random_extractor(rng, gmm, 1, scale=0)
    return FullGmm(gmm.weights, gmm.means, extractor.precisions), speak(gmm, extractor, 1, count, rng)[0]


def log_joint(gmm, frames):
    parts = zip(gmm.means, gmm.covariances(), strict=True)
    return np.log(gmm.weights) + np.column_stack([multivariate_normal.logpdf(frames, *part) for part in parts])


@pytest.mark.parametrize(("size", "dims"), [(1, 1), (7, 3), (21, 5), (100, 9)])
def test_posteriors_follow_the_formula_on_the_best_twenty_diagonals(size, dims):
    gmm, frames = planted(size, dims, 700, spread=0.7)
    diagonal = log_posteriors(Gmm(gmm.weights, gmm.means, np.einsum("cdd->cd", gmm.covariances())), frames)[0]
    listed = (-diagonal).argsort(axis=1).argsort(axis=1) < 20
    expected = softmax(np.where(listed, log_joint(gmm, frames), -np.inf), axis=1)
    expected *= expected >= 0.025
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(dense(gmm.align(frames, 0.025), size), expected, atol=1e-4)
    expected[np.arange(700) % 3 > 0] = 0
    np.testing.assert_allclose(dense(gmm.align(frames, 0.025, step=3), size), 3 * expected, atol=1e-3)


def test_equal_gaussians_are_each_listed_once():
    gmm = Gmm(np.full(70, 1 / 70), np.zeros((70, 2)), np.ones((70, 2)))
    assert sorted(shortlist(np.ones((1, 2)), gmm.packed, 20)[0]) == list(range(20))


def test_training_reaches_scikit_learns_model_on_any_number_of_threads():
    _, frames = planted(3, 4, 13000, spread=4)
    fitted = []
    for threads in (1, 3):
        with parallel.using(threads):
            fitted.append(ivec.FullGMM(3, n_iter=10).fit(frames))
    np.testing.assert_array_equal(*(model.precisions_ for model in fitted))
    ours = fitted[0]
    assert np.diff(ours.objectives_).min() > -1e-5
    peer = GaussianMixture(3, means_init=ours.means_, tol=1e-6, random_state=0).fit(frames.astype(float))
    np.testing.assert_allclose(ours.covariances_, peer.covariances_, atol=0.01)
    assert ours.score(frames) == pytest.approx(peer.score(frames), abs=1e-4)
    assert np.mean(ours.predict(frames) == peer.predict(frames)) > 0.999


def test_constant_and_repeated_columns_silence_and_an_offset_do_no_harm():
    _, frames = planted(4, 3, 3000)
    frames = 1000 + np.column_stack([frames, frames[:, 0], np.zeros(3000)])
    frames[:1000] = 0
    assert np.isfinite(ivec.FullGMM(25).fit(frames).score_samples(frames)).all()
    with pytest.raises(ivec.IvecError, match="needs about"):
        check_full_memory(16384, 4000)


@pytest.mark.parametrize("full", [False, True])
def test_map_adaptation_follows_reynolds(full):
    rng = np.random.default_rng(0)
    diagonal, (gmm, _) = random_gmm(rng, 5, 3), planted(5, 3, 1)
    gmm.means[0] = diagonal.means[0] = 100
    frames = draw(random_gmm(rng, 5, 3), 200, rng)
    if not full:
        gmm = FullGmm.of(diagonal.weights, diagonal.means, diagonal.variances[:, :, None] * np.eye(3))
    ubm = ivec.FullGMM.of(gmm) if full else ivec.DiagonalGMM.of(diagonal)
    posteriors = softmax(log_joint(gmm, frames), axis=1)
    counts = posteriors.sum(axis=0)
    means = (posteriors.T @ frames + 10 * gmm.means) / (counts + 10)[:, None]
    moments = np.einsum("tc,td,te->cde", posteriors, frames, frames)
    moments += 10 * (gmm.covariances() + np.einsum("cd,ce->cde", gmm.means, gmm.means))
    covariances = moments / (counts + 10)[:, None, None] - np.einsum("cd,ce->cde", means, means)
    weights = (counts**2 / 200 + 10 * gmm.weights) / (counts + 10)

    new = ubm.adapt(frames, relevance=10, parts=["means", "covariances", "weights"])
    np.testing.assert_allclose(new.means_, means, atol=1e-3)
    np.testing.assert_allclose(new.weights_, weights / weights.sum(), atol=1e-4)
    actual, expected = (new.covariances_, covariances) if full else (new.variances_, np.einsum("cdd->cd", covariances))
    np.testing.assert_allclose(actual, expected, atol=3e-3)
    np.testing.assert_array_equal(ubm.means_, gmm.means)
    np.testing.assert_array_equal(ubm.adapt(frames).weights_, gmm.weights)
    with pytest.raises(ivec.IvecError, match="one or more of means"):
        ubm.adapt(frames, parts="mean")
