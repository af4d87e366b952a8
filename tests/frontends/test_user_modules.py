"""A process that outlives edits, and loads several users' front-ends."""

import sys

import numpy as np
import pytest

from ivec.errors import IvecError
from ivec.frontends.user.checked import CheckedFrontend
from ivec.frontends.user.modules import import_from

BODY = "def features(samples, rate):\n    {}\n    return np.full((len(samples) // 160, 2), {})\n"


@pytest.fixture(autouse=True)
def _restored_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    import_from(None)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"import numpy as np\n{text}")
    return path


def loaded(path):
    return CheckedFrontend(spec=f"{path}:features", options={}, rate=16000)


def value(frontend):
    return frontend._frames(np.zeros(1600, np.float32), "a test", 0)[0, 0]


@pytest.mark.parametrize(
    "code", ["import gains\n" + BODY.format("", "gains.G"), BODY.format("import gains", "gains.G")]
)
def test_two_folders_with_the_same_names_keep_their_own_modules(tmp_path, code):
    frontends = []
    for gain in (1, 2):
        write(tmp_path / str(gain) / "gains.py", f"G = {gain}")
        frontends.append(loaded(write(tmp_path / str(gain) / "same.py", code)))
    assert [value(one) for one in frontends * 2] == [1, 2, 1, 2]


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
