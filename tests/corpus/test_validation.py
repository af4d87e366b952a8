import json
import shutil

import numpy as np
import pytest
import soxr
from corpus.builders import AUDIO, RATE, daic, sound, wav, write
from scipy.stats import mannwhitneyu, norm

from ivec.corpus.settings import CorpusSettings
from ivec.screening.check import check_corpus
from ivec.screening.warnings import _rank_test


def check(path):
    return check_corpus(CorpusSettings(path=str(path)), AUDIO)


def test_check_describes_what_it_could_read_and_lists_the_rest(tmp_path):
    daic(tmp_path, {300: 3, 301: 12, 302: 4}, {303: 1})
    shutil.rmtree(tmp_path / "302_P")
    shutil.copy(tmp_path / "300_P" / "300_AUDIO.wav", tmp_path / "303_P" / "303_AUDIO.wav")
    findings = check(write(tmp_path, {"300_COVAREP.csv": ""}))
    facts = json.loads(json.dumps(findings.as_dict()))
    assert facts["splits"]["train"]["classes"] == {"depressed": 1, "not depressed": 1}
    assert facts["splits"]["train"]["hours"] == pytest.approx(12 / 3600)
    assert facts["files"] == {"audio": 3, "transcript": 3, "covarep": 1}
    assert len(findings.problems) == 2 and "300 (train), 303 (dev)" in findings.problems[1]
    assert findings.as_text().endswith("--exclude 302,303")


def test_check_reports_a_missing_corpus_and_a_missing_class(tmp_path):
    assert "does not exist" in check(tmp_path / "absent").as_text()
    assert "no session of the class 'depressed'" in check(daic(tmp_path, {300: 3})).problems[0]


def test_check_refuses_two_speakers_per_class_without_a_dev_split(tmp_path):
    daic(tmp_path, {300: 3, 301: 12, 302: 4, 303: 15})
    (problem,) = check(tmp_path).problems
    assert "needs 3 or more" in problem
    assert check_corpus(CorpusSettings(path=str(tmp_path)), AUDIO, training_folds=()).problems == []
    assert check(daic(tmp_path, {}, {304: 3, 305: 12})).problems == []


@pytest.mark.parametrize("seed", range(5))
def test_the_rank_test_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 8, 15), rng.integers(1, 10, 9)
    reference = mannwhitneyu(second, first, use_continuity=False, method="asymptotic")
    auc, z = _rank_test(first, second)
    assert auc == pytest.approx(reference.statistic / (15 * 9))
    assert 2 * norm.sf(abs(z)) == pytest.approx(reference.pvalue)


@pytest.mark.parametrize(
    ("measure", "change"),
    [
        (None, lambda samples: samples),
        ("level", lambda samples: samples * 3),
        ("length", lambda samples: samples[: 5 * RATE]),
        ("bandwidth", lambda samples: soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)),
    ],
)
def test_check_says_what_differs_by_class(tmp_path, measure, change):
    write(tmp_path, {f"{n}.wav": wav(change(sound(seed=n)) if n % 2 else sound(seed=n)) for n in range(16)})
    table = "session,audio,label\n" + "".join(f"{n},{n}.wav,{n % 2}\n" for n in range(16))
    warnings = check(write(tmp_path, {"sessions.csv": table})).warnings
    if measure:
        assert any(f"The {measure} differs by class" in warning for warning in warnings)
    else:
        assert warnings == []
