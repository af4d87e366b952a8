"""Reads the JSON that Whisper, WhisperX and whisper.cpp write, and other JSON lists of timed segments."""

import json
import re
from typing import Any

from ivec.corpus.transcripts.formats.tables import name_columns, turns_of_table
from ivec.corpus.transcripts.turns import Context, NotATranscriptError, Turn
from ivec.errors import IvecError
from ivec.io.text_tables import Row, Table

_LIST_KEYS = ("speakers", "segments", "utterances", "transcription", "chunks", "turns")


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text))


def read_json(text: str, context: Context) -> list[Turn]:
    records = []
    for number, segment in enumerate(_segments(text, context), 1):
        records += [(number, _cells(part)) for part in (segment, *_words_of_others(segment))]
    keys = list(dict.fromkeys(key for _, cells in records for key in cells))
    columns = name_columns(keys)
    if columns is None:
        raise NotATranscriptError(
            f"{context.file} holds no list of segments with a start and an end, as Whisper's JSON does. "
            "Give the recording's transcript."
        )
    column_of = dict(zip(keys, columns, strict=True))
    rows = [Row(number, {column_of[key]: cell for key, cell in cells.items()}) for number, cells in records]
    return turns_of_table(Table(context.file, columns, rows, row_noun="segment"), context, blank_is_ditto=False)


def _segments(text: str, context: Context) -> list[dict[str, Any]]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        refusal = IvecError if re.search(r'"(start|from|timestamp)"', text) else NotATranscriptError
        raise refusal(f"{context.file} is not whole JSON ({error}). Export the transcript again.") from None
    lists = [document.get(key) for key in _LIST_KEYS] if isinstance(document, dict) else [document]
    for segments in lists:
        if not isinstance(segments, list) or not all(isinstance(segment, dict) for segment in segments):
            continue
        if segments and name_columns(list(_cells(segments[0]))):
            return segments
    return []


def _words_of_others(segment: dict[str, Any]) -> list[dict[str, Any]]:
    """WhisperX gives a segment to whoever says most of it, and marks the words in it that somebody else says."""
    words = segment.get("words")
    return [
        {"start": word["start"], "end": word["end"], "speaker": word["speaker"], "text": word.get("word", "")}
        for word in (words if isinstance(words, list) else [])
        if isinstance(word, dict)
        and all(word.get(key) is not None for key in ("start", "end", "speaker"))
        and word["speaker"] != segment.get("speaker")
        and segment.get("speaker") is not None
    ]


def _cells(segment: dict[str, Any]) -> dict[str, str]:
    match segment:
        case {"offsets": {"from": start, "to": stop}}:  # whisper.cpp
            segment = segment | {"start_ms": start, "end_ms": stop}
        case {"timestamp": [start, stop]}:  # The speech-recognition pipeline of transformers
            segment = segment | {"start": start, "end": stop}
    return {key: str(value).strip() for key, value in segment.items() if type(value) in (str, int, float)}
