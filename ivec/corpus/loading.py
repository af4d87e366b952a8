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
from ivec.corpus.transcripts.cleanup import Mends, participant_segments
from ivec.corpus.transcripts.reading import join_speaker_files, read_transcript
from ivec.corpus.transcripts.speakers import find_participant, is_anonymous, require_speaker
from ivec.errors import IvecError
from ivec.io.files import StoredFile

_FIRST_SAMPLES, _SCAN_SAMPLES = 2**9, 2**20


@dataclass(kw_only=True)
class Entry:
    """Describes a session as its corpus lists it, before any of its files is opened."""

    name: str
    speaker: str
    audio: AudioSource
    transcript: StoredFile | None = None
    transcripts: tuple[StoredFile, ...] = ()
    """Several files are one per speaker."""
    transcript_speaker: str = ""
    """What the user says that the transcript calls the participant."""
    participant_option: str = "corpus.participant or a study's transcript_speaker column"
    """How the command at hand names the participant, for use in advice."""
    official: bool = False
    """The session is one of DAIC-WOZ's own, so the known errata apply to it."""
    label: int | None = None
    score: float | None = None
    gender: Gender | None = None
    extras: Mapping[str, str] = field(default_factory=dict)


class Loaded(NamedTuple):
    session: Session
    info: AudioInfo
    mends: Mends


def load(entry: Entry, corpus: CorpusSettings, audio: AudioSettings) -> Loaded:
    """Open a session's recording and transcript, and find the participant's segments."""
    repairs, participant = Mends(), None
    files = (entry.transcript,) if entry.transcript else entry.transcripts
    if entry.transcript_speaker and not files:
        raise IvecError(
            f"{entry.audio} has no transcript in which to find {entry.transcript_speaker!r}. "
            f"Give one, or leave out {entry.participant_option}."
        )
    with open_recording(entry.audio, audio.channel) as recording:
        info = recording.info
        segments: tuple[Segment, ...] = (Segment(0.0, info.duration),)
        if files:
            source = " with ".join(map(str, files))
            names = _participant_names(entry, corpus)
            transcripts = {
                file: read_transcript(file, _recording_names(entry), names, info.duration, repairs.notes)
                for file in files
            }
            turns = join_speaker_files(transcripts, names)
            if entry.transcript_speaker:
                participant = require_speaker(source, turns, entry.transcript_speaker, entry.participant_option)
            else:
                participant = find_participant(source, turns, names, entry.participant_option)
            erratum = ERRATA.get(entry.name, Erratum()) if entry.official and participant else Erratum()
            segments = participant_segments(entry.name, source, turns, participant, recording, erratum, repairs)
        check_samples(recording, segments)
    session = Session(
        name=entry.name,
        speaker=entry.speaker,
        audio=entry.audio,
        duration=info.duration,
        segments=segments,
        speech_source="unattributed" if participant is None else "turns",
        needs_vad=participant is None,
        label=entry.label,
        score=entry.score,
        gender=entry.gender,
        extras=entry.extras,
    )
    return Loaded(session, info, repairs)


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
        size = _FIRST_SAMPLES
        while start < stop:
            has_sound |= bool(np.count_nonzero(recording.read(start, min(start + size, stop))))
            if has_sound and not recording.info.floating:
                return
            start, size = start + size, min(8 * size, _SCAN_SAMPLES)
    if not has_sound:
        raise IvecError(f"{recording.source} is silent where speech should be. Check the recording and its channel.")
