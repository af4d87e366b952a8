"""Praat's and ELAN's files, and the choice among their tiers."""

import pytest
from corpus.builders import spans
from corpus.transcripts.writers import (
    ALL_SPANS,
    ANSWERS,
    PARTICIPANT_SPANS,
    QUESTIONS,
    TURNS,
    eaf,
    labelled_by_speaker,
    lines,
    named,
    textgrid,
    words_of,
)

from ivec.errors import IvecError

SPEAKERS = {"Interviewer": QUESTIONS, "Participant": ANSWERS}
TOPICS = [(1, 26, "", "sleep"), (26, 60, "", "work")]
PHONES = [(start, stop, who, "AH0") for start, stop, who, _ in words_of(ANSWERS)]


def aligned(speaker, turns):
    return {f"{speaker} - words": words_of(turns), f"{speaker} - phones": words_of(turns)}


TIERS = {
    "a tier per speaker": (SPEAKERS, None),
    "topics": (SPEAKERS | {"topic": TOPICS}, None),
    "words and phones": (SPEAKERS | {"words": words_of(TURNS), "phones": PHONES}, None),
    "an annotation with an unfamiliar name": (SPEAKERS | {"Themen": TOPICS}, None),
    "a short annotation with an unfamiliar name": (SPEAKERS | {"creak": [(16, 17, "", "c"), (30, 31, "", "c")]}, None),
    "an annotation that names a speaker": (SPEAKERS | {"Interviewer notes": TOPICS}, None),
    "an empty tier": (SPEAKERS | {"bell": []}, None),
    "an aligner's": (aligned("Interviewer", QUESTIONS) | aligned("Participant", ANSWERS), None),
    "an aligner's, with names": (aligned("Dr Jo-Ann Lee", QUESTIONS) | aligned("Sam", ANSWERS), "Sam"),
    "an aligner's, and the turns": (SPEAKERS | aligned("Participant", ANSWERS), None),
    "names and topics": ({"Anna": QUESTIONS, "Ben": ANSWERS, "Topics": TOPICS}, "ben"),
    "names and an unfamiliar annotation": ({"Anna": QUESTIONS, "Ben": ANSWERS, "Themen": TOPICS}, "Ben"),
    "a code and the interviewer": ({"interviewer": QUESTIONS, "P07": ANSWERS, "words": words_of(ANSWERS)}, None),
    "CHAT's codes": ({"INV": QUESTIONS, "PAR": ANSWERS}, None),
    "numbered speakers": ({"speaker 1": QUESTIONS, "speaker 2": ANSWERS}, "speaker 2"),
    "bare numbers": ({"1": QUESTIONS, "2": ANSWERS}, "2"),
    "layers before names": ({"tx@A": QUESTIONS, "tx@B": ANSWERS, "gloss@B": words_of(ANSWERS)}, "B"),
    "the participant alone, with words": ({"Participant": ANSWERS, "words": words_of(ANSWERS)}, None),
    "labels are speakers": ({"turns": labelled_by_speaker(TURNS)}, None),
    "labels are names": ({"speaker": labelled_by_speaker(named("Anna", "Ben")), "text": TURNS}, "Ben"),
    "labels are codes": ({"turns": labelled_by_speaker(named("i", "p"))}, "p"),
    "labels are numbers": ({"tier 1": labelled_by_speaker(named("1", "2"))}, "2"),
    "labels and topics": ({"who": labelled_by_speaker(TURNS), "Themen": TOPICS, "words": words_of(TURNS)}, None),
    "labels begin with names": ({"text": [(a, b, who, f"{who}: {text}") for a, b, who, text in TURNS]}, None),
}


@pytest.mark.parametrize("write_tiers", [textgrid, eaf])
@pytest.mark.parametrize("layout", TIERS)
def test_only_the_speakers_tiers_count(open_with, write_tiers, layout):
    tiers, participant = TIERS[layout]
    assert spans(open_with(write_tiers(tiers), participant)) == PARTICIPANT_SPANS


@pytest.mark.parametrize("write_tiers", [textgrid, eaf])
@pytest.mark.parametrize(
    ("tiers", "candidates"),
    [
        ({"Anna": QUESTIONS, "Ben": ANSWERS, "topic": TOPICS}, "'Anna', 'Ben'. Name one with --participant"),
        ({"tier 1": labelled_by_speaker(named("Anna", "Ben")), "Themen": TOPICS}, "'tier 1', 'Themen'"),
        ({"Participant": ANSWERS, "Anna": TOPICS}, "'Anna' over the participant's speech"),
        ({"Interviewer": QUESTIONS, "Themen": TOPICS}, "'Themen'"),
        ({"Interviewer": QUESTIONS, "both": TURNS}, "'both'"),
        ({"Interviewer": QUESTIONS, "words": words_of(TURNS)}, "its speakers are 'Interviewer'"),
    ],
)
def test_unclear_tiers_are_refused_by_name(open_with, write_tiers, tiers, candidates):
    with pytest.raises(IvecError, match=candidates):
        open_with(write_tiers(tiers))


