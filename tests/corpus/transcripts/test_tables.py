import pytest
from corpus.builders import spans
from corpus.transcripts.writers import (
    ALL_SPANS,
    PARTICIPANT_SPANS,
    TURNS,
    lines,
    named,
    named_where_changed,
    words_of,
    workbook,
)

from ivec.errors import IvecError

HEADER = ("start", "end", "speaker", "text")
ROW = "{start},{stop},{who}\n"
NAMES = named("Anna", "Ben")
SWAPPED = named("Participant", "Interviewer")


@pytest.mark.parametrize(
    "heading",
    ["Speaker Name", "speaker_id", "spk", "SPKR", "Speaker Label", "speaker #", "talker", "Role", "Name", "spk_name"],
)
def test_the_usual_headings_of_speakers(open_with, heading):
    assert spans(open_with(lines(f"Start Time,End Time,{heading}\n", ROW, NAMES), "Ben")) == PARTICIPANT_SPANS
    with pytest.raises(IvecError, match=r"'Anna', 'Ben'\. Name one with --participant"):
        open_with(lines(f"Start Time,End Time,{heading}\n", ROW, NAMES))


SAME_TURNS = {
    "any heading over known speakers": lines("onset,offset,label\n", ROW),
    "no header": lines("", "{start}\t{stop}\t{who}\n"),
    "no header, with commas": lines("", ROW),
    "an aligner's": lines("Begin,End,Label,Type,Speaker\n", "{start},{stop},{quoted},words,{who}\n", words_of(TURNS))
    + lines("", "{start},{stop},AH0,phones,{who}\n", [(a, a + 0.01, *rest) for a, _, *rest in words_of(TURNS)]),
    "a line break in a cell": lines("start\tend\tspeaker\ttext\n", '{start}\t{stop}\t{who}\t"one\ntwo"\n'),
    "a duration": lines("speaker,onset,duration\n", "{who},{start},{length}\n"),
    "units in the headings": lines("Start (ms),End (ms),speaker\n", "{start_ms},{stop_ms},{who}\n"),
    "units in the cells": lines("start,end,speaker\n", "{start}s,{stop} s,{who}\n"),
    "decimal commas": lines("start;end;speaker\n", "{start_clock};{stop};{who}\n").replace(".", ","),
    "pandas' time spans": lines(",start,end,speaker\n", "{n},0 days {start_clock}000,0 days {stop_clock}000,{who}\n"),
    "pandas' times of day": lines("start,end,speaker\n", "1900-01-01 {start_clock},1900-01-01 {stop_clock},{who}\n"),
    "pandas' ISO spans": lines("start,end,speaker\n", "P0DT0H0M{start}S,P0DT0H0M{stop}S,{who}\n"),
    "whisperx's diarization": lines(",segment,label,speaker,start,end\n", "{n},[ {vtt}],A{n},{who},{start},{stop}\n"),
    "an id and a name": lines("start,end,speaker_id,speaker_name\n", "{start},{stop},id of {who},{who}\n"),
    "the participant's id": lines("participant_id,start,end,spk\n", "303," + ROW),
    "named where changed": lines("start,end,speaker\n", ROW, named_where_changed()),
    "named in the text": lines("start\tend\ttext\n", "{start}\t{stop}\t{who}: {text}\n"),
    "colons after names": lines("start,end,speaker\n", "{start},{stop},{who}:\n"),
    "a workbook": workbook({"About": [["Visit 1"]], "Turns": [["A title"], [], HEADER, *TURNS]}),
    "a sheet per recording": workbook({"other": [HEADER, *SWAPPED], "Visit": [HEADER, *TURNS]}),
    **{
        f"a workbook with times as {style}": workbook(
            {"Turns": [HEADER, *((start / 86400, stop / 86400, *rest) for start, stop, *rest in TURNS)]}, style
        )
        for style in ("hh:mm:ss.000", "[h]:mm:ss", "mm:ss.0", "0")
    },
}


@pytest.mark.parametrize("form", SAME_TURNS)
def test_tables_give_the_participants_turns(open_with, form):
    assert spans(open_with(SAME_TURNS[form])) == PARTICIPANT_SPANS


