import numpy as np
import pytest

from ivec import IvecError, write_archive
from ivec.io.embeddings import read_embeddings, read_vector

VECTORS = {"a": [0.5, -1.25, 3.0], "007": [0.0, 1.0, 2.5]}


def assert_read(path):
    embeddings = read_embeddings([path])
    assert {name: embedding.vector.tolist() for name, embedding in embeddings.items()} == VECTORS
    for name, (_, _, file, offset) in embeddings.items():
        assert read_vector(file, offset).tolist() == VECTORS[name]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", b"a,0.5,-1.25,3\n007,0,1,2.5\n"),
        ("x.csv", b",0,1,2\na,0.5,-1.25,3\n007,0,1,2.5\n"),
        ("x.csv", b'\xef\xbb\xbfsession;x1;x2;x3;\r\n"a";0,5;-1,25;3;\r\n007;0;1;2,5;\r\n;;;;\r\n'),
        ("x.tsv", "a\t0.5\t-1.25\t3\n007\t0\t1\t2.5".encode("utf-16")),
        ("x.ark", b"a  [ 0.5 -1.25 3 ]\n007  [\n 0 1 2.5 ]\n"),
    ],
)
def test_tables_and_text_archives(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_read(tmp_path / name)


def test_binary_archives_and_their_folder(tmp_path):
    write_archive(tmp_path / "x.ark", tmp_path / "xvector.scp", {"a": VECTORS["a"], "007": [VECTORS["007"]]})
    for path in (tmp_path / "x.ark", tmp_path / "xvector.scp", tmp_path):
        assert_read(path)
    (tmp_path / "x.ark").write_bytes((tmp_path / "x.ark").read_bytes()[:20])
    with pytest.raises(IvecError, match="ends too soon"):
        read_embeddings([tmp_path / "x.ark"])


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_a_file_for_each_vector(tmp_path, suffix):
    for (name, vector), shape in zip(VECTORS.items(), [(3,), (1, 3)], strict=True):
        path, array = tmp_path / f"{name}{suffix}", np.reshape(vector, shape)
        np.save(path, array) if suffix == ".npy" else np.savetxt(path, array, delimiter=",")
    assert_read(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1,5\nb,1,2,3\n", "has 3 values"),
        ("a,1,5\na,3,4\n", "both have a vector named a"),
        ("a,1,5\nb,nan,4\n", "not finite"),
        ("a,1,5,3\nb,1,,3\n", "line 2"),
        ("a,f,1,5\nb,m,2,4\n", "line 1"),
        ("id,x,y,Label\na,1,5,0\n", "column 'Label'"),
        ("", "no embeddings"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(IvecError, match=message):
        read_embeddings([tmp_path / "x.csv"])


def test_frames_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((50, 13)))
    with pytest.raises(IvecError, match="--frontend"):
        read_embeddings([tmp_path])
