import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as reference
from sklearn.isotonic import IsotonicRegression

from ivec import metrics
from ivec.errors import IvecError


@pytest.fixture(params=range(4))
def sample(request):
    """Labels, scores with many ties, and bootstrap weights."""
    rng = np.random.default_rng(request.param)
    labels = rng.integers(2, size=60)
    return labels, (labels + rng.normal(size=60)).round(1) - 0.5, rng.integers(4, size=(3, 60)).astype(float)


def test_auc_agrees_with_scikit_learn(sample):
    labels, scores, weights = sample
    assert metrics.auc(labels, scores) == pytest.approx(reference.roc_auc_score(labels, scores))
    expected = [reference.roc_auc_score(labels, scores, sample_weight=row) for row in weights]
    assert metrics.auc(labels, scores, weights) == pytest.approx(expected)


def test_auc_of_several_labellings_agrees_with_scikit_learn(sample):
    labels, scores, weights = sample
    labellings = np.random.default_rng(0).permuted(np.tile(labels, (5, 1)), axis=1)
    for session_weights in (None, weights[0] / 7):
        expected = [reference.roc_auc_score(row, scores, sample_weight=session_weights) for row in labellings]
        assert metrics.auc(labellings, scores, session_weights) == pytest.approx(expected)


def test_auc_leaves_its_weights_alone_and_is_undefined_for_one_class_whatever_they_are(sample):
    labels, scores, weights = sample
    fractions = weights / 7
    assert np.isnan(metrics.auc(np.ones_like(labels), scores, fractions)).all()
    np.testing.assert_array_equal(fractions, weights / 7)


def test_decision_metrics_agree_with_scikit_learn(sample):
    labels, scores, weights = sample
    decisions = scores > 0
    counts = metrics.confusion(labels, decisions, weights)
    for draw, row in enumerate(weights):
        precision, recall, f1, _ = reference.precision_recall_fscore_support(
            labels, decisions, average=None, sample_weight=row
        )
        for label, of_class in enumerate((counts.negative_class, counts)):
            measured = of_class.precision[draw], of_class.recall[draw], of_class.f1[draw]
            assert measured == pytest.approx((precision[label], recall[label], f1[label]))
        assert (counts.specificity[draw], counts.sensitivity[draw]) == pytest.approx(tuple(recall))
        assert counts.accuracy[draw] == pytest.approx(reference.accuracy_score(labels, decisions, sample_weight=row))
        for average in ("macro", "weighted"):
            expected = reference.f1_score(labels, decisions, average=average, sample_weight=row)
            assert metrics.class_metrics([counts.negative_class, counts])[f"{average}_f1"][draw] == pytest.approx(
                expected
            )


def test_cllr_is_the_balanced_log_loss_in_bits(sample):
    labels, llrs, _ = sample
    loss = reference.log_loss(labels, 1 / (1 + np.exp(-llrs)), sample_weight=1 / np.bincount(labels)[labels])
    assert metrics.cllr(labels, llrs) == pytest.approx(loss / np.log(2))


def test_cllr_of_no_evidence_and_of_huge_evidence():
    assert metrics.cllr([0, 0, 1], [0, 0, 0]) == pytest.approx(1)
    assert metrics.cllr([0, 1], [-1e6, 1e6]) == 0
    assert metrics.cllr([0, 1], [1e6, -1e6]) == pytest.approx(1e6 / np.log(2))


def test_regression_metrics_agree_with_their_definitions(sample):
    labels, estimates, _ = sample
    truth = 3.0 * labels + np.arange(len(labels)) % 4
    assert metrics.rmse(truth, estimates) == pytest.approx(reference.root_mean_squared_error(truth, estimates))
    assert metrics.mae(truth, estimates) == pytest.approx(reference.mean_absolute_error(truth, estimates))
    spread = truth.var() + estimates.var() + (truth.mean() - estimates.mean()) ** 2
    assert metrics.ccc(truth, estimates) == pytest.approx(2 * np.cov(truth, estimates, bias=True)[0, 1] / spread)


@pytest.mark.parametrize(
    "metric",
    [metrics.cllr, metrics.rmse, metrics.mae, metrics.ccc, metrics.pearson, metrics.spearman, metrics.r2, metrics.icc],
)
def test_a_weight_is_a_number_of_copies(metric, sample):
    labels, scores, weights = sample
    expected = [metric(labels.repeat(row), scores.repeat(row)) for row in weights.astype(int)]
    assert metric(labels, scores, weights) == pytest.approx(expected)


