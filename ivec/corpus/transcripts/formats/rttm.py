"""Reads the SPEAKER lines of NIST's RTTM format, which diarizers write."""

import re
from collections import defaultdict

from ivec.corpus.transcripts.turns import ReadingContext, Turn, make_turn
from ivec.errors import IvecError
from ivec.io.text_tables import parse_number

_SPEAKER_LINE = re.compile(r"^ *SPEAKER[ \t].*[ \t][\d.,]+[ \t]+[\d.,]+[ \t]+<?NA>?[ \t]", re.MULTILINE)
_CONFIDENCE = re.compile(r"-?\d*[.,]\d+")
_UNUSED = {"<NA>", "NA"}


def is_rttm(text: str, file_name: str) -> bool:
    return file_name.lower().endswith(".rttm") or ("SPEAKER" in text and bool(_SPEAKER_LINE.search(text)))


def read_rttm(text: str, context: ReadingContext) -> list[Turn]:
    """Return this recording's turns. A file of one recording may call it anything."""
    lines = {number: line.split() for number, line in enumerate(text.split("\n"), 1)}
    lines = {number: fields for number, fields in lines.items() if fields and fields[0].upper() == "SPEAKER"}
    # A 1 before the last field is a confidence if every line has one there. Otherwise it ends a name, as in Speaker 1.
    if all(map(_has_confidence, lines.values())):
        lines = {number: [*fields[:-2], "<NA>", "<NA>"] for number, fields in lines.items()}
    recordings = defaultdict(list)
    for number, fields in lines.items():
        recording, turn = _parse_line(fields, f"{context.file}, line {number}")
        recordings[recording].append(turn)
    if len(recordings) <= 1:
        return next(iter(recordings.values()), [])
    wanted = context.find_recording(recordings)
    if wanted is None:
        raise context.unlisted_recording(recordings, "the second field of its lines")
    return recordings[wanted]


def _has_confidence(fields: list[str]) -> bool:
    return (
        len(fields) >= 10 and fields[-1] in _UNUSED and (fields[-2] == "1" or bool(_CONFIDENCE.fullmatch(fields[-2])))
    )


def _parse_line(fields: list[str], where: str) -> tuple[str, Turn]:
    """Parse `SPEAKER recording channel start duration <NA> <NA> speaker confidence lookahead`.

    Either name may hold spaces, so the fields are counted from the two unused ones between the times and the speaker.
    """
    unused = next((index for index in range(5, len(fields)) if set(fields[index : index + 2]) <= _UNUSED), 5)
    if unused > 5 and not re.fullmatch(r"[\d.,eE+-]+", fields[unused - 1] + fields[unused - 2]):
        unused = 5  # The two fields are in use, and those found are the line's last.
    speaker = fields[unused + 2 :]
    start = duration = None
    if speaker:
        start, duration = (parse_number(field, f"{where}: a time") for field in fields[unused - 2 : unused])
    if start is None or duration is None:
        raise IvecError(f"{where} is not RTTM. Write: SPEAKER file 1 start duration <NA> <NA> speaker")
    if "<NA>" in speaker[1:]:
        speaker = speaker[: speaker.index("<NA>", 1)]
    for _ in ("lookahead", "confidence"):
        if len(speaker) > 1 and (speaker[-1].upper() in _UNUSED or _CONFIDENCE.fullmatch(speaker[-1])):
            speaker.pop()
    return " ".join(fields[1 : unused - 3]), make_turn(start, round(start + duration, 9), " ".join(speaker))
