import numpy as np
import pytest
from corpus.builders import write_zip

from ivec.corpus.tables.columns import COLUMNS, voice_rows
from ivec.corpus.tables.matrices import parse_matrix, read_matrix
from ivec.errors import IvecError
from ivec.io.files import StoredFile

CLEAN = "frame, time, Tx\n1, 0, -1.5\n2, 0.033, 2e-05\n"


def parsed(text, encoding="utf-8"):
    return parse_matrix(StoredFile("table.csv"), text.encode(encoding))


@pytest.mark.parametrize("form", ["%.6g", "%.3f", "%.18e", "%+.9E", "%.40f"])
def test_numbers_are_read_as_numpy_reads_them(form, tmp_path):
    rng = np.random.default_rng(0)
    np.savetxt(tmp_path / "t.csv", rng.normal(size=(300, 9)) * 10.0 ** rng.integers(-30, 30, (300, 9)), form, ",")
    expected = np.loadtxt(tmp_path / "t.csv", np.float32, delimiter=",")
    np.testing.assert_array_max_ulp(read_matrix(StoredFile(str(tmp_path / "t.csv"))).values, expected, 1)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.rstrip(), "utf-8"),
        (CLEAN.replace(", ", "\t"), "utf-16"),
        (CLEAN.replace(", ", ";").replace(".", ","), "utf-8"),
        ("Entrevue n° 3,,\n\n" + CLEAN.replace("\n", ",\n,,,\n"), "cp1252"),
        ("".join(f'"{line}"\n' for line in CLEAN.replace(", ", '","').splitlines()), "utf-8"),
    ],
)
def test_a_table_that_was_saved_again_reads_the_same(text, encoding):
    _, header, values = parsed(text, encoding)
    assert header == ["frame", "time", "Tx"]
    np.testing.assert_array_equal(values, np.float32([[1, 0, -1.5], [2, 0.033, 2e-5]]))


@pytest.mark.parametrize(
    "word", ["-1.#IND", "1.#IND", "1.#INF", "-1.#INF", "1.#QNAN", "-Inf", "NaN", "-nan(ind)", "NA", "#NAME?", ""]
)
def test_what_is_no_finite_number_is_missing_even_in_the_first_row(word):
    _, header, values = parsed(f"a, b, c, d, e\n1, 0, {word}, {word}, {word}\n2, {word}, 3, 4, 5\n")
    assert header == list("abcde")
    np.testing.assert_array_equal(values, [[1, 0, np.nan, np.nan, np.nan], [2, np.nan, 3, 4, 5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("a,b,c\n", "no rows of numbers"),
        (CLEAN + "3, 0.0", "line 4 has 2 cells, where the table has 3"),
        (CLEAN + "3, 0, 1, 5\n", "line 4 has 4 cells"),
        (CLEAN + "3, 1e, 1\n", "line 4, column 2: '1e' is not a number"),
        (CLEAN + "3, 1, 1 000\n", "line 4, column 3: '1 000'"),
        ("1,5;2\n1.234;2\n", "line 2, column 1: '1.234'"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(IvecError, match=f"table.csv.*{message}"):
        parsed(text)


def test_a_long_member_of_a_zip_is_read_whole_and_its_fault_placed(tmp_path):
    rows = "".join(f"{number}, 0.5, -1\r\n" for number in range(99_000))
    write_zip(tmp_path / "a.zip", {"whole": "\ufeff" + rows, "faulty": rows + "1, x, 1\r\n"})
    values = read_matrix(StoredFile(str(tmp_path / "a.zip"), "whole")).values
    np.testing.assert_array_equal(values[:, 0], np.arange(99_000))
    with pytest.raises(IvecError, match="line 99001, column 2: 'x'"):
        read_matrix(StoredFile(str(tmp_path / "a.zip"), "faulty"))


def test_any_bytes_are_read_or_refused():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(500):
        text = "1,2\n" + "".join(rng.choice(list('019,,\n\r.e-+ "#'), rng.integers(12)))
        try:
            outcomes.add(parsed(text).values.shape[1])
        except IvecError:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


@pytest.mark.parametrize(
    "text",
    [
        "5,6,7,8,9\n",
        "0,1,2,3,4\n5,6,7,8,9\n",
        ",0,1,2,3,4\n0,5,6,7,8,9\n",
        "time,a,b,c,d,e\n0,5,6,7,8,9\n",
        "F5,f4,F3,F2,F1,B1\n9,8,7,6,5,0\n",
    ],
)
def test_voice_columns_follow_the_header_where_there_is_one(text):
    assert voice_rows(parsed(text), "formant").tolist() == [[5, 6, 7, 8, 9]]


def test_a_covarep_file_of_73_columns_is_refused_with_both_counts():
    assert len(COLUMNS["covarep"]) == 74
    with pytest.raises(IvecError, match="has 73 columns, but a covarep table has 74"):
        voice_rows(parsed(",".join("1" * 73)), "covarep")
