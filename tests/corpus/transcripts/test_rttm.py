import pytest
from corpus.builders import spans
from corpus.transcripts.writers import PARTICIPANT_SPANS, TURNS, lines, named

from ivec.errors import IvecError


def rttm(recording="visit", turns=TURNS, ending=" <NA> <NA>"):
    return lines("", f"SPEAKER {recording} 1 {{start}} {{length}} <NA> <NA> {{who}}{ending}\n", turns)


@pytest.mark.parametrize("ending", [" <NA> <NA>", " <NA>", " 0.93 <NA>", " 1 <NA>", ""])
@pytest.mark.parametrize("recording", ["visit", "first visit", "visit 2 1"])
@pytest.mark.parametrize("names", [("A", "B"), ("Speaker 1", "Speaker 2"), ("Ann Lee", "Ann van Dijk")])
def test_names_may_hold_spaces(open_with, recording, names, ending):
    assert spans(open_with(rttm(recording, named(*names), ending), names[1])) == PARTICIPANT_SPANS


@pytest.mark.parametrize(
    "text",
    [
        ";; A comment\nSPKR-INFO visit 1 <NA> <NA> <NA> unknown Participant <NA> <NA>\n" + rttm(),
        rttm().replace(" ", "\t"),
        rttm("visit 2", named("Participant", "Interviewer")) + rttm("visit.wav"),
    ],
)
def test_only_this_recordings_speaker_lines_count(open_with, text):
    assert spans(open_with(text)) == PARTICIPANT_SPANS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rttm("a") + rttm("b"), r"2 recordings \('a', 'b'\)"),
        (rttm() + "SPEAKER visit 1 64.0", "line 11 is not RTTM"),
        (rttm(turns=named("Speaker 1", "Speaker 2")), "'Speaker 1', 'Speaker 2'. Name one with --participant"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(open_with, text, cause):
    with pytest.raises(IvecError, match=cause):
        open_with(text)
