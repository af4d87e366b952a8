"""A process that outlives edits, and loads several users' front-ends."""

import importlib
import os
import pickle
import py_compile
import sys
from copy import copy
from functools import partial

import numpy as np
import pytest
from frontends.sounds import hiss, reader_of, session_of

from ivec.errors import IvecError
from ivec.frontends.base import SessionReader
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.user.checked import CheckedFrontend
from ivec.frontends.user.modules import put_on_path

BODY = "def features(samples, rate):\n    {}\n    return np.full((len(samples) // 160, 2), {})\n"


@pytest.fixture(autouse=True)
def _restored_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    put_on_path(None)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"import numpy as np\n{text}")
    return path


def loaded(path):
    return CheckedFrontend(spec=f"{path}:features", options={}, rate=16000)


def value(frontend):
    return frontend._call(np.zeros(1600, np.float32), "a test", None)[0, 0]


@pytest.mark.parametrize(
    "code", ["import gains\n" + BODY.format("", "gains.G"), BODY.format("import gains", "gains.G")]
)
def test_two_folders_with_the_same_names_keep_their_own_modules(tmp_path, code):
    frontends = []
    for gain in (1, 2):
        write(tmp_path / str(gain) / "gains.py", f"G = {gain}")
        frontends.append(loaded(write(tmp_path / str(gain) / "same.py", code)))
    assert [value(frontend) for frontend in frontends * 2] == [1, 2, 1, 2]


def test_a_declared_file_that_was_read_on_import_is_read_again(tmp_path):
    code = f"G = np.load({str(tmp_path / 'g.npy')!r})\n" + BODY.format("", "G") + "features.files = 'g.npy'"
    path = write(tmp_path / "declaring.py", code)
    for gain in (1, 2):
        np.save(tmp_path / "g.npy", gain)
        assert value(loaded(path)) == gain


def test_an_edit_to_a_module_in_another_folder_counts(tmp_path):
    code = f"import sys\nsys.path.append({str(tmp_path / 'lib')!r})\nfrom far.gains import G\n" + BODY.format("", "G")
    path, digests = write(tmp_path / "own" / "reaching.py", code), set()
    for gain in (1, 2):
        write(tmp_path / "lib" / "far" / "gains.py", f"G = {gain}")
        frontend = loaded(path)
        assert value(frontend) == gain
        digests.add(frontend.digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return np.ones((10, 2)) * 1j", "complex"),
        ("return np.ones((10, 2)), rate", "tuple"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_result_that_is_no_frames_is_explained(tmp_path, line, message):
    with pytest.raises(IvecError, match=message):
        value(loaded(write(tmp_path / "wrong.py", BODY.format(line, 0))))


def test_an_edit_that_keeps_the_size_and_the_time_counts_despite_bytecode(tmp_path):
    path = write(tmp_path / "quick.py", BODY.format("", 1))
    os.utime(path, (1e9, 1e9))
    py_compile.compile(path)
    for gain in (2, 3):
        os.utime(write(path, BODY.format("", gain)), (1e9, 1e9))
        assert value(loaded(path)) == gain


def test_an_edit_counts_after_a_notebook_has_imported_the_module_itself(tmp_path):
    path = write(tmp_path / "tried.py", BODY.format("", 1))
    sys.path.append(str(tmp_path))
    importlib.import_module("tried")
    assert value(loaded(write(path, BODY.format("", 22)))) == 22


def test_a_file_named_like_a_library_never_evicts_that_library(tmp_path):
    write(tmp_path / "pickle.py", "")
    for gain in (1, 2):
        assert value(loaded(write(tmp_path / "beside.py", "import pickle\n" + BODY.format("", gain)))) == gain
    assert sys.modules["pickle"] is pickle


def test_a_module_is_not_confused_with_an_earlier_file_of_its_name(tmp_path):
    assert value(loaded(write(tmp_path / "a" / "twin.py", BODY.format("", 1)))) == 1
    sys.path.insert(0, str(write(tmp_path / "b" / "twin.py", BODY.format("", 2)).parent))
    assert value(loaded("twin")) == 2


def pipeline_of(path):
    return FeaturePipeline(FrontendSettings(name=f"{path}:features", deltas=0, cmn="none"), 16000)


def first_value(pipeline):
    return pipeline.stream(reader_of([hiss(1600, 0.1)])).frames[0, 0]


def test_the_identity_follows_the_code_and_not_its_folder(tmp_path):
    first, moved, edited = (
        pipeline_of(write(tmp_path / folder / "kept.py", BODY.format("", gain))).identity
        for folder, gain in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == moved != edited


def test_a_pipeline_that_was_sent_refuses_other_code(tmp_path):
    path = write(tmp_path / "sent.py", BODY.format("", 1))
    message = pickle.dumps(pipeline_of(path))
    assert first_value(pickle.loads(message)) == 1
    write(path, BODY.format("", 2))
    passed_on = pickle.dumps(pickle.loads(message))
    with pytest.raises(IvecError, match="A worker has another version"):
        first_value(pickle.loads(passed_on))


@pytest.mark.extra
@pytest.mark.slow
def test_a_dask_worker_follows_an_edit_and_refuses_another_copy(tmp_path):
    from distributed import Client, LocalCluster

    path = tmp_path / "remote.py"
    stream = FeaturePipeline.stream
    speech = reader_of([hiss(1600, 0.1)]).speech
    reader = SessionReader(session_of([(0, 1)]), None, partial(copy, speech))
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        for gain in (1, 2):
            pipeline = pipeline_of(write(path, BODY.format("", gain)))
            assert client.submit(partial(stream, pipeline, reader), pure=False).result().frames[0, 0] == gain
        write(path, BODY.format("", 3))
        with pytest.raises(IvecError, match="A worker has another version"):
            client.submit(partial(stream, pipeline, reader), pure=False).result()
