import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ivec import Archive, IvecError, write_archive

KALDI = Path(__file__).parents[1] / "fixtures" / "kaldi"
MATRIX = np.arange(40.0).reshape(10, 4)


@pytest.fixture
def scp(tmp_path):
    write_archive(tmp_path / "a.ark", tmp_path / "a.scp", [("m", MATRIX), ("é", MATRIX[1]), ("none", MATRIX[:0])])
    return tmp_path / "a.scp"


def listing(scp, text):
    scp.write_bytes(text.encode())
    return Archive(scp)


def test_what_is_written_is_what_kaldi_writes(tmp_path):
    write_archive(tmp_path / "a.ark", tmp_path / "a.scp", Archive(KALDI / "feats.ark").items(), listed_as=Path("b.ark"))
    assert (tmp_path / "a.ark").read_bytes() == (KALDI / "feats.ark").read_bytes()
    assert (tmp_path / "a.scp").read_text().startswith("s00-0 b.ark:6\n")
    write_archive(tmp_path / "v.ark", tmp_path / "v.scp", Archive(KALDI / "ivectors.dubm.ark").items())
    assert (tmp_path / "v.ark").read_bytes() == (KALDI / "ivectors.dubm.ark").read_bytes()


@pytest.mark.parametrize("suffix", [".scp", ".ark"])
def test_entries_come_back_in_threads_and_after_pickling(scp, suffix):
    archive = pickle.loads(pickle.dumps(Archive(scp.with_suffix(suffix))))
    assert list(archive.keys()) == ["m", "é", "none"]
    assert ("m" in archive, "x" in archive, archive.get("x"), archive["none"].size) == (True, False, None, 0)
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(archive.get, ["m", "é"] * 20), [MATRIX, MATRIX[1]] * 20, strict=True):
            np.testing.assert_array_equal(found, expected.astype(np.float32), strict=True)
    with pytest.raises(IvecError, match="no entry named x"):
        archive["x"]


def test_compressed_matrices_expand_as_in_kaldi():
    compressed, expanded = Archive(KALDI / "compressed.ark"), Archive(KALDI / "expanded.ark")
    assert len(compressed) == 3
    for key, matrix in compressed.items():
        np.testing.assert_allclose(matrix, expanded[key], atol=1e-5)


@pytest.mark.parametrize(
    "location", ["feats.ark:6", "compressed.ark:8", "compressed.ark:181", "expanded.ark:8", "transform.mat"]
)
def test_ranges_are_inclusive(scp, location):
    at = KALDI / location
    archive = listing(scp, f"all {at}\nrows {at}[1:2]\nboth {at}[1:1,0:1]\ncolumns {at}[:,2:2]\n")
    np.testing.assert_array_equal(archive["rows"], archive["all"][1:3])
    np.testing.assert_array_equal(archive["both"], archive["all"][1:2, :2])
    np.testing.assert_array_equal(archive["columns"], archive["all"][:, 2:3])


def test_rows_may_overshoot_as_in_kaldi(scp):
    np.testing.assert_array_equal(listing(scp, "m a.ark:2[5:12]")["m"], MATRIX[5:])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_rows_end_at_any_newline(tmp_path, newline):
    archive = listing(tmp_path / "a.txt", "m [\n 1 2\n 3 4 ]\nv [ 5 6 ]".replace("\n", newline))
    assert {key: array.tolist() for key, array in archive.items()} == {"m": [[1, 2], [3, 4]], "v": [5, 6]}


def test_a_list_saved_on_windows_with_relative_paths(scp):
    np.testing.assert_array_equal(listing(scp, "\ufeffm\ta.ark:2 \r\n\r\n")["m"], MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m touch ran |", "never run"),
        ("m touch ran |[0:1]", "never run"),
        ("m -", "never run"),
        ("m", "line 1 is not a key and a file"),
        ("m a.ark:2\nm a.ark:9", "two entries named m"),
        ("m b.ark:2", "does not exist"),
        ("m .", "not a plain file"),
        ("m a.ark:7", "no matrix or vector"),
        ("m a.ark:99999", "ends too soon"),
        ("m a.ark:2[3:1]", "range on line 1"),
        ("m a.ark:2[5:13]", "lacks rows"),
        ("m a.ark:2[10:11]", "lacks rows"),
        ("m a.ark:2[:,0:4]", "lacks columns"),
    ],
)
def test_bad_lists_are_refused(scp, monkeypatch, text, message):
    monkeypatch.chdir(scp.parent)
    with pytest.raises(IvecError, match=message):
        listing(scp, text)["m"]
    assert not Path("ran").exists()


@pytest.mark.parametrize("path", ["-", "ark:cat a.ark |"])
def test_streams_are_refused(path):
    with pytest.raises(IvecError, match="never run"):
        Archive(path)


@pytest.mark.parametrize("name", ["compressed.ark", "ivectors.dubm.ark", "expanded.ark"])
def test_damage_raises_nothing_but_our_error(tmp_path, name):
    whole, path, rng = (KALDI / name).read_bytes(), tmp_path / name, np.random.default_rng(0)
    for at in range(40):
        for byte in (0, 0x7F, 0xFF, rng.integers(256)):
            path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
            with contextlib.suppress(IvecError):
                assert sum(array.size for array in Archive(path).values()) < len(whole)
    for length in (3, 9, 15, len(whole) - 3):
        path.write_bytes(whole[:length])
        with pytest.raises(IvecError, match="cannot be read as a Kaldi archive"):
            Archive(path)


def test_the_stamp_follows_the_file_and_the_range(scp):
    archive = listing(scp, "m a.ark:2\npart a.ark:2[0:1]")
    before = archive.stamp("m")
    assert before == Archive(scp).stamp("m") != archive.stamp("part")
    write_archive(scp.with_suffix(".ark"), scp, [("m", MATRIX)])
    assert archive.stamp("m") != before


@pytest.mark.parametrize("items", [[("a b", MATRIX)], [("", MATRIX)], [("a", MATRIX)] * 2, [("a", MATRIX[None])]])
def test_what_kaldi_could_not_read_is_not_written(tmp_path, items):
    with pytest.raises(IvecError, match=r"a\.ark"):
        write_archive(tmp_path / "a.ark", tmp_path / "a.scp", items)
