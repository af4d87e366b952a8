import numpy as np
import pytest
from corpus.builders import AUDIO, read

from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.corpus.demo.tables import write_demo_tables
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_tables
from ivec.frontends.base import SessionReader
from ivec.frontends.registry import BUILT_IN, build

TELLING = {"covarep": 12, "formant": 1, "geometry": 5, "landmarks3d": None, "pose": 3, "gaze": 7, "action-units": 7}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_corpus(folder, train=24, dev=0, test=0, seconds=4)
    return folder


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
    takes = [SessionReader(one, AUDIO) for one in attach_tables(read(demo).splits["train"], list(COLUMNS), [tmp_path])]
    assert set(TELLING) == {name for name, entry in BUILT_IN.items() if entry.tables}
    for name, column in TELLING.items():
        streams = [np.vstack([piece.frames for piece in build(name, "", {}, 16000).pieces(take)]) for take in takes]
        means = [np.mean(one[:, 54] - one[:, 48] if column is None else one[:, column]) for one in streams]
        assert low <= abs(np.corrcoef(means, [take.session.score for take in takes])[0, 1]) <= high, name
