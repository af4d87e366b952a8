import shutil

import numpy as np
import pytest
from recipe.driver import assert_scores_as_the_recipe_did, ivec, members, metrics, refused, rows, snapshot, stages_run
from sklearn.svm import SVC

from ivec.metrics import auc
from ivec.systems.baselines.fusion import FusionScorer, fit_committee, fit_logistic, resampled
from ivec.systems.scores import SessionScore

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def other(trained):
    """Read only."""
    ivec(
        "run", "--from", trained, "--exp", trained.with_name("other"), "--frontend=fbank", "--set=augment.enabled=false"
    )
    return trained.with_name("other")


def fuse(folder, *experiments):
    return "run", "--exp", folder / "fused", "--system=fusion", "--members", ",".join(map(str, experiments))


@pytest.mark.long
def test_a_fusion_has_all_that_a_system_has_and_leaves_its_members_alone(corpus, exp, other, tmp_path):
    before, fused = (snapshot(exp), snapshot(other)), tmp_path / "fused"
    ivec(*fuse(tmp_path, exp, other), "--evaluate-test", "--set=calibration.folds=3")
    assert "Made ubm" not in "".join(path.read_text() for path in (fused / "log").iterdir())
    assert stages_run(ivec("run", "--exp", fused)) == []
    ivec("cv", fused, "--folds=2", "--repeats=1")
    assert min(metrics(fused)[split]["auc"] for split in ("dev", "cv")) > 0.7
    assert "system" in ivec("compare", fused, other, "--no-cv").stdout
    assert (snapshot(exp), snapshot(other)) == before
    ivec("run", "--exp", exp, "--ivector-dim=6")
    assert stages_run(ivec("run", "--exp", fused))
    shutil.rmtree(exp)
    assert_scores_as_the_recipe_did(corpus, fused)
    assert str(tmp_path).encode() not in (fused / "model.h5").read_bytes()


@pytest.mark.long
def test_the_papers_methods_decide_by_its_rules(corpus, trained, other, tmp_path):
    fused, found = tmp_path / "fused", {}
    for method in ("vote", "confidence", "and"):
        ivec(*fuse(tmp_path, trained, other), f"--set=fusion.method={method}")
        assert_scores_as_the_recipe_did(corpus, fused)
        found[method] = rows(fused)
    for name, row in found["and"].items():
        assert row["decision"] == min(rows(trained)[name]["decision"], rows(other)[name]["decision"])
        assert float(found["vote"][name]["llr"]) in range(-51, 52, 2)


def test_members_that_cannot_be_fused_are_refused(corpus, exp, other, tmp_path):
    assert "two or more" in refused(*fuse(tmp_path, exp, exp))
    assert "holds no experiment" in refused(*fuse(tmp_path, exp, tmp_path))
    ivec("run", "--exp", exp, "--set=calibration.enabled=false", "--stop-stage=5")
    assert "unfinished" in refused(*fuse(tmp_path, exp, other))
    ivec("run", "--exp", exp, "--stop-stage=6")
    assert "calibration off" in refused(*fuse(tmp_path, exp, other))
    ivec("run", "--exp", exp, "--exclude", members(corpus, "dev")[0][0], "--stop-stage=6")
    assert "different sessions" in refused(*fuse(tmp_path, exp, other))


def made_up(rng, count, signal):
    """A member that knows that much, and one that knows nothing on a far larger scale."""
    labels = (np.arange(count) % 3 == 0).astype(int)

    def member(llrs):
        facts = {"session": "s", "speech_seconds": 1, "splices": len(llrs), "speech_source": "turns", "decision": 0}
        return SessionScore(**facts, llr=llrs.sum(), calibrated_llr=llrs.mean(), splice_llrs=tuple(llrs))

    noise = [rng.normal(size=(2, 1)) + rng.normal(size=(2, rng.integers(3, 40))) for _ in labels]
    return [
        [member(signal * (y - 0.5) + one[0]), member(100 * one[1])] for y, one in zip(labels, noise, strict=True)
    ], labels


@pytest.mark.parametrize("method", ["logistic", "vote", "confidence"])
@pytest.mark.parametrize(("signal", "lowest", "highest"), [(3, 0.9, 1), (0, 0.4, 0.6)])
def test_a_planted_signal_is_learned_and_none_gives_chance(method, signal, lowest, highest):
    rng = np.random.default_rng(0)
    (scores, labels), (unseen, truth) = made_up(rng, 90, signal), made_up(rng, 400, signal)
    fusion = FusionScorer(method, committee=fit_committee(scores, labels, np.ones(90), [10, 0], draws=11, seed=0))
    if method == "logistic":
        fusion = FusionScorer(method, fit_logistic(scores, labels, np.ones(90)))
    assert lowest <= auc(truth, [fusion.score(session).llr for session in unseen]) <= highest


def test_the_committee_scores_as_scikit_learn_does():
    scores, _ = made_up(np.random.default_rng(1), 40, 2)
    labels, inputs = np.arange(40) % 2, np.array([[one.llr for one in own] for own in scores])
    standard = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    committee = fit_committee(scores, labels, np.ones(40), [0, 0], draws=1, seed=0)
    expected = SVC().fit(standard, labels).decision_function(standard)
    np.testing.assert_allclose([committee(own)[0] for own in scores], expected, atol=5e-3)


def test_confidences_are_resampled_by_means():
    np.testing.assert_allclose(resampled([1, 2, 3, 4, 5, 6], 2), [2, 5])
    np.testing.assert_allclose(resampled([1, 3], 4), [1, 1, 3, 3])