def test_speakers_may_be_numbers(open_with):
    assert spans(open_with(lines("start,end,speaker\n", ROW, named(0.0, 1.0)), "1")) == PARTICIPANT_SPANS


@pytest.mark.parametrize("heading", ["file", "File Name", "recording_id", "audio_path", "session", "wav", "id"])
@pytest.mark.parametrize("spelling", ["{}", "{}.wav", "C:\\audio\\{}.WAV"])
def test_a_table_of_several_recordings_gives_this_ones_rows(open_with, heading, spelling):
    other = lines(f"{heading},start,end,speaker\n", spelling.format("visit2") + "," + ROW, SWAPPED)
    assert spans(open_with(lines(other, spelling.format("visit") + "," + ROW))) == PARTICIPANT_SPANS


@pytest.mark.parametrize("heading", ["file", "meeting"])
def test_a_table_of_other_recordings_is_refused(open_with, heading):
    text = lines(lines(f"{heading},start,end,speaker\n", "first," + ROW, SWAPPED), "second," + ROW)
    with pytest.raises(
        IvecError, match=rf"2 recordings \('first', 'second'\).*Write 'visit' in its column '{heading}'"
    ):
        open_with(text)


def test_a_column_of_topics_does_not_divide_recordings(open_with):
    text = lines(lines("part,start,end,speaker\n", "sleep," + ROW, TURNS[:5]), "work," + ROW, TURNS[5:])
    assert spans(open_with(text)) == PARTICIPANT_SPANS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("start,end,code\n", ROW, NAMES), "which column holds the speakers; it may be 'code'"),
        (lines("start,end,channel\n", ROW, named(0, 1)), "it may be 'channel'"),
        (
            lines("start,end,spk,talker\n", "{start},{stop},{who},A\n", NAMES).replace(",A\n", ",B\n", 2),
            "it may be 'spk', 'talker'",
        ),
        (lines("start,end,speaker\n", ROW, [*TURNS[:3], *named("", "")[3:]]), "names no speaker for 7 of its 10"),
        (lines("start,end,speaker\n", "2024-05-01 {start_clock},2024-05-01 {stop_clock},{who}\n"), "no time from the"),
        (lines("start,end,speaker\n", "soon,{stop},{who}\n"), "line 2: start is 'soon'.* In all, 10 start times"),
        (lines("", "{start},{length},{who}\n"), "a header that has the columns start and end"),
        (lines("start,speaker\n", "{start},{who}\n"), "the columns start and end"),
        ("Anna: Hello.\nBen: Hello.\n", "not a transcript in a known form"),
        (workbook({"Scores": [["session", "score"], ["a", 3]]}), "no sheet with the columns start and end"),
        (workbook({"a": [HEADER, *TURNS], "b": [HEADER, *TURNS]}), "sheets 'a', 'b'. Name the right sheet 'visit'"),
        (workbook({"Turns": [HEADER, *TURNS]})[:-100], "neither text nor a whole workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "workbook",
)
def test_unclear_tables_are_refused_with_the_cause(open_with, text, cause):
    with pytest.raises(IvecError, match=cause):
        open_with(text)


def test_measurements_are_not_taken_for_speakers(open_with):
    text = lines("Start_Time,End_Time,Text,Confidence\n", "{start},{stop},{quoted},0.9{n}\n")
    session = open_with(text)
    assert (spans(session), session.speech_source) == (ALL_SPANS, "unattributed")


@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("header", ["start\tend", "start_ms\tend_ms"])
def test_milliseconds_may_have_a_mark_between_the_thousands(open_with, header, mark):
    text = f"{header}\tspeaker\n250\t2{mark}250\tParticipant\n3{mark}000\t63{mark}000\tParticipant\n"
    assert spans(open_with(text)) == [(0.25, 2.25), (3, 63)]


def test_whole_seconds_are_not_taken_for_milliseconds(open_with):
    assert spans(open_with("start,end,speaker\n0,2,Interviewer\n3,63,Participant\n")) == [(3, 63)]
