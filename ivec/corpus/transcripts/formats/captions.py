"""Reads WebVTT and SRT captions, as Zoom, Teams, Whisper and WhisperX write them."""

import re
from typing import TYPE_CHECKING

from ivec.corpus.transcripts.speakers import names_somebody, split_name_prefixes
from ivec.corpus.transcripts.turns import Context, Turn, make_turn
from ivec.errors import IvecError

if TYPE_CHECKING:
    from webvtt import Caption

_CUE_TIMES = re.compile(r"^[ \t]*\d+:[\d:.,]+[ \t]*-->.*", re.MULTILINE)


def is_captions(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT") or bool(_CUE_TIMES.search(text[:2000]))


def read_captions(text: str, context: Context) -> list[Turn]:
    """Return a turn for each speaker of each cue. A cue that two people share becomes an overlap, which is cut."""
    captions = _parse(text, context)
    spans = [(caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000) for caption in captions]
    if any(caption.voices for caption in captions):
        return [
            make_turn(*span, voice, caption.text)
            for span, caption in zip(spans, captions, strict=True)
            for voice in dict.fromkeys(caption.voices or [""])
        ]
    turns = []
    for span, caption in zip(spans, captions, strict=True):
        turns += [make_turn(*span, None, words) for words in _split_at_names(caption.text)]
    named = split_name_prefixes(turns, context)
    if names_somebody(named):
        return named
    return [
        make_turn(*span, None, caption.text)
        for span, caption in zip(spans, captions, strict=True)
        if caption.text.strip()
    ]


def _split_at_names(text: str) -> list[str]:
    """Split a cue before each later line that may begin with another speaker's name."""
    parts = re.split(r"\n(?=(?:-|>>)?\s*\[?[^\W\da-z][\w.'-]*(?: [^\Wa-z][\w.'-]*){0,3}\]?:\s)", text)
    return [part for part in parts if part.strip()]


def _parse(text: str, context: Context) -> list["Caption"]:
    import webvtt
    from webvtt.errors import WebVTTError

    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    remedy = "Correct it, or export the captions again."
    try:
        document = webvtt.from_string(_pad_teams_milliseconds(text.lstrip()), format=kind)
    except WebVTTError as error:
        raise IvecError(f"{context.file} is not a whole {kind.upper()} file: {str(error)[:100]}. {remedy}") from None
    # The library skips a damaged cue. If that cue were the interviewer's, their overlap would be scored.
    for issue in document.parse_issues:
        if any(re.search(r"\d:\d|->", line) for line in issue.lines):
            block = " ".join(issue.lines)[:80]
            raise IvecError(f"{context.file}, line {issue.line}: the times of {block!r} cannot be read. {remedy}")
    return list(document.captions)


def _pad_teams_milliseconds(text: str) -> str:
    """Teams has written times with no leading zeros at all, so that its 0:0:3.70 means 3.070 s."""
    if not re.search(r"^\d:\d:\d+\.\d{3} -->|--> \d:\d:\d+\.\d{3}", text, re.MULTILINE):
        return text
    return _CUE_TIMES.sub(lambda times: re.sub(r"\.(\d0)\b", r".0\1", times[0]), text)
