import re

import pytest
from corpus.builders import spans
from corpus.transcripts.writers import ALL_SPANS, PARTICIPANT_SPANS, TURNS, lines, named, named_where_changed

from ivec.errors import IvecError

ZOOM = "{n}\n{vtt}\n{prefix}{text}\n\n"
TEAMS = "8c1f02ab-77d0-4c5e-9a41-0d5b7a1e3f66/{n}-0\n{vtt}\n<v {who}>{escaped}</v>\n\n"
WHISPERX = "{n}\n{srt}\n[{who}]: {text}\n\n"


def vtt(pattern, turns=TURNS, header="WEBVTT\n\n"):
    return lines(header, pattern, turns)


def without_leading_zeros(text):
    return re.sub(r"(\d+):(\d+):(\d+)\.(\d+)", lambda time: "{}:{}:{}.{}".format(*map(int, time.groups())), text)


SAME_TURNS = {
    "zoom": vtt(ZOOM),
    "zoom on windows": vtt(ZOOM).replace("\n", "\r\n").encode("utf-8-sig"),
    "zoom, named where the speaker changes": vtt(ZOOM, named_where_changed()),
    "teams": vtt(TEAMS),
    "teams with no leading zeros": without_leading_zeros(vtt("{vtt}\n<v {who}>{escaped}</v>\n\n")),
    "teams with names on their own lines": without_leading_zeros(lines("", "{vtt}\n{who}\n{text}\n\n")),
    "teams copied from word": without_leading_zeros(lines("", "{vtt}\n{who}\n{text}\n")),
    "voices with classes, left open": vtt("{vtt} align:start line:0\n<v.loud {who}>{escaped}\nmore\n\n"),
    "voices only where they change": vtt(TEAMS, named_where_changed()).replace("<v >", ""),
    "no-break spaces": vtt(TEAMS).replace(" ", "\xa0"),
    "notes and styles": vtt(
        'NOTE Confidence: 0.9, language:"en-us"\n\n' + ZOOM,
        header='WEBVTT - a visit\nKind: captions\n\nNOTE duration:"00:01:10.0000"\n\nSTYLE\n::cue {color: red}\n\n',
    ),
    "no hours": vtt("{vtt}\n[{who}]: {text}\n\n").replace("\n00:", "\n").replace("> 00:", "> "),
    "no blank line after the header": vtt(ZOOM, header="WEBVTT\n"),
    "commas in webvtt": vtt("{n}\n{srt}\n{who}: {text}\n\n"),
    "webex": vtt('{n} "{who}" (1234567)\n{vtt}\n{text}\n\n'),
    "whisperx": lines("", WHISPERX),
    "whisperx with highlights": lines("", "{n}\n{srt}\n[{who}]: <u>{text}</u>\n\n"),
    "srt in utf-16": lines("", WHISPERX).rstrip().encode("utf-16"),
    "srt with points": lines("", "{n}\n{vtt}\n{who}: {text}\n\n"),
    "srt with no numbers": lines("", "{srt}\n{who}: {text}\n\n"),
    "srt with no blank lines": lines("", "{n}\n{srt}\n{who}: {text}\n"),
    "srt with markup": lines("", '{n}\n{srt} X1:1 X2:2\n{{\\an8}}<font color="red"><i>{who}:</i></font>\n{text}\n\n\n'),
    "srt with brackets": lines("", "{n}\n{srt}\n[{who}] {text}\n\n"),
    "srt with parentheses": lines("", "{n}\n{srt}\n({who}) {text}\n\n"),
    "srt with chevrons": lines("", "{n}\n{srt}\n>> {who}: {text}\n\n"),
    "srt with voices": lines("", "{n}\n{srt}\n<v {who}>{text}\n\n"),
    "whisper's console": lines("", "[{vtt}]  {who}: {text}\n"),
}


@pytest.mark.parametrize("form", SAME_TURNS)
def test_captions_give_the_participants_turns(open_with, form):
    assert spans(open_with(SAME_TURNS[form])) == PARTICIPANT_SPANS


@pytest.mark.parametrize("pattern", [ZOOM, TEAMS])
@pytest.mark.parametrize(
    ("interviewer", "participant"),
    [
        ("Dr. Ana de la Cruz (she/her)", "O'Neil, Sam"),
        ("jo lee", "iPhone"),
        ("Study Team | Room 2", "1042"),
        ("王芳", "李明"),
        ("SPEAKER_00", "SPEAKER_01"),
    ],
)
def test_names_are_kept_as_the_file_has_them(open_with, pattern, interviewer, participant):
    text = vtt(pattern, named(interviewer, participant))
    assert spans(open_with(text, participant)) == PARTICIPANT_SPANS
    with pytest.raises(IvecError, match=re.escape(f"{interviewer!r}, {participant!r}. Name one with --participant")):
        open_with(text)


def test_the_words_come_without_the_name_or_the_markup(open_with):
    expected = [text for _, _, who, text in TURNS if who == "Participant"]
    for pattern in (ZOOM, TEAMS):
        assert [segment.text for segment in open_with(vtt(pattern)).segments] == expected


@pytest.mark.parametrize(
    "cue", ["<v Participant>Yes.</v>\n<v Interviewer>Good.</v>", "- Participant: Yes.\n- Interviewer: Good."]
)
def test_a_cue_that_two_people_share_is_left_out(open_with, cue):
    text = vtt(TEAMS if "<v" in cue else ZOOM) + f"01:04.000 --> 01:06.000\n{cue}\n"
    assert spans(open_with(text)) == PARTICIPANT_SPANS


def test_a_cue_that_whisperx_leaves_unnamed_is_nobodys(open_with):
    assert spans(open_with(lines("", WHISPERX) + "11\n00:01:04,000 --> 00:01:06,000\nBye.\n")) == PARTICIPANT_SPANS


@pytest.mark.parametrize("text", [vtt("{vtt}\n{text}\n\n"), lines("", "{n}\n{srt}\n{text}\nAnd So On\n\n")])
def test_captions_without_speakers_say_only_when_somebody_speaks(open_with, text):
    session = open_with(text)
    assert (spans(session), session.speech_source) == (ALL_SPANS, "unattributed")


@pytest.mark.parametrize("damage", [("00:00:13.000 -->", "00:00:1x.000 -->"), ("13.000 -->", "13.000 ->")])
def test_a_damaged_cue_is_refused_with_its_line(open_with, damage):
    with pytest.raises(IvecError, match=r"line 1[56].*cannot be read"):
        open_with(vtt(ZOOM).replace(*damage))


@pytest.mark.parametrize("damage", [("00:00:13,000 -->", "00:00:1x,000 -->"), ("13,000 -->", "13,000 ->")])
@pytest.mark.parametrize("pattern", [WHISPERX, WHISPERX.removesuffix("\n")])
def test_a_damaged_cue_of_an_srt_file_is_refused(open_with, pattern, damage):
    with pytest.raises(IvecError, match="export the captions again"):
        open_with(lines("", pattern).replace(*damage))


def test_captions_with_no_cue_are_refused(open_with):
    with pytest.raises(IvecError, match="holds no turns"):
        open_with("WEBVTT\n\n")
