"""Reads the JSON that Whisper, WhisperX and whisper.cpp write, and other JSON lists of timed segments."""

import json
import re
from collections import Counter
from typing import Any

from ivec.corpus.transcripts.formats.tables import name_columns, turns_of_table
from ivec.corpus.transcripts.speakers import is_speaker_heading
from ivec.corpus.transcripts.turns import NotATranscriptError, ReadingContext, Turn, speaker_key
from ivec.errors import IvecError
from ivec.io.text_tables import Row, Table

_LIST_KEYS = ("speakers", "segments", "utterances", "transcription", "chunks", "turns")


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text))


def read_json(text: str, context: ReadingContext) -> list[Turn]:
    """Read the segments as the rows of a table, whose headings are their keys."""
    records = []
    for number, segment in enumerate(_segments(text, context), 1):
        records += [(number, _cells(part)) for part in _split_by_speaker(segment)]
    keys = list(dict.fromkeys(key for _, cells in records for key in cells))
    columns = name_columns(keys)
    if columns is None:
        raise NotATranscriptError(
            f"{context.file} holds no segments with a start and an end, as Whisper's JSON does. "
            "Give the recording's transcript."
        )
    column_of = dict(zip(keys, columns, strict=True))
    rows = [Row(number, {column_of[key]: cell for key, cell in cells.items()}) for number, cells in records]
    return turns_of_table(Table(context.file, columns, rows, row_noun="segment"), context, blank_is_ditto=False)


def _segments(text: str, context: ReadingContext) -> list[dict[str, Any]]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        refusal = IvecError if re.search(r'"(start|from|timestamp)"', text) else NotATranscriptError
        raise refusal(f"{context.file} is not whole JSON ({error}). Export the transcript again.") from None
    lists = [document.get(key) for key in _LIST_KEYS] if isinstance(document, dict) else [document]
    for segments in lists:
        if not isinstance(segments, list) or not all(isinstance(segment, dict) for segment in segments):
            continue
        if any(name_columns(list(_cells(segment))) for segment in segments):
            return segments
    return []


def _split_by_speaker(segment: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the segment, and after it the words in it that somebody else says.

    WhisperX gives a segment to whoever says most of it, and names the speaker of each word too.
    """
    words = segment.get("words")
    named_words = [word for word in words if _has_times_and_speaker(word)] if isinstance(words, list) else []
    if not named_words:
        return [segment]
    speaker = segment.get("speaker")
    if speaker is None:
        speaker, _ = Counter(str(word["speaker"]) for word in named_words).most_common(1)[0]
    interjections = [
        {"start": word["start"], "end": word["end"], "speaker": word["speaker"], "text": word.get("word", "")}
        for word in named_words
        if speaker_key(str(word["speaker"])) != speaker_key(str(speaker))
    ]
    return [segment | {"speaker": speaker}, *interjections]


def _has_times_and_speaker(word: object) -> bool:
    return isinstance(word, dict) and all(word.get(key) is not None for key in ("start", "end", "speaker"))


def _cells(segment: dict[str, Any]) -> dict[str, str]:
    match segment:
        case {"offsets": {"from": start, "to": stop}}:  # whisper.cpp
            segment = segment | {"start_ms": start, "end_ms": stop}
        case {"timestamp": [start, stop]}:  # The speech-recognition pipeline of transformers
            segment = segment | {"start": start, "end": stop}
    cells = {}
    for key, value in segment.items():
        if is_speaker_heading(key) and isinstance(value, dict | list):
            cells[key] = " ".join(map(str, _speaker_parts(value)))
        elif type(value) in (str, int, float):
            cells[key] = str(value).strip()
    return cells


def _speaker_parts(speaker: dict[str, Any] | list[Any]) -> list[Any]:
    """A speaker may be written as an object with a name or an id, or as a list of names."""
    if isinstance(speaker, list):
        return speaker
    return [speaker["name"]] if speaker.get("name") else list(speaker.values())