def test_correlations_agree_with_scipy_and_scikit_learn(sample):
    labels, estimates, _ = sample
    truth = 3.0 * labels + np.arange(len(labels)) % 4
    assert metrics.pearson(truth, estimates) == pytest.approx(stats.pearsonr(truth, estimates).statistic)
    assert metrics.spearman(truth, estimates) == pytest.approx(stats.spearmanr(truth, estimates).statistic)
    assert metrics.r2(truth, estimates) == pytest.approx(reference.r2_score(truth, estimates))


def test_the_icc_is_that_of_a_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(15, 1)) + rng.normal([0, 0.4], 0.5, (15, 2))
    people, visits = 2 * values.mean(axis=1).var(ddof=1), 15 * values.mean(axis=0).var(ddof=1)
    error = (30 * values.var() - 14 * people - visits) / 14
    assert metrics.icc(*values.T) == pytest.approx((people - error) / (people + error + 2 * (visits - error) / 15))


@pytest.mark.parametrize("classes", [3, 7])
def test_metrics_of_many_classes_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    labels = np.r_[np.arange(classes), rng.integers(classes, size=80)]
    llrs = rng.normal(np.eye(classes)[labels])
    probabilities, decisions = softmax(llrs, axis=1), llrs.argmax(axis=1)
    found = metrics.class_metrics([metrics.confusion(labels == label, decisions == label) for label in range(classes)])
    assert found["uar"] == pytest.approx(reference.balanced_accuracy_score(labels, decisions))
    assert found["macro_f1"] == pytest.approx(reference.f1_score(labels, decisions, average="macro"))
    auc = reference.roc_auc_score(labels, probabilities, multi_class="ovr")
    assert metrics.mean_auc(labels, probabilities) == pytest.approx(auc)
    loss = reference.log_loss(labels, probabilities, sample_weight=1 / np.bincount(labels)[labels])
    assert metrics.cllr(labels, llrs) == pytest.approx(loss / np.log(classes))


@pytest.mark.filterwarnings("error")
def test_undefined_values_are_nan():
    nobody_called = metrics.confusion([0, 1], [0, 0])
    assert nobody_called.f1 == 0
    negatives = metrics.confusion([0, 0], [0, 1])
    one_class = [
        metrics.auc([1, 1], [1, 2]),
        metrics.cllr([0], [1]),
        metrics.class_metrics([negatives.negative_class, negatives])["macro_f1"],
    ]
    assert np.isnan([*one_class, nobody_called.precision, metrics.rmse([], []), metrics.ccc([3, 3], [3, 3])]).all()


def test_trial_metrics_agree_with_scikit_learns_roc(sample):
    targets, scores, _ = sample
    false_alarms, hits, _ = reference.roc_curve(targets, scores, drop_intermediate=False)
    np.testing.assert_allclose(metrics.det_points(targets, scores), [false_alarms[::-1], 1 - hits[::-1]], atol=1e-12)
    assert metrics.min_dcf(targets, scores) == pytest.approx(np.min(1 - hits + 99 * false_alarms))


def test_eer_of_known_distributions():
    targets = np.arange(100_000) % 2
    assert metrics.eer(targets, 2 * targets + np.random.default_rng(0).normal(size=100_000)) == pytest.approx(
        15.87, abs=0.3
    )
    assert [metrics.eer([0, 1], scores) for scores in ([0, 1], [1, 1], [1, 0])] == [0, 50, 100]


def test_eer_refuses_trials_of_one_kind():
    with pytest.raises(IvecError, match="both target and nontarget"):
        metrics.eer([1, 1], [0.2, 0.4])


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("separation", [-1, 0, 2, 50])
def test_minimum_cllr_is_that_of_isotonic_regression(separation, decimals):
    rng = np.random.default_rng(0)
    targets = rng.random(600) < 0.2
    scores = rng.normal(separation * targets).round(decimals)
    posteriors = IsotonicRegression().fit_transform(scores, targets).clip(1e-15, 1 - 1e-15)
    llrs = np.log(posteriors / (1 - posteriors)) - np.log(targets.sum() / (~targets).sum())
    assert metrics.min_cllr(targets, scores) == pytest.approx(metrics.cllr(targets, llrs), abs=1e-9)
