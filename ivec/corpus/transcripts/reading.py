"""Reads a transcript of any format, which is recognised by its contents, and joins files of one speaker each."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ivec.corpus.transcripts.formats import captions, elan, rttm, tables, textgrid, whisper
from ivec.corpus.transcripts.speakers import (
    is_anonymous,
    is_known_speaker,
    names_somebody,
    speaker_labels,
    speakers_from_text,
)
from ivec.corpus.transcripts.turns import NotATranscriptError, ReadingContext, Turn, speaker_key
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import MAX_BYTES, decode, quoted
from ivec.io.workbooks import is_workbook


def read_transcript(
    file: StoredFile,
    recording_names: Sequence[str],
    participant_names: Sequence[str] = (),
    duration: float = math.inf,
    notes: list[str] | None = None,
) -> list[Turn]:
    """Return the turns in one transcript.

    Parameters
    ----------
    file
        A table, workbook, RTTM file, TextGrid, ELAN file, file of captions or Whisper's JSON.
    recording_names
        What a file that covers several recordings may call this one, with the likeliest name first.
    participant_names
        What the file may call the participant. They help to tell speakers from other columns and tiers.
    duration
        The recording's length in seconds, which shows whether whole numbers are seconds or milliseconds.
    notes
        A sentence is added to this list for each decision that the user should know of.

    Raises
    ------
    IvecError
        If the file is damaged, or leaves it unclear which column or tier holds the speakers.
    """
    context = ReadingContext(file, recording_names, participant_names, duration, [] if notes is None else notes)
    turns = _read_any_format(file.read(MAX_BYTES), context)
    if not turns:
        raise IvecError(f"{file} holds no turns. Give the recording's whole transcript.")
    if names_somebody(turns) or any(turn.speaker in context.participant_keys for turn in turns):
        return turns
    return speakers_from_text([turn._replace(speaker=None) for turn in turns], context)


def _read_any_format(data: bytes, context: ReadingContext) -> list[Turn]:
    if is_workbook(data):
        if b"word/document.xml" in data:
            raise IvecError(
                f"{context.file} is a Word document. Export the transcript as WebVTT or SRT (in Teams, as .vtt)."
            )
        return tables.read_workbook(data, context)
    if data.startswith(b"ooBinaryFile"):
        raise IvecError(f"{context.file} is in Praat's binary form. Save it from Praat again, as a text file.")
    try:
        text = decode(context.file, data).replace("\N{NO-BREAK SPACE}", " ")
    except IvecError as error:
        raise NotATranscriptError(str(error)) from None
    if whisper.is_json(text):
        return whisper.read_json(text, context)
    if textgrid.is_textgrid(text):
        return textgrid.read_textgrid(text, context)
    if elan.is_eaf(text):
        return elan.read_eaf(text, context)
    if captions.is_captions(text):
        return captions.read_captions(text, context)
    if rttm.is_rttm(text, context.file.name):
        return rttm.read_rttm(text, context)
    return tables.read_delimited(text, context)


def join_speaker_files(transcripts: dict[StoredFile, list[Turn]], participant_names: Sequence[str]) -> list[Turn]:
    """Join the turns of files that each hold one speaker, who is named in the file or else by the file's name."""
    if len(transcripts) == 1:
        return next(iter(transcripts.values()))
    files_per_speaker: Counter[str] = Counter()
    for turns in transcripts.values():
        files_per_speaker.update(speaker_labels(turns).keys())
    joined = []
    for (file, turns), file_label in zip(transcripts.items(), _file_labels(list(transcripts)), strict=True):
        labels = speaker_labels(turns)
        shared = [label for speaker, label in labels.items() if files_per_speaker[speaker] > 1]
        if len(labels) > 1:
            if shared:
                raise IvecError(
                    f"{file} has several speakers, and another transcript of this recording also has "
                    f"{quoted(shared)}. Give one transcript, or one file for each speaker."
                )
            joined += turns
            continue
        label = next(iter(labels.values()), "")
        if not label or shared or _names_better(file_label, label, ReadingContext(file, (), participant_names)):
            label = file_label
        joined += [turn.spoken_by(label) if turn.speaker != "" else turn for turn in turns]
    return joined


def _names_better(file_label: str, label: str, context: ReadingContext) -> bool:
    """A file's name wins over the name in it only where it says more, as `participant` does over `SPEAKER_00`."""
    if speaker_key(label) in context.participant_keys or not is_known_speaker(file_label, context):
        return False
    return is_anonymous(label) or not is_known_speaker(label, context)


def _file_labels(files: Sequence[StoredFile]) -> list[str]:
    """Return the part of each file's name, or else of its folder's, that tells it from the others."""
    paths = [Path(file.member or file.path) for file in files]
    for names in ([path.stem for path in paths], [path.parent.name for path in paths]):
        words = [re.split(r"[-_. ]+", name) for name in names]
        for end in (0, -1):  # Drop the words that all the names begin with, and then those that they end with.
            while all(len(name) > 1 and name[end] == words[0][end] for name in words):
                for name in words:
                    name.pop(end)
        labels = ["_".join(name) for name in words]
        if len(set(map(speaker_key, labels)) - {""}) == len(files):
            return labels
    raise IvecError(
        f"{' and '.join(map(str, files))} are not named after different speakers. "
        "Give one transcript, or one file for each speaker."
    )
