import numpy as np
import pytest
from models.formulas import chunks_of, dense, posterior, random_extractor, random_gmm, speak
from scipy.linalg import subspace_angles
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ivec
from ivec import parallel
from ivec.models._kernels import halves, tiles
from ivec.models.baum_welch import component_stats, memory_chunks
from ivec.models.extractor import Extractor, Inference
from ivec.models.shortlists import ShortlistedGmm
from ivec.models.sizes import check_memory
from ivec.models.total_variability import PRIOR_FRAMES, TotalVariabilityTrainer


def problem(size, dims, rank, utterances, length=30, seed=0, spread=2.0):
    rng = np.random.default_rng(seed)
    gmm = random_gmm(rng, size, dims, spread)
    extractor = random_extractor(rng, gmm, rank)
    return gmm, extractor, *speak(gmm, extractor, utterances, length, rng)


@pytest.mark.parametrize(("rows", "count", "size", "density"), [(1, 1, 1, 1), (5, 64, 13, 0), (70, 130, 60, 0.3)])
def test_weighted_sums_of_packed_matrices(rows, count, size, density):
    rng = np.random.default_rng(size)
    matrices = np.tril(rng.normal(size=(count, size, size))).astype(np.float32)
    weights = (rng.normal(size=(rows, count)) * (rng.random((rows, count)) < density)).astype(np.float32)
    stack, out = tiles.zero_stack(count, size), tiles.zero_stack(rows, size)
    for index, matrix in enumerate(matrices):
        tiles.pack(matrix, stack, index)
    for _ in range(2):
        tiles.add_weighted_sums(weights, stack, out)
    sums = np.zeros((rows, size, size), np.float32)
    for index, matrix in enumerate(sums):
        tiles.unpack(out, index, matrix)
    np.testing.assert_allclose(sums, 2 * np.einsum("ij,jkl->ikl", weights.astype(float), matrices), atol=1e-4)


@pytest.mark.parametrize(("size", "dims", "rank", "utterances"), [(1, 2, 1, 1), (70, 8, 17, 20), (5, 7, 3, 600)])
def test_ivectors_follow_the_formula(size, dims, rank, utterances):
    gmm, extractor, frames, spans, _ = problem(size, dims, rank, utterances)
    posteriors = dense(gmm.align(frames, 0.025), size)
    expected = [posterior(extractor, frames[a:b], posteriors[a:b])[2] for a, b in spans]
    np.testing.assert_allclose(Inference(extractor).ivectors(chunks_of(gmm, frames, spans)), expected, atol=2e-4)


@pytest.mark.parametrize("size", [3, 256, 300, 600])
def test_low_memory_inference_gives_the_same_ivectors_before_and_after_it_keeps_its_terms(size):
    gmm, extractor, frames, spans, _ = problem(size, 4, 15, 9)
    chunks, low_memory = chunks_of(gmm, frames, spans), Inference(extractor, low_memory=True)
    for _ in range(3):
        np.testing.assert_array_equal(low_memory.ivectors(chunks), Inference(extractor).ivectors(chunks))


def test_component_stats_count_a_frame_once_for_each_splice_that_holds_it():
    gmm, _, frames, _, _ = problem(4, 3, 2, 100)
    spans = np.array([(start, start + 40) for start in range(10, 2900, 20)])
    actual = component_stats(chunks_of(gmm, frames, spans), gmm.means)
    rows = np.concatenate([np.arange(*span) for span in spans])
    for component, weights in enumerate(dense(gmm.align(frames, 0.025), 4)[rows].T):
        assert actual.counts[component] == pytest.approx(weights.sum(), rel=1e-5)
        np.testing.assert_allclose(actual.means[component], np.average(frames[rows], 0, weights), atol=1e-4)
        covariance = np.cov(frames[rows].T, aweights=weights, bias=True)
        np.testing.assert_allclose(actual.scatter[component] / weights.sum(), covariance, atol=1e-4)


