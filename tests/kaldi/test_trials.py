from pathlib import Path

import numpy as np
import pytest

import ivec
from ivec.io.kaldi.trials import Trials, read_trials, write_scores
from ivec.systems.trial_files import score_trial_file

FIXTURES = Path(__file__).parents[1] / "fixtures/kaldi"


def test_trials_keep_their_order_and_may_lack_answers(tmp_path):
    (tmp_path / "trials").write_bytes(b"\xef\xbb\xbfb a nontarget\r\n\r\n  a\ta  Target \ra b")
    trials = read_trials(tmp_path / "trials", "ab")
    assert trials.pairs.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert trials.answers.tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b\n\na b maybe\n", "line 3"),
        ("a b\n" * 200_000 + "a\n", "line 200001"),
        ("a b target 1\n", "line 1"),
        ("\n \n", "no trials"),
        ("", "no trials"),
        ("a\0 b\n", "not plain text"),
        ("a abcdefgh\n", "abcdefgh"),
        ("a abcdefghijklmnopq\n", "abcdefghijklmnopq"),
        ("a abcdef\n", "abcdef"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_faulty_list_is_refused(tmp_path, text, message):
    (tmp_path / "trials").write_text(text)
    with pytest.raises(ivec.IvecError, match=message):
        read_trials(tmp_path / "trials", ["a", "b", "abcdefg"])


@pytest.mark.parametrize("scale", [1e-6, 30, 1e9])
def test_reading_and_writing_agree_with_a_loop_over_lines(tmp_path, scale):
    rng = np.random.default_rng(0)
    names = sorted({"".join(rng.choice(list("abé-/0"), rng.integers(1, 30))) for _ in range(1000)})
    pairs, scores = rng.integers(len(names), size=(20_000, 2)), scale * rng.normal(size=20_000)
    lines = [f"{names[enrol]} {names[test]}" for enrol, test in pairs]
    (tmp_path / "trials").write_text("\n".join(lines))
    trials = read_trials(tmp_path / "trials", names)
    np.testing.assert_array_equal(trials.pairs, pairs)
    write_scores(tmp_path / "scores", trials, scores)
    expected = [f"{line} {score:.6f}" for line, score in zip(lines, scores, strict=True)]
    assert (tmp_path / "scores").read_text().splitlines() == expected


def test_a_score_that_is_not_finite_is_refused(tmp_path):
    with pytest.raises(ivec.IvecError, match="trial 1 "):
        write_scores(tmp_path / "scores", Trials(["a"], ["a"], np.zeros((1, 2), int), np.ones(1)), np.array([np.nan]))


def test_a_file_of_trials_is_scored_as_the_imported_plda_scores_it(tmp_path):
    ark, plda = FIXTURES / "unlabelled.ark", FIXTURES / "plda"
    vectors = np.array(list(ivec.Archive(ark).values()))
    (tmp_path / "spk2utt").write_text("one u00\nthree u01 u02 u03\n")
    (tmp_path / "trials").write_text("three u04\none u05\n")
    files = plda, ark, ark, tmp_path / "trials"
    score_trial_file(*files, tmp_path / "scores", spk2utt=tmp_path / "spk2utt")
    expected = ivec.load_kaldi(plda).score_trials([vectors[1:4], vectors[:1]], vectors, [(0, 4), (1, 5)])
    np.testing.assert_allclose(np.loadtxt(tmp_path / "scores", usecols=2), expected, atol=1e-4)
    with pytest.raises(ivec.IvecError, match="one of the inputs"):
        score_trial_file(*files, tmp_path / "trials")
    with pytest.raises(ivec.IvecError, match="no calibration"):
        score_trial_file(*files, tmp_path / "scores", calibrated=True)
