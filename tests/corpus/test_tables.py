import csv
import io
from contextlib import suppress

import pytest
from corpus.builders import write
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.corpus.transcripts.reading import Turn, find_participant, read_transcript
from ivec.errors import IvecError
from ivec.io import text_tables as tables
from ivec.io.files import StoredFile

COLUMNS = {"session": ["session"], "score": ["phq_score"]}
CLEAN = "session,phq_score\nZoë,1.5\nb,12\n"
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

LONG_TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 6
tiers? <exists>
size = 3
item []:
    item [1]:
        class = "TextTier"
        name = "events"
        xmin = 0
        xmax = 6
        points: size = 1
        points [1]:
            number = 0.2
            mark = "door"
    item [2]:
        class = "IntervalTier"
        name = "Interviewer"
        xmin = 0
        xmax = 6
        intervals: size = 1
        intervals [1]:
            xmin = 0.5
            xmax = 1.5
            text = "1 ""question""?"
    item [3]:
        class = "IntervalTier"
        name = "P07"
        xmin = 0
        xmax = 6
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 2
            text = ""
        intervals [2]:
            xmin = 2
            xmax = 4
            text = "an answer"
"""
ONE_TIER = '"ooTextFile"\n"TextGrid"\n0\n6\n<exists>\n1\n"IntervalTier"\n"who"\n0\n6\n2\n0.5\n1.5\n"{}"\n2\n4\n"{}"\n'
RTTM = "SPEAKER {0} 1 0.5 1.0 <NA> <NA> interviewer <NA> <NA>\nSPEAKER {0} 1 {1} 2 <NA> <NA> P07 <NA> <NA>\n"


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
        "Our study, spring\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        ' "Session" , PHQ Score \n "Zoë" , "1,5" \n b , 12.0',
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
        (b"PK\3\4\0\0\0", "not text"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(tmp_path, saved, cause):
    with pytest.raises(IvecError, match=cause):
        scores(tmp_path, saved)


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


@pytest.mark.parametrize(
    "saved",
    [
        LONG_TEXTGRID.encode("utf-16"),
        ONE_TIER.format("interviewer", "P07"),
        RTTM.format("anything", 2),
        RTTM.format("other", 3) + RTTM.format("s1.wav", 2),
        "speaker;start;end\nInterviewer;0:00,5;0:01,5\nP07;00:00:02;00:00:04\n",
    ],
)
def test_every_form_of_transcript_gives_the_same_turns(tmp_path, saved):
    file, names = stored(tmp_path, saved), ["Participant", "s1"]
    turns = read_transcript(file, names)
    assert [turn[:3] for turn in turns] == [(0.5, 1.5, "interviewer"), (2, 4, "p07")]
    assert find_participant(file, turns, names) == "p07"


def test_a_single_tier_of_words_does_not_say_who_speaks(tmp_path):
    turns = read_transcript(stored(tmp_path, ONE_TIER.format("hello", "hi")), ["Participant"])
    assert [turn.speaker for turn in turns] == [None, None]


def test_the_participant_is_never_guessed_between_two_speakers():
    turns = [Turn(0, 1, "speaker00"), Turn(1, 9, "speaker01")]
    assert find_participant(StoredFile("a.rttm"), turns, ["SPEAKER_00"]) == "speaker00"
    with pytest.raises(IvecError, match="transcript_speaker"):
        find_participant(StoredFile("a.rttm"), turns, ["Participant"])


def test_a_cut_textgrid_is_refused(tmp_path):
    with pytest.raises(IvecError, match="not a whole TextGrid"):
        read_transcript(stored(tmp_path, LONG_TEXTGRID[:-40]), [])


@quick
@given(
    text=st.sampled_from([LONG_TEXTGRID, RTTM.format("a", 2), 'start,end,speaker,text\n1,2,a,"b"\n']),
    at=st.floats(0, 1),
    cut=st.integers(0, 9),
    junk=st.binary(max_size=4),
)
def test_a_damaged_transcript_is_read_or_refused(tmp_path_factory, text, at, cut, junk):
    data, place = text.encode(), int(at * len(text))
    with suppress(IvecError):
        turns = read_transcript(stored(tmp_path_factory.getbasetemp(), data[:place] + junk + data[place + cut :]), [])
        assert all(abs(turn.stop - turn.start) < float("inf") for turn in turns)
