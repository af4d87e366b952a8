import json
import math
from contextlib import suppress

import pytest
from corpus.builders import spans, write, write_zip
from corpus.transcripts.writers import (
    ANSWERS,
    PARTICIPANT_SPANS,
    QUESTIONS,
    TURNS,
    eaf,
    lines,
    named,
    textgrid,
    words_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.corpus.transcripts.reading import read_transcript
from ivec.errors import IvecError
from ivec.io.files import StoredFile

SPEAKERS = {"Interviewer": QUESTIONS, "Participant": ANSWERS}
ROW = "{start},{stop},{who}\n"
OVERLAP = (20, 21, "Interviewer", "mhm")


@pytest.mark.parametrize(
    ("file_names", "tier_names", "participant"),
    [
        (("a.TextGrid", "b.TextGrid"), ("Interviewer", "Participant"), None),
        (("visit_interviewer.TextGrid", "visit_participant.TextGrid"), ("words", "words"), None),
        (("interviewer/visit.TextGrid", "patient/visit.TextGrid"), ("Mary", "Mary"), None),
        (("visit_Anna.TextGrid", "visit_Ben.TextGrid"), ("speech", "speech"), "Ben"),
        (("visit_1.TextGrid", "visit_2.TextGrid"), ("Anna", "Ben"), "Ben"),
        (("visit_1.TextGrid", "visit_2.TextGrid"), ("Anna - words", "Ben - words"), "Ben"),
    ],
)
def test_files_of_one_speaker_each_are_joined(open_with, file_names, tier_names, participant):
    turns = (sorted([*QUESTIONS, OVERLAP]), words_of(ANSWERS) if "words" in tier_names[1] else ANSWERS)
    files = {file: textgrid({tier: rows}) for file, tier, rows in zip(file_names, tier_names, turns, strict=True)}
    expected = [*PARTICIPANT_SPANS[:2], (15.25, 20), (21, 24), *PARTICIPANT_SPANS[3:]]
    assert spans(open_with(files, participant)) == expected


def test_the_participants_own_file_is_enough(open_with):
    assert spans(open_with(textgrid({"Participant": ANSWERS}))) == PARTICIPANT_SPANS
    assert spans(open_with(textgrid({"Ben - words": words_of(ANSWERS)}), "Ben")) == PARTICIPANT_SPANS


def test_the_interviewers_file_alone_is_refused(open_with):
    with pytest.raises(IvecError, match="its speakers are 'Interviewer'"):
        open_with(textgrid({"Interviewer": QUESTIONS}))


def test_two_whole_transcripts_are_refused(open_with):
    with pytest.raises(IvecError, match="Give one transcript, or one file for each speaker"):
        open_with({"a.TextGrid": textgrid(SPEAKERS), "b.eaf": eaf(SPEAKERS)})


def test_a_word_document_is_named_as_such(tmp_path, open_with):
    write_zip(tmp_path / "visit.docx", {"word/document.xml": "<document/>"})
    with pytest.raises(IvecError, match="is a Word document"):
        open_with((tmp_path / "visit.docx").read_bytes())


def test_a_named_speaker_is_never_replaced_by_another(open_with):
    with pytest.raises(IvecError, match="no turns of 'Ben'; its speakers are 'Interviewer', 'Participant'"):
        open_with(textgrid(SPEAKERS), "Ben")


@pytest.mark.parametrize("names", [("Researcher", "Client"), ("Ann (interviewer)", "P07"), ("Interviewer 2", "Sam")])
def test_the_participant_is_the_one_who_does_not_ask(open_with, names):
    assert spans(open_with(lines("start,end,speaker\n", ROW, named(*names)))) == PARTICIPANT_SPANS


def test_a_transcript_with_one_speaker_is_pointed_out(open_with):
    notes = []
    open_with(lines("start,end,speaker\n", ROW, named("SPEAKER_00", "SPEAKER_00")), notes=notes)
    assert any("no rows of an interviewer" in note for note in notes)


SAMPLES = [
    textgrid(SPEAKERS, long=True),
    eaf(SPEAKERS),
    lines("", "SPEAKER a 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n"),
    lines("file,start,end,speaker,text\n", "a,{start_clock},{stop},{who},{quoted}\n"),
    lines("", "{who}\t\t{start}\t{stop}\t{text}\n"),
    lines("WEBVTT\n\n", "{vtt}\n<v {who}>{escaped}</v>\n\n"),
    lines("", "{n}\n{srt}\n[{who}]: {text}\n\n"),
    json.dumps({"segments": [{"start": start, "end": stop, "speaker": who} for start, stop, who, _ in TURNS]}),
]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(text=st.sampled_from(SAMPLES), position=st.integers(0, 10**4), cut=st.integers(0, 9), junk=st.binary(max_size=4))
def test_a_damaged_transcript_is_read_or_refused(tmp_path_factory, text, position, cut, junk):
    data, position = text.encode(), position % len(text)
    folder = write(tmp_path_factory.getbasetemp(), {"damaged": data[:position] + junk + data[position + cut :]})
    with suppress(IvecError):
        turns = read_transcript(StoredFile(str(folder / "damaged")), ["a"])
        assert all(math.isfinite(turn.stop - turn.start) for turn in turns)