def test_halves_round_as_numpy_does_and_give_the_statistics_of_their_values():
    values = (np.random.default_rng(0).normal(size=5000) * np.geomspace(1e-3, 1e4, 5000)).astype(np.float32)
    np.testing.assert_allclose(halves.to_halves(values), values.astype(np.float16), rtol=0, atol=1e-7)
    gmm, extractor, frames, spans, _ = problem(6, 4, 3, 20)
    frames, alignment = frames.astype(np.float16), gmm.align(frames, 0.025)
    stored, widened = (
        memory_chunks(frames.astype(kind), alignment._replace(posteriors=rounded.astype(kind)), spans)
        for rounded in [alignment.posteriors.astype(np.float16)]
        for kind in (np.float16, np.float32)
    )
    np.testing.assert_allclose(*map(Inference(extractor).ivectors, (stored, widened)), atol=1e-5)
    scatters = [component_stats(chunks, gmm.means).scatter for chunks in (stored, widened)]
    np.testing.assert_allclose(*scatters, atol=1e-3)


@pytest.mark.parametrize(("length", "step", "most_moved"), [(40, 1, 1e-5), (40, 3, 1e-5), (8, 1, 0.03)])
def test_shortlists_keep_nearly_all_of_the_posteriors(length, step, most_moved):
    gmm, _, frames, _, _ = problem(40, 5, 2, 200)
    shortlisted = ShortlistedGmm.fit(gmm, frames[::2], length)
    exact, rough = (dense(model.align(frames, 0.025, step), 40) for model in (gmm, shortlisted))
    np.testing.assert_allclose(rough.sum(axis=1), exact.sum(axis=1), atol=1e-5)
    assert np.abs(rough - exact).sum() / 2 / exact.sum() < most_moved


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_one_iteration_follows_the_formula(form):
    gmm, old, frames, spans, _ = problem(6, 4, 3, 550)
    old = Extractor(old.means + 0.2, 1.5 * old.loadings, old.precisions)
    trainer = TotalVariabilityTrainer(chunks_of(gmm, frames, spans), gmm.means, covariance=form)
    new, objective = trainer.iterate(old)

    weights = dense(gmm.align(frames, 0.025), 6)
    parts = [posterior(old, frames[a:b], weights[a:b]) for a, b in spans]
    counts, first_order, means, covariances, gains = map(np.array, zip(*parts, strict=True))
    if form == "diagonal":
        covariances = np.eye(3) / np.linalg.inv(covariances).diagonal(axis1=1, axis2=2)[:, None]
    moments = covariances + means[:, :, None] * means[:, None, :]
    correlations = np.einsum("ucd,ur->cdr", first_order, means)
    loadings = correlations @ np.linalg.inv(np.einsum("uc,urs->crs", counts, moments))
    pooled = sum(np.cov(frames.T, aweights=column, bias=True) * column.sum() for column in weights.T) / len(frames)
    pooled += np.diag(1e-2 * np.diag(pooled))
    offsets = frames[:, None] - old.means
    scatter = np.einsum("tc,tcd,tce->cde", weights, offsets, offsets) + PRIOR_FRAMES * pooled
    total = counts.sum(axis=0) + PRIOR_FRAMES
    residual = (scatter - loadings @ correlations.transpose(0, 2, 1)) / total[:, None, None]
    mean = means.mean(axis=0)
    np.testing.assert_allclose(new.means, old.means + loadings @ mean, atol=1e-4)
    root = np.linalg.cholesky(moments.mean(axis=0) - np.outer(mean, mean))
    np.testing.assert_allclose(new.loadings, loadings @ root, atol=1e-4)
    np.testing.assert_allclose(np.linalg.inv(new.precisions), residual, atol=1e-3)
    volumes = np.linalg.slogdet(2 * np.pi * np.linalg.inv(old.precisions))[1]
    expected = gains.sum() - (total @ volumes + np.sum(old.precisions * scatter)) / 2
    assert objective == pytest.approx(expected / len(frames), abs=1e-4)


