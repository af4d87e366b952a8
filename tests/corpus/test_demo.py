import io

import numpy as np
import pytest
from corpus.builders import AUDIO, by_name, read

from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.corpus.demo.csv_text import csv_text
from ivec.corpus.demo.tables import write_demo_tables
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_tables
from ivec.frontends.base import SessionReader
from ivec.frontends.registry import BUILT_IN, build
from ivec.screening.check import check_corpus

TELLING = {"covarep": 12, "formant": 1, "geometry": 5, "landmarks3d": None, "pose": 3, "gaze": 7, "action-units": 7}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_corpus(folder, train=24, dev=0, test=0, seconds=4)
    return folder


def test_the_demo_corpus_is_sound_synthetic_and_repeatable(tmp_path):
    for name in "ab":
        write_demo_corpus(tmp_path / name, train=4, dev=3, test=2, seconds=8)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")} for name in "ab")
    assert first == second
    corpus = read(tmp_path / "a")
    assert (corpus.synthetic, corpus.official, corpus.notes) == (True, False, [])
    assert all({session.label for session in sessions} == {0, 1} for sessions in corpus.splits.values())
    assert min(map(int, by_name(corpus))) > 718
    findings = check_corpus(CorpusSettings(path=str(tmp_path / "a")), AUDIO)
    assert (findings.problems, findings.warnings) == ([], [])
    assert "(synthetic)" in findings.as_text()


def test_numbers_are_written_to_six_significant_digits():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 9)) * 10.0 ** rng.integers(-9, 6, (300, 9))
    values[0] = [0, 1, -1, 100, 0.5, 1 / 30, 9.9999999, -1e-9, 123456.7]
    text = csv_text(values, b", ")
    assert text.startswith(b"0, 1, -1, 100, 0.5, 0.0333333, 10, 0, 123457\n")
    np.testing.assert_allclose(np.loadtxt(io.BytesIO(text), delimiter=","), values, rtol=5e-6, atol=5e-8)


def test_a_file_is_the_same_whatever_else_is_written(demo, tmp_path):
    write_demo_tables(demo, list(COLUMNS), tmp_path / "all")
    write_demo_tables(demo, ["gaze", "formant"], tmp_path / "two")
    files = [path.relative_to(tmp_path / "two") for path in (tmp_path / "two").glob("*/*")]
    assert len(files) == 48
    assert all((tmp_path / "all" / file).read_bytes() == (tmp_path / "two" / file).read_bytes() for file in files)
    pose = (tmp_path / "all/9001_P/9001_CLNF_pose.txt").read_text().splitlines()
    assert pose[0] == "frame, timestamp, confidence, success, Tx, Ty, Tz, Rx, Ry, Rz"
    assert pose[2].startswith("2, 0.0333333, ")
    assert {line.split(", ")[3] for line in pose[1:]} == {"0", "1"}


@pytest.mark.parametrize(("strength", "low", "high"), [(0, 0, 0.55), (4, 0.7, 1)])
def test_every_kind_follows_the_score_as_strongly_as_asked(demo, tmp_path, strength, low, high):
    write_demo_tables(demo, list(COLUMNS), tmp_path, strength=strength)
    sessions = attach_tables(read(demo).splits["train"], list(COLUMNS), [tmp_path])
    readers, scores = [SessionReader(session, AUDIO) for session in sessions], [session.score for session in sessions]
    assert set(TELLING) == {name for name, entry in BUILT_IN.items() if entry.tables}
    for name, column in TELLING.items():
        frontend, means = build(name, "", {}, 16000), []
        for reader in readers:
            frames = np.vstack([segment.frames for segment in frontend.pieces(reader)])
            # Among the raw landmarks, the width of the mouth shows a smile.
            means.append(np.mean(frames[:, 54] - frames[:, 48] if column is None else frames[:, column]))
        assert low <= abs(np.corrcoef(means, scores)[0, 1]) <= high, name
