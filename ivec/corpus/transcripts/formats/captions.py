"""Reads WebVTT and SRT captions, as Zoom, Teams, Webex, Whisper and WhisperX write them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ivec.corpus.transcripts.speakers import (
    are_names,
    fill_unnamed,
    is_known_speaker,
    name_prefix,
    names_somebody,
    split_name_prefixes,
)
from ivec.corpus.transcripts.turns import ReadingContext, Turn, make_turn, speaker_key
from ivec.errors import IvecError

if TYPE_CHECKING:
    from webvtt import Caption

_CUE_TIMES = re.compile(r"^[ \t]*\d+:[\d:.,]+[ \t]*-->.*", re.MULTILINE)
_DAMAGED_TIMES = re.compile(r"^\d+:\d+:\S+ *[-–—]*>.*", re.MULTILINE)
_CONSOLE_TIMES = re.compile(r"^\[(\d+:[\d:.]+ --> [\d:.]+)\] *", re.MULTILINE)
_WEBEX_IDENTIFIER = re.compile(r'\d+ "(?P<speaker>.*)" \(\d+\)')


def is_captions(text: str) -> bool:
    opening = text[:2000].lstrip()
    return opening.startswith("WEBVTT") or bool(_CUE_TIMES.search(opening) or _CONSOLE_TIMES.search(opening))


def read_captions(text: str, context: ReadingContext) -> list[Turn]:
    """Return a turn for each speaker of each cue. A cue that two people share becomes an overlap, which is cut."""
    captions = [caption for caption in _parse(text, context) if caption.text.strip() or caption.voices]
    if any(map(_voices, captions)):
        turns = [_turn(caption, voice) for caption in captions for voice in _voices(caption) or [""]]
        return fill_unnamed(turns, context)

    # Teams has also put the name on a line of its own, above the words.
    split_texts = [caption.text.strip().partition("\n") for caption in captions]
    if all(words for _, _, words in split_texts) and are_names([name for name, _, _ in split_texts], context):
        return [
            _turn(caption, name.strip(" :"))._replace(text=" ".join(words.split()))
            for caption, (name, _, words) in zip(captions, split_texts, strict=True)
        ]

    turns = split_name_prefixes([_turn(caption, None) for caption in captions], context)
    return turns + _second_speakers(captions, turns, context) if names_somebody(turns) else turns


def _turn(caption: Caption, speaker: str | None) -> Turn:
    return make_turn(caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000, speaker, caption.text)


def _voices(caption: Caption) -> list[str]:
    """Return the speakers whom a cue names in `<v>` tags, as Teams does, or in its identifier, as Webex does."""
    if webex := _WEBEX_IDENTIFIER.fullmatch(caption.identifier or ""):
        return [webex["speaker"]]
    return list(dict.fromkeys(caption.voices))


def _second_speakers(captions: Sequence[Caption], turns: Sequence[Turn], context: ReadingContext) -> list[Turn]:
    """Return a turn for each later line of a cue that begins with the name of another speaker."""
    speakers = {turn.speaker for turn in turns} - {""}
    later_turns = []
    for caption, turn in zip(captions, turns, strict=True):
        for line in caption.text.split("\n")[1:]:
            name = name_prefix(line)
            is_speaker = speaker_key(name) in speakers or is_known_speaker(name, context)
            if is_speaker and speaker_key(name) != turn.speaker:
                later_turns.append(turn.spoken_by(name))
    return later_turns


def _parse(text: str, context: ReadingContext) -> list[Caption]:
    import webvtt
    from webvtt.errors import WebVTTError

    # Whisper prints a cue's times in brackets before its words, and people save what it prints.
    text = _pad_teams_milliseconds(_CONSOLE_TIMES.sub(r"\n\1\n", text).lstrip())
    is_srt = bool(re.match(r"\d+[ \t]*\n", text)) and "<v " not in text
    header = "" if is_srt or text.startswith("WEBVTT") else "WEBVTT\n\n"
    if not is_srt:
        text = header + _CUE_TIMES.sub(lambda times: times[0].replace(",", "."), text)
    remedy = "Correct it, or export the captions again."
    try:
        document = webvtt.from_string(text, format="srt" if is_srt else "vtt")
    except WebVTTError as error:
        raise IvecError(f"{context.file} is not a whole file of captions: {str(error)[:100]}. {remedy}") from None
    # The library skips a damaged cue, or adds it to the one before. The interviewer's overlap could then be scored.
    for issue in document.parse_issues:
        if any(re.search(r"\d:\d|->", line) for line in issue.lines):
            line_number, block = issue.line - header.count("\n"), " ".join(issue.lines)[:80]
            raise IvecError(f"{context.file}, line {line_number}: the times of {block!r} cannot be read. {remedy}")
    for caption in document.captions:
        if damaged := _DAMAGED_TIMES.search(caption.text):
            raise IvecError(f"{context.file}: the times of {damaged[0][:80]!r} cannot be read. {remedy}")
    return list(document.captions)


def _pad_teams_milliseconds(text: str) -> str:
    """Teams has written times with no leading zeros at all, so that its 0:0:3.70 means 3.070 s."""
    if not re.search(r"^\d:\d:\d+\.\d{3} -->|--> \d:\d:\d+\.\d{3}", text, re.MULTILINE):
        return text
    return _CUE_TIMES.sub(lambda times: re.sub(r"\.(\d0)\b", r".0\1", times[0]), text)
