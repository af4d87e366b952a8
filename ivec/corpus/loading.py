"""Turns what a corpus lists about a session into a Session, by opening and checking its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.audio.reading import AudioInfo, Recording, open_recording
from ivec.audio.source import AudioSource
from ivec.corpus.daic.errata import ERRATA, Erratum
from ivec.corpus.session import Gender, Segment, Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.transcripts.cleanup import participant_segments
from ivec.corpus.transcripts.reading import join_speaker_files, read_transcript
from ivec.corpus.transcripts.speakers import (
    find_participant,
    is_anonymous,
    is_diarized_voice,
    names_somebody,
    require_speaker,
)
from ivec.corpus.transcripts.turns import Turn
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.notes import SessionNotes

# A recording is scanned for sound in blocks that grow, since the first block nearly always has some.
_FIRST_BLOCK_SAMPLES = 2**9
_MAX_BLOCK_SAMPLES = 2**20


@dataclass(kw_only=True)
class Entry:
    """Describes a session as its corpus lists it, before any of its files is opened."""

    name: str
    speaker: str
    audio: AudioSource
    transcripts: tuple[StoredFile, ...] = ()
    """If there are several files, each holds one speaker."""
    turns: tuple[Turn, ...] = ()
    """A program can give these in place of transcripts."""
    transcript_speaker: str = ""
    """The user says that the transcript calls the participant by this name."""
    participant_option: str = "corpus.participant or a study's transcript_speaker column"
    """Advice names this option, with which the command at hand chooses the participant."""
    official: bool = False
    """The session is one of DAIC-WOZ's own, so the known errata apply to it."""
    thorough: bool = False
    """All of the transcript is checked against the recording, and not only its opening."""
    label: int | None = None
    score: float | None = None
    gender: Gender | None = None
    extras: Mapping[str, str] = field(default_factory=dict)


class Loaded(NamedTuple):
    """Holds a session, with what was learnt about its files in opening them."""

    session: Session
    info: AudioInfo
    repairs: SessionNotes


def load(entry: Entry, corpus: CorpusSettings, audio: AudioSettings) -> Loaded:
    """Open a session's recording and transcript, and find the participant's segments.

    Parameters
    ----------
    entry
        The session's files and labels.
    corpus
        Its `participant` is the name that transcripts are expected to give the participant.
    audio
        Its `channel` applies to a recording for which the entry names none.
    """
    repairs, participant = SessionNotes(), None
    has_turns = bool(entry.transcripts or entry.turns)
    if entry.transcript_speaker and not has_turns and not is_diarized_voice(entry.transcript_speaker):
        raise IvecError(
            f"{entry.audio} has no transcript in which to find {entry.transcript_speaker!r}. "
            f"Give one, name a voice that diarization finds, such as Speaker2, or leave out {entry.participant_option}."
        )
    with open_recording(entry.audio, audio.channel) as recording:
        info = recording.info
        segments: tuple[Segment, ...] = (Segment(0.0, info.duration),)
        if has_turns:
            source = " with ".join(map(str, entry.transcripts)) or "the list of turns"
            turns, participant = _turns_and_participant(entry, source, corpus, info.duration, repairs.remarks)
            erratum = ERRATA.get(entry.name, Erratum()) if entry.official and participant else Erratum()
            segments = participant_segments(
                entry.name,
                source,
                turns,
                participant,
                recording,
                erratum,
                repairs,
                thorough=entry.thorough and not entry.official,
            )
        check_samples(recording, segments)
    session = Session(
        name=entry.name,
        speaker=entry.speaker,
        audio=entry.audio,
        duration=info.duration,
        segments=segments,
        speech_source="unattributed" if participant is None else "turns",
        chosen_voice=entry.transcript_speaker if participant is None else "",
        needs_vad=participant is None,
        label=entry.label,
        score=entry.score,
        gender=entry.gender,
        extras=entry.extras,
    )
    return Loaded(session, info, repairs)


def _turns_and_participant(
    entry: Entry, source: str, corpus: CorpusSettings, duration: float, notes: list[str]
) -> tuple[list[Turn], str | None]:
    """Read the session's transcripts. The participant is None if they do not say who speaks."""
    names = _participant_names(entry, corpus)
    transcripts = {
        file: read_transcript(file, _recording_names(entry), names, duration, notes) for file in entry.transcripts
    }
    turns = list(entry.turns) or join_speaker_files(transcripts, names)
    if is_diarized_voice(entry.transcript_speaker) and not names_somebody(turns):
        return turns, find_participant(source, turns, names, entry.participant_option)
    if entry.transcript_speaker:
        return turns, require_speaker(source, turns, entry.transcript_speaker, entry.participant_option)
    return turns, find_participant(source, turns, names, entry.participant_option)


def _recording_names(entry: Entry) -> list[str]:
    """Return what a transcript of several recordings may call this one, with the likeliest name first."""
    path = Path(entry.audio.file.member or entry.audio.file.path)
    return [entry.name, str(path), path.name, path.stem]


def _participant_names(entry: Entry, corpus: CorpusSettings) -> list[str]:
    """Return what the transcript may call the participant, with the likeliest name first."""
    if entry.transcript_speaker:
        return [entry.transcript_speaker]
    # It is a coincidence if a session is called `1` or `a` and a diarizer has given somebody the same label.
    identifiers = [entry.name, Path(entry.audio.file.name).stem, entry.speaker]
    return [corpus.participant, *(name for name in identifiers if not is_anonymous(name))]


def check_samples(recording: Recording, segments: tuple[Segment, ...]) -> None:
    """Find digital silence and non-finite samples now, rather than one at a time during a run."""
    has_sound, rate = False, recording.info.rate
    for segment in segments:
        start, stop = round(segment.start * rate), round(segment.stop * rate)
        size = _FIRST_BLOCK_SAMPLES
        while start < stop:
            has_sound |= bool(np.count_nonzero(recording.read(start, min(start + size, stop))))
            if has_sound and not recording.info.floating:
                return
            start, size = start + size, min(8 * size, _MAX_BLOCK_SAMPLES)
    if not has_sound:
        raise IvecError(f"{recording.source} is silent where speech should be. Check the recording and its channel.")