@pytest.mark.parametrize(("seed", "rank", "utterances"), [(0, 2, 200), (1, 9, 200), (2, 15, 16)])
def test_the_objective_never_falls(seed, rank, utterances):
    gmm, _, frames, spans, _ = problem(8, 5, 4, utterances, seed=seed)
    trainer = TotalVariabilityTrainer(chunks_of(gmm, frames, spans), gmm.means)
    extractor, objectives = trainer.initialise(rank, seed), []
    for _ in range(10):
        extractor, objective = trainer.iterate(extractor)
        objectives.append(objective)
    assert np.diff(objectives).min() > -1e-5
    assert objectives[-1] > objectives[0]


def test_a_planted_model_is_recovered():
    gmm, planted, frames, spans, ivectors = problem(6, 5, 3, 800, length=150, spread=10)
    utterances = [frames[a:b] for a, b in spans]
    ubm = ivec.DiagonalGMM(6)
    ubm.weights_, ubm.means_, ubm.variances_ = gmm.weights, gmm.means, gmm.variances
    fitted = ivec.IVectorExtractor(ubm, rank=3, n_iter=5, normalise=False).fit(utterances)
    assert subspace_angles(fitted.loadings_.reshape(-1, 3), planted.loadings.reshape(-1, 3)).max() < 0.06
    np.testing.assert_allclose(fitted.covariances_, np.linalg.inv(planted.precisions), atol=0.08)
    actual = fitted.transform(utterances)
    assert np.mean((actual @ np.linalg.lstsq(actual, ivectors)[0] - ivectors) ** 2) < 0.05
    np.testing.assert_allclose(np.cov(actual.T), np.eye(3), atol=0.06)


def test_unused_gaussians_and_constant_columns_do_no_harm():
    gmm, _, frames, spans, _ = problem(5, 4, 2, 60)
    gmm.means[0] = 1000
    frames[:, 3], frames[:, 2] = 7, frames[:, 1]
    chunks = chunks_of(gmm, frames, spans)
    trainer = TotalVariabilityTrainer(chunks, gmm.means)
    extractor, objective = trainer.iterate(trainer.iterate(trainer.initialise(4, 0))[0])
    assert np.isfinite(objective)
    assert 0.3 < Inference(extractor).ivectors(chunks).std() < 1.1


def test_the_estimators_chain_in_scikit_learn_for_any_number_of_threads():
    _, _, frames, spans, ivectors = problem(6, 5, 3, 150, length=100)
    utterances, labels = [frames[a:b] for a, b in spans], ivectors[:, 0] > 0
    chain = make_pipeline(ivec.IVectorExtractor(ivec.DiagonalGMM(8), rank=4), ivec.PLDA())
    assert cross_val_score(chain, utterances, labels, cv=3).mean() > 0.8
    actual = []
    for threads in (1, 3):
        with parallel.using(threads):
            actual.append(chain[0].fit_transform(utterances))
    np.testing.assert_array_equal(*actual)
    np.testing.assert_allclose(np.linalg.norm(actual[0], axis=1), 2)


@pytest.mark.parametrize(
    ("utterances", "message"),
    [
        (np.ones((500, 3)), "sequence of"),
        ([np.ones((50, 3)), np.ones((50, 4))], "Utterance 1"),
        ([np.ones((50, 3)), np.ones((0, 3))], "Utterance 1"),
        ([np.full((50, 3), np.nan)], "NaN"),
        ([np.ones((50, 3))] * 3, "Use 2 or less"),
    ],
)
def test_bad_utterances_are_refused(utterances, message):
    with pytest.raises(ValueError, match=message):
        ivec.IVectorExtractor(ivec.DiagonalGMM(2), rank=4).fit(utterances)


def test_a_model_too_large_for_memory_is_refused_with_the_estimate():
    with pytest.raises(ivec.IvecError, match=r"needs about 6\d{3}\.\d GB"):
        check_memory(16384, 39, 10000)
