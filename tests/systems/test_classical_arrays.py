"""The parts of the SVMs and the forest, against scikit-learn, scipy and plain formulas."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import trim_mean
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ivec.frontends.base import Stream
from ivec.models.calibration import LinearModel
from ivec.models.selection import MAX_DEVIATIONS, Standardiser, mutual_information
from ivec.models.summaries import trimmed_mean, window_deviations, window_means, window_parabolas
from ivec.models.svm import KernelSvm, fit_sgd, sgd_epochs
from ivec.models.trees import Forest
from ivec.systems.baselines.summaries.examples import Examples
from ivec.systems.baselines.summaries.learners import ForestLearner, KernelLearner, SgdLearner
from ivec.systems.baselines.summaries.scorer import SummaryScorer
from ivec.systems.baselines.summaries.settings import ForestSettings, SvmSettings
from ivec.systems.baselines.summaries.summariser import Summariser
from ivec.systems.baselines.summaries.tuning import tune
from ivec.systems.splices import Splicer

RNG = np.random.default_rng(0)
VECTORS, UNSEEN = RNG.normal(size=(2, 120, 6)).astype(np.float32)
LABELS = (VECTORS[:, 0] + RNG.normal(size=120) > 0.5).astype(int)
WEIGHTS = RNG.integers(1, 4, 120).astype(float)


def people(labels, windows):
    sessions = [SimpleNamespace(speaker=str(at), label=label, score=10 * label) for at, label in enumerate(labels)]
    return Examples.of(sessions, [np.asarray(own, np.float32) for own in windows])


def test_window_statistics():
    spans = np.array([[0, 30], [15, 45], [30, 77]])
    found = [summary(VECTORS, spans) for summary in (window_means, window_deviations, window_parabolas)]
    for (start, stop), means, deviations, parabolas in zip(spans, *found, strict=True):
        own = VECTORS[start:stop].astype(float)
        assert np.allclose(means, own.mean(axis=0))
        assert np.allclose(deviations, own.std(axis=0))
        assert np.allclose(parabolas, np.polyfit(np.linspace(-1, 1, len(own)), own, 2)[::-1].ravel())


def test_one_or_two_frames_get_a_lower_degree():
    assert np.allclose(window_parabolas(np.array([[1.0], [5]]), np.array([[0, 1], [0, 2]])), [[1, 0, 0], [3, 2, 0]])


@pytest.mark.parametrize("count", [1, 2, 9, 10, 57])
@pytest.mark.parametrize("share", [0, 0.1, 0.49])
def test_trimmed_mean(count, share):
    assert trimmed_mean(WEIGHTS[:count] ** 3, share) == pytest.approx(trim_mean(WEIGHTS[:count] ** 3, share))


def test_deltas_do_not_reach_across_a_gap():
    summariser = Summariser(Splicer(0, 1), 1 / 30, 1, {"delta": [0], "delta2": [0]})
    step, times = np.repeat([[500], [600]], 20, axis=0).astype(np.float32), 1900 + np.arange(40, dtype=np.float32) / 30
    assert summariser(Stream(step, times)).frames[0, 0] == pytest.approx(100 / 40)
    times[20:] += 1 / 30
    assert np.allclose(summariser(Stream(step, times)).frames, 0, atol=1e-5)


def test_deltas_are_velocity_and_acceleration():
    summariser = Summariser(Splicer(11, 10), 1, 1, {"delta": [0], "delta2": [0]})
    times = np.arange(60, dtype=np.float32)
    assert np.allclose(summariser(Stream(times[:, None] ** 2, times)).frames[1:3], [[30, 2], [50, 2]], atol=1e-3)


@pytest.mark.parametrize("bins", [2, 5, 8])
def test_mutual_information_is_scikit_learns(bins):
    vectors = np.column_stack([np.tile(VECTORS, 25), VECTORS[:, 0].round(), np.ones(120)])
    edges = np.quantile(vectors, np.arange(1, bins) / bins, axis=0, method="inverted_cdf")
    binned, times = (vectors > edges[:, None]).sum(axis=0), WEIGHTS.astype(int)
    expected = [mutual_info_score(LABELS.repeat(times), column.repeat(times)) for column in binned.T[-8:]]
    assert np.allclose(mutual_information(vectors, LABELS, WEIGHTS, bins)[-8:], expected)


def test_standardiser():
    vectors = np.column_stack([np.full(120, 0.1, np.float32), VECTORS * 7 + 3])
    every = Standardiser.fit(vectors, WEIGHTS)
    expected = StandardScaler().fit(vectors[:, 1:], sample_weight=WEIGHTS).transform(vectors[:, 1:])
    assert np.allclose(every(vectors)[:, 1:], expected, atol=1e-5)
    assert every(np.full((1, 7), 1e9)).tolist() == [[0, *[MAX_DEVIATIONS] * 6]]
    assert every.best(np.array([9, 0, 1, 0, 2, 1, 1.0]), 3).columns.tolist() == [2, 4, 5]


def test_fused_runs_give_the_mean_log_posterior_ratio():
    options = {"alpha": 0.01, "loss": "log_loss", "penalty": "l1"}
    runs = [SGDClassifier(max_iter=sgd_epochs(120), tol=None, random_state=seed, **options) for seed in (1, 2, 3)]
    logs = np.mean([run.fit(VECTORS, LABELS, sample_weight=WEIGHTS).predict_log_proba(UNSEEN) for run in runs], axis=0)
    assert np.allclose(fit_sgd(VECTORS, LABELS, WEIGHTS, [1, 2, 3], **options)(UNSEEN), logs @ [-1, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "name", "cost"), [("linear",) * 2 + (1,), ("polynomial", "poly", 6), ("rbf",) * 2 + (6,)]
)
def test_kernel_svm_is_scikit_learns(kernel, name, cost):
    ours = KernelSvm.fit(VECTORS, LABELS, WEIGHTS, kernel=kernel, cost=6, gamma=3, degree=2)
    theirs = SVC(kernel=name, C=cost, gamma=0.5, degree=2, coef0=1).fit(VECTORS, LABELS, WEIGHTS)
    assert np.allclose(ours(UNSEEN), theirs.decision_function(UNSEEN))


@pytest.mark.parametrize("targets", [VECTORS[:, 1] * LABELS, np.ones(120)], ids=["grown", "only roots"])
def test_forest_is_scikit_learns(targets):
    theirs = RandomForestRegressor(7, random_state=0).fit(VECTORS.round(), targets)
    on_thresholds = (UNSEEN * 2).round() / 2
    assert np.allclose(Forest.of(theirs.estimators_)(on_thresholds), theirs.predict(on_thresholds))


def test_a_forest_draws_by_weight():
    forest = Forest.fit(np.zeros((2, 1)), np.array([0.0, 10]), np.array([3.0, 1]), list(range(10)), 1000)
    assert forest(np.zeros((1, 1)))[0] == pytest.approx(2.5, abs=0.15)


@pytest.fixture(scope="module")
def forest():
    return Forest.fit(VECTORS, LABELS * 1.0, WEIGHTS, [1, 2], 120)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("children", np.zeros_like),  # a loop
        ("children", lambda array: array + 1),
        ("children", lambda array: array * 1.0),
        ("roots", lambda array: array - 1),
        ("roots", lambda array: array + 10**6),
        ("roots", lambda array: array[:0]),
        ("columns", lambda array: array - 1),
        ("thresholds", lambda array: array[1:]),
    ],
)
def test_a_damaged_forest_is_refused(forest, name, damage):
    with pytest.raises(ValueError, match=r"do not fit|zero-size"):
        replace(forest, **{name: damage(getattr(forest, name))})


def test_a_scorer_whose_parts_disagree_is_refused(forest):
    summariser = Summariser(Splicer(0, 1), 0.01, 6, {"mean": list(range(6))})
    whole = SummaryScorer(summariser, Standardiser.fit(VECTORS, WEIGHTS), np.ones((6, 2)), forest=forest)
    for damage in [
        {"forest": replace(forest, columns=forest.columns + 6)},
        {"forest": None},
        {"forest": None, "line": LinearModel(np.ones(5), 0)},
        {"summariser": replace(summariser, columns={"mean": [0]})},
        {"axes": np.ones(6)},
        {"trim": 0.5},
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            replace(whole, **damage)
    with pytest.raises(ValueError, match="does not fit"):
        replace(summariser, columns={"mean": [6]})


def test_classes_and_speakers_count_alike_however_long_they_speak():
    examples = people([0, 0, 0, 1], [np.ones((count, 1)) for count in (1, 50, 7, 20)])
    assert np.allclose(np.bincount(examples.session_numbers, examples.balanced_weights), [2 / 3, 2 / 3, 2 / 3, 2])


def folds_of(signal, dims):
    rng, labels = np.random.default_rng(1), np.arange(60) % 2
    folds = []
    for _ in range(4):
        windows = rng.normal(size=(60, 3, dims))
        for own, label in zip(windows, labels, strict=True):
            signal(own, label)
        folds.append(people(labels, windows))
    return list(zip(folds[:2], folds[2:], strict=True))


def shifted(windows, label):
    windows[:, 1] += 1.5 * label


def test_tuning_finds_the_kernel_that_the_data_need():
    def spread(windows, label):
        windows *= 1 + 3 * label

    learner = KernelLearner(SvmSettings(kernels=("linear", "rbf"), costs=(1,), gammas=(1,)))
    assert tune(learner, [2], folds_of(spread, 2)).parameters["kernel"] == "rbf"


def test_tuning_selects_where_most_dimensions_are_noise():
    assert tune(KernelLearner(SvmSettings(kernels=("linear",), costs=(100,))), [200, 1], folds_of(shifted, 200))[0] == 1


def test_tuning_passes_over_a_model_with_no_weight():
    learner = SgdLearner(SvmSettings(alphas=(10, 0.001), losses=("hinge",), penalties=("l1",)), 0)
    against = [(training, replace(held, vectors=-held.vectors)) for training, held in folds_of(shifted, 2)]
    assert tune(learner, [2], against).parameters["alpha"] == 0.001


def test_the_trees_that_tuning_tries_are_those_that_are_then_grown():
    learner, (training, held_out) = ForestLearner(ForestSettings(trees=(12, 1)), 0, 10), folds_of(shifted, 3)[0]
    for point, tried in zip(learner.grid, learner.try_grid(training, training.vectors, held_out.vectors), strict=True):
        assert np.allclose(
            learner.fit(point, training, training.vectors, final=True)["forest"](held_out.vectors), tried
        )
    assert tune(learner, [3], [(training, held_out)]).parameters == {"trees": 12}
