import csv
import io

import pytest
from corpus.builders import write
from corpus.transcripts.writers import workbook
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.errors import IvecError
from ivec.io import text_tables as tables
from ivec.io.files import StoredFile

COLUMNS = {"session": ["session"], "score": ["phq_score"]}
CLEAN = "session,phq_score\nZoë,1.5\nb,12\n"
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def stored(folder, content):
    return StoredFile(str(write(folder, {"file": content}) / "file"))


def scores(folder, content):
    table = tables.read_table(stored(folder, content), COLUMNS, ["session"])
    return [(row.get("session"), table.number(row, "score")) for row in table.rows]


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n,\n", ",,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("12", "１２"),
        "Our study, spring\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        ' "Session" , PHQ Score \n "Zoë" , "1,5" \n b , 12.0',
        workbook({"Notes": [["Spring"]], "Data": [[], ["", "Session", "PHQ score"], ["", "Zoë", 1.5], ["", "b", 12]]}),
    ],
)
def test_tables_as_people_save_them(tmp_path, saved):
    assert scores(tmp_path, saved) == [("Zoë", 1.5), ("b", 12)]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("session;phq_score\na;1.234\nb;2,5\n", "line 2.*ambiguous"),
        ("session,phq_score\na,1,5\n", "line 2 has 3 cells"),
        ('session,phq_score\n"a,1\nb,2\n', "line 2.*quotation marks"),
        ("session,phq_score\na,twelve\n", "not a number"),
        ("session,phq_score\na,1e999\n", "not a number"),
        ("session,phq_score,PHQ score\n", "more than one column"),
        ("a,1\n", "no header with the columns session"),
        (b"\x89PNG\0\0\0", "not text"),
        (b"PK\3\4\0\0\0", "neither text nor a whole workbook"),
        (workbook({"a": [["session", "phq_score"], ["a", "twelve"]]}), "sheet 'a', row 2.*not a number"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(tmp_path, saved, cause):
    with pytest.raises(IvecError, match=cause):
        scores(tmp_path, saved)


def test_valid_utf_8_is_never_read_as_windows_1252(tmp_path):
    text = "xmin = 0\n" * 200 + 'text = "café." 磺汗并耗\n' + "xmin = 0\n" * 20
    assert tables.read_text(stored(tmp_path, text.encode())) == text


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_tables_beyond_the_limits_are_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 1)
    with pytest.raises(IvecError, match="limit"):
        scores(tmp_path, CLEAN)


@quick
@given(
    rows=st.lists(
        st.tuples(st.text("aé,;'\"=/ 1", min_size=1).map(str.strip).filter(bool), st.floats(-1e6, 1e6)), max_size=5
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter, encoding, end):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows([("session", "phq_score"), *rows])
    assert scores(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding)) == rows
