"""Studies and verification from one vector for each session, with no audio."""

import itertools
import json

import numpy as np
import pytest
from recipe.driver import ivec, metrics, refused, rows, score, write_study

from ivec import IvecError, load, write_archive

pytestmark = pytest.mark.slow

DIMS = 12
QUICK = ["--set=calibration.folds=3", "--set=cv.folds=2", "--set=cv.repeats=1"]


@pytest.fixture
def study(tmp_path):
    rng, lines = np.random.default_rng(0), []
    (tmp_path / "vectors").mkdir()
    for number in range(90):
        kind, age = number % 3, rng.uniform(20, 80)
        vector = rng.normal(size=DIMS)
        vector[3 * kind : 3 * kind + 3] += 4
        vector[9:] += age / 5
        np.save(tmp_path / "vectors" / f"s{number}.npy", vector)
        lines.append([f"s{number}", "train" if number < 60 else "dev", int(kind > 0), "abc"[kind], round(age)])
    return write_study(tmp_path / "sessions.csv", "session,split,label,kind,age", lines)


def run(study, *options, command=ivec):
    folder = study.parent
    return command(
        "run", "--corpus", study, "--embeddings", folder / "vectors", "--exp", folder / "exp", *QUICK, *options
    )


def test_a_study_needs_no_audio_and_its_model_scores_a_new_vector(study):
    run(study)
    exp, file = study.parent / "exp", study.parent / "vectors/s70.npy"
    assert metrics(exp)["dev"]["auc"] > 0.95
    assert metrics(exp)["dev"]["cllr"] < 0.4
    assert not list(exp.glob("store/ubm*"))
    expected = pytest.approx(float(rows(exp)["s70"]["calibrated_llr"]), abs=1e-3)
    assert json.loads(score("--model", exp / "model.h5", "--json", file).stdout)["calibrated_llr"] == expected
    model = load(exp / "model.h5")
    assert model.score(np.load(file)).calibrated_llr == expected
    for wrong in (np.ones(DIMS + 1), np.ones((3, DIMS)), np.full(DIMS, np.nan), "talk.wav", study.parent / "vectors"):
        with pytest.raises(IvecError):
            model.score(wrong)
    assert str(study.parent).encode() not in (exp / "model.h5").read_bytes()

    np.save(file, np.load(study.parent / "vectors/s69.npy") + 0.01)  # This vector is of the other class.
    ivec("run", "--exp", exp)
    assert rows(exp)["s70"]["decision"] == "0"


def test_several_classes_are_cross_validated(study):
    run(study, "--target=kind", "--set=task=classification")
    ivec("cv", study.parent / "exp")
    assert metrics(study.parent / "exp")["dev"]["uar"] > 0.9
    assert metrics(study.parent / "exp", "cv")["cv"]["uar"] > 0.9


def test_a_regression(study):
    run(study, "--target=age", "--set=task=regression")
    assert metrics(study.parent / "exp")["dev"]["pearson"] > 0.9


def test_missing_and_copied_vectors_and_other_systems_are_refused(study):
    assert "straight into the back end" in run(study, "--system=window-svm", command=refused)
    assert "of their own" in run(study, "--embeddings", study, command=refused)
    assert "--embeddings" in refused("run", "--corpus", study, "--exp", study.parent / "other")
    np.save(study.parent / "vectors/s70.npy", np.load(study.parent / "vectors/s1.npy"))
    assert "in two splits" in run(study, command=refused)
    (study.parent / "vectors/s70.npy").unlink()
    assert "No embedding has the name s70" in run(study, command=refused)


def write_speakers(root, *, shifted=False):
    """With `shifted`, dev and the unlabelled test split have an offset, and noise in some directions."""
    rng, vectors = np.random.default_rng(1), {}
    for split, speakers in {"train": 80, "test": 60, "dev": 30}.items():
        names = [f"{split}{speaker}-{take}" for speaker in range(speakers) for take in range(4)]
        values = np.repeat(rng.normal(size=(speakers, DIMS)), 4, axis=0) + 0.6 * rng.normal(size=(len(names), DIMS))
        if shifted and split != "train":
            values[:, :2] += 3 + 4 * rng.normal(size=(len(names), 2))
        vectors |= dict(zip(names, values, strict=True))
        (root / split).mkdir(parents=True)
        (root / split / "utt2spk").write_text("".join(f"{name} {name[:-2]}\n" for name in names))
    pairs = itertools.combinations(names, 2)
    (root / "dev/trials").write_text("".join(f"{a} {b} {'non' * (a[:-2] != b[:-2])}target\n" for a, b in pairs))
    write_archive(root / "xvector.ark", root / "xvector.scp", vectors)
    return "run", "--corpus", root, "--embeddings", root / "xvector.scp", "--exp", root.parent / "exp"


def scores_in(path):
    return np.loadtxt(path, usecols=2)


def test_verification_is_calibrated_without_the_trial_speakers(tmp_path):
    root, exp = tmp_path / "data", tmp_path / "exp"
    ivec(*write_speakers(root))
    result = metrics(exp)["dev"]
    assert result["eer"] < 15
    assert result["min_cllr"] < result["cllr"] < result["min_cllr"] + 0.05
    assert "Tippett" in (exp / "report.html").read_text()

    files = exp / "model.h5", root / "xvector.ark", root / "xvector.scp", root / "dev/trials", tmp_path / "scores"
    for name, options in {"scores": [], "calibrated_scores": ["--calibrated"]}.items():
        ivec("score-trials", *files, *options)
        np.testing.assert_allclose(scores_in(tmp_path / "scores"), scores_in(exp / "results" / name), atol=1e-3)

    before = (exp / "results/calibrated_scores").read_text().splitlines()
    (root / "dev/trials").write_text("".join(f"{line.rpartition(' ')[0]}\n" for line in before[:50]))
    ivec("run", "--exp", exp, "--stage=0")
    assert (exp / "results/calibrated_scores").read_text().splitlines() == before[:50]


def test_adaptation_to_unlabelled_vectors_lowers_the_error_rate_in_another_domain(tmp_path):
    command, exp = write_speakers(tmp_path / "data", shifted=True), tmp_path / "exp"
    ivec(*command, "--set=adaptation.split=test")
    unadapted = metrics(exp)["eer"]
    for method in ("plda", "coral"):
        ivec(*command, f"--set=adaptation.method={method}")
        assert metrics(exp)["eer"] < 0.85 * unadapted
        assert any("was adapted" in note for note in metrics(exp)["notes"])
