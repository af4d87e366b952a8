"""From what a corpus says of a session to a checked and mended Session."""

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
from ivec.corpus.transcripts.reading import find_participant, read_transcript
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import simplified

_FIRST_SAMPLES, _SCAN_SAMPLES = 2**9, 2**20


@dataclass(kw_only=True)
class Entry:
    """A session as its corpus lists it, before any of its files is opened."""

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
    label: int | None = None
    score: float | None = None
    gender: Gender | None = None
    extras: Mapping[str, str] = field(default_factory=dict)


class Loaded(NamedTuple):
    session: Session
    info: AudioInfo
    mends: Mends


def load(entry: Entry, corpus: CorpusSettings, audio: AudioSettings) -> Loaded:
    mends, participant = Mends(), None
    with open_recording(entry.audio, audio.channel) as recording:
        info = recording.info
        segments: tuple[Segment, ...] = (Segment(0.0, info.duration),)
        if file := entry.transcript or next(iter(entry.transcripts), None):
            chosen = entry.transcript_speaker
            names = [chosen or corpus.participant, entry.name, Path(entry.audio.file.name).stem, entry.speaker]
            turns = read_transcript(file, names)
            participant = find_participant(file, turns, names)
            if chosen and participant != simplified(chosen):
                raise IvecError(f"{file} has no turns of {chosen!r}. Correct the transcript_speaker of {entry.name}.")
            erratum = ERRATA.get(entry.name, Erratum()) if entry.official and participant else Erratum()
            segments = participant_segments(entry.name, file, turns, participant, recording, erratum, mends)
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
    return Loaded(session, info, mends)


def check_samples(recording: Recording, segments: tuple[Segment, ...]) -> None:
    """Find digital silence and non-finite samples now, rather than one at a time during a run."""
    heard, rate = False, recording.info.rate
    for segment in segments:
        start, stop = round(segment.start * rate), round(segment.stop * rate)
        size = _FIRST_SAMPLES
        while start < stop:
            heard |= bool(np.count_nonzero(recording.read(start, min(start + size, stop))))
            if heard and not recording.info.floating:
                return
            start, size = start + size, min(8 * size, _SCAN_SAMPLES)
    if not heard:
        raise IvecError(f"{recording.source} is silent where speech should be. Check the recording and its channel.")
