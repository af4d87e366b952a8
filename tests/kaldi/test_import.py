import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import ivec
from ivec.io.kaldi import models
from ivec.io.kaldi.plda import read_plda

KALDI = Path(__file__).parents[1] / "fixtures" / "kaldi"
BOTH_FORMS = pytest.mark.parametrize("folder", [KALDI, KALDI / "text"], ids=["binary", "text"])


def entries(name):
    return np.array(list(ivec.Archive(KALDI / name).values()))


@BOTH_FORMS
@pytest.mark.parametrize("ubm", ["ubm", "dubm"])
def test_ivectors_are_kaldis(tmp_path, folder, ubm):
    for name in {"final.ie", "final.dubm", f"final.{ubm}"}:
        shutil.copy(folder / name, tmp_path)
    found = ivec.load_kaldi(tmp_path).transform(ivec.Archive(KALDI / "feats.ark").values())
    np.testing.assert_allclose(found, entries(f"ivectors.{ubm}.ark"), atol=5e-4)


@BOTH_FORMS
def test_scores_are_kaldis_for_one_to_three_enrolment_vectors(folder):
    ivectors = ivec.load_kaldi(folder / "final.ie").transform(entries("feats.ark"))
    mean, lda, plda = (ivec.load_kaldi(folder / name) for name in ("mean.vec", "transform.mat", "plda"))
    chain = make_pipeline(mean, lda, ivec.LengthNormalisation())
    means = [ivectors[3 * speaker : 4 * speaker + 1].mean(axis=0) for speaker in range(3)]
    scores = plda.score_matrix(chain.transform(means), chain.transform(ivectors), counts=[1, 2, 3])
    np.testing.assert_allclose(scores.ravel(), np.loadtxt(KALDI / "scores", usecols=2), atol=2e-3)


def test_a_transforms_last_column_is_an_offset_only_for_shorter_vectors(tmp_path):
    (tmp_path / "transform.mat").write_text("[\n 1 2 3\n 4 5 6 ]\n")
    transform = ivec.load_kaldi(tmp_path / "transform.mat").transform
    np.testing.assert_array_equal(transform([[1, 10, 100]]), [[321, 654]])
    np.testing.assert_array_equal(transform([[1, 10]]), [[24, 60]])
    with pytest.raises(ivec.IvecError, match="takes vectors of 3 dimensions, or of 2"):
        transform([[1]])


def test_imported_models_serve_in_a_cloned_pipeline():
    utterances, extractor = entries("feats.ark"), ivec.load_kaldi(KALDI)
    chain = clone(make_pipeline(FrozenEstimator(extractor), ivec.Whitening())).fit(utterances)
    np.testing.assert_array_equal(chain[0].transform(utterances), extractor.transform(utterances))
    for name, kind in (("final.dubm", ivec.DiagonalGMM), ("final.ubm", ivec.FullGMM)):
        ubm = ivec.load_kaldi(KALDI / name)
        assert type(ubm) is kind
        assert ubm.adapt(utterances[0]).score(utterances[0]) > ubm.score(utterances[0])
    with pytest.raises(ivec.IvecError, match="imported extractor"):
        extractor.set_params(normalise=True).transform(utterances)
    with pytest.raises(ivec.IvecError, match="knows no classes"):
        ivec.load_kaldi(KALDI / "plda").predict(np.ones((1, 3)))


def test_what_cannot_be_converted_is_refused(tmp_path):
    with pytest.raises(ivec.IvecError, match=r"weighted\.ie uses weight regression"):
        ivec.load_kaldi(KALDI / "weighted.ie")
    with pytest.raises(ivec.IvecError, match="'<Plda>' in place of <DiagGMM>"):
        models.read_diagonal_gmm(KALDI / "plda")
    with pytest.raises(ivec.IvecError, match=r"scores cannot be read as a Kaldi"):
        ivec.load_kaldi(KALDI / "scores")
    with pytest.raises(ivec.IvecError, match=r"final\.ie does not exist"):
        ivec.load_kaldi(tmp_path)
    shutil.copy(KALDI / "final.ie", tmp_path)
    with pytest.raises(ivec.IvecError, match="no UBM beside it"):
        ivec.load_kaldi(tmp_path)
    (tmp_path / "final.dubm").write_text(
        "<DiagGMM> <WEIGHTS> [ 1 ] <MEANS_INVVARS> [\n 0 0 0 ] <INV_VARS> [\n 1 1 1 ] </DiagGMM>"
    )
    with pytest.raises(ivec.IvecError, match=r"\(24, 3\), and the UBM beside it \(1, 3\)"):
        ivec.load_kaldi(tmp_path)


@BOTH_FORMS
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("final.dubm", models.read_diagonal_gmm),
        ("final.ubm", models.read_full_gmm),
        ("final.ie", models.read_extractor),
        ("plda", read_plda),
    ],
)
def test_damaged_models_are_refused_or_finite(tmp_path, folder, name, read):
    whole, path, rng = (folder / name).read_bytes(), tmp_path / name, np.random.default_rng(0)
    for at in rng.integers(len(whole) - 3, size=25):
        path.write_bytes(whole[:at])
        with pytest.raises(ivec.IvecError, match=name):
            read(path)
        path.write_bytes(whole[:at] + b"\xff\x7f" + whole[at + 2 :])
        with contextlib.suppress(ivec.IvecError):
            assert all(np.isfinite(array).all() for array in vars(read(path)).values())


def test_the_readers_leave_scikit_learn_unloaded():
    code = "import sys, ivec.io.kaldi.archives, ivec.io.kaldi.models; sys.exit('sklearn' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", code]).returncode