@pytest.mark.parametrize("write_tiers", [textgrid, eaf])
def test_a_third_speaker_is_cut_out(open_with, write_tiers):
    tiers = SPEAKERS | {"Mother": [(20, 21, "", "He does not."), (64, 66, "", "Goodbye.")]}
    expected = [*PARTICIPANT_SPANS[:2], (15.25, 20), (21, 24), *PARTICIPANT_SPANS[3:]]
    assert spans(open_with(write_tiers(tiers))) == expected


def test_an_aligners_tiers_without_names_do_not_say_who_speaks(open_with):
    session = open_with(textgrid({"words": words_of(TURNS), "phones": PHONES}))
    assert (spans(session), session.speech_source) == (ALL_SPANS, "unattributed")


POINT_TIER = '"TextTier"\n"door"\n0\n70\n1\n16.5\n"slam"\n'
CHRONOLOGICAL = (
    '"Praat chronological TextGrid text file"\n0 70   ! Time domain.\n2   ! Number of tiers.\n'
    '"IntervalTier" "Interviewer" 0 70\n"IntervalTier" "Participant" 0 70\n'
)
PRAAT_FORMS = {
    "long": textgrid(SPEAKERS, long=True),
    "utf-16": textgrid(SPEAKERS, long=True).encode("utf-16"),
    "big-endian utf-16": b"\xfe\xff" + textgrid(SPEAKERS).encode("utf-16-be"),
    "a capital E": textgrid(SPEAKERS, number="{:.6E}".format),
    "comments": textgrid(SPEAKERS).replace("\n70\n", '\n70 ! checked on day 2, "twice\n'),
    "a comment before the header": "! Exported on day 2\n" + textgrid(SPEAKERS),
    "an exclamation mark in the words": textgrid(SPEAKERS, long=True).replace("today?", "today! 3\nthings"),
    "marked pauses": textgrid(SPEAKERS, pause="sil"),
    "pauses of spaces": textgrid(SPEAKERS, pause=" "),
    "the old short header": textgrid(SPEAKERS).replace('File"\nObject class = ', 'File short"\n'),
    "a tier of points": textgrid(SPEAKERS).replace("<exists>\n2", "<exists>\n3") + POINT_TIER,
    "chronological": lines(CHRONOLOGICAL, "\n! a tier:\n{who} {start} {stop}\n{quoted}\n", named(1, 2)),
    "a table from Praat": lines("tmin\ttier\ttext\ttmax\n", "{start}\t{who}\t{text}\t{stop}\n")
    + "2.25\tInterviewer\t?\t13\n",
}


@pytest.mark.parametrize("form", PRAAT_FORMS)
def test_every_text_form_that_praat_reads(open_with, form):
    assert spans(open_with(PRAAT_FORMS[form])) == PARTICIPANT_SPANS


ELAN_FORMS = {
    "participant attributes": eaf({"a": QUESTIONS, "b": ANSWERS}, participants={"a": "INV", "b": "Participant"}),
    "a time origin": eaf(SPEAKERS, origin=300),
    "empty annotations": eaf({name: [(a, b, "", "") for a, b, _, _ in turns] for name, turns in SPEAKERS.items()}),
    "dependent tiers": eaf(SPEAKERS, dependents={"Deutsch": ("Participant", ["ja"] * len(ANSWERS))}),
    "a dependent tier of speakers": eaf({"default": TURNS}, dependents={"speaker": ("default", [t[2] for t in TURNS])}),
    "an export": lines("", "{who}\t\t{start_clock}\t{start}\t{stop_clock}\t{stop}\t{length}\t{text}\n"),
    "an export in milliseconds": lines("", "{who}\tP\t{start_ms}\t{stop_ms}\t{text}\n")
    + "topic\tP\t1000\t9000\tsleep\n",
    "an export with a column per tier": "Begin Time - ss.msec\tEnd Time - ss.msec\tInterviewer\tParticipant\n"
    + lines("", "{start}\t{stop}\t{text}\t\n", QUESTIONS)
    + lines("", "{start}\t{stop}\t\t{text}\n", ANSWERS),
}


@pytest.mark.parametrize("form", ELAN_FORMS)
def test_elans_files_and_exports(open_with, form):
    assert spans(open_with(ELAN_FORMS[form])) == PARTICIPANT_SPANS


@pytest.mark.parametrize("cell", ["", "5E-01"])
def test_a_column_of_times_with_an_odd_cell_is_not_taken_for_the_words(open_with, cell):
    session = open_with(ELAN_FORMS["an export"].replace("\t0.5\t", f"\t{cell}\t", 1))
    assert [segment.text for segment in session.segments] == [text for *_, text in ANSWERS]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (textgrid(SPEAKERS, long=True)[:-40], "not a whole TextGrid: it ends early"),
        (textgrid(SPEAKERS).replace('"TextGrid"', '"Pitch 1"'), "it holds a 'Pitch 1'"),
        (b"ooBinaryFile\x08TextGrid\0\0", "Praat's binary form"),
        (eaf(SPEAKERS)[:-40], "not a whole ELAN file"),
    ],
)
def test_damaged_files_are_refused_with_the_cause(open_with, content, cause):
    with pytest.raises(IvecError, match=cause):
        open_with(content)
