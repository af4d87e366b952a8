"""Listens once to every session of a study, and finds copies of recordings and voices under two names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ivec.audio.quality import Quality
from ivec.corpus.leakage import Leak, Splits, linked_groups, shared_recordings
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import read_opening, recording_hash
from ivec.errors import IvecError
from ivec.parallel import serial_blas
from ivec.parallel.processes import map_recordings
from ivec.progress import track
from ivec.screening.fingerprints import Fingerprint, Fingerprints, find_copies

LONGEST_SECONDS = 900
"""No more of a session's speech than this is screened."""
STORED_PEAKS = 96
_SECONDS_WITH_PAUSES = 120


@dataclass(frozen=True)
class Screening:
    """What was heard in a study's recordings. No label has a part in it. Most mappings are by session."""

    hashes: dict[str, str] = field(default_factory=dict)
    qualities: dict[str, Quality] = field(default_factory=dict)
    conditions: dict[str, list[float]] = field(default_factory=dict)
    copies: list[tuple[str, str]] = field(default_factory=list)
    """These pairs of sessions hold the same speech, though perhaps not the same samples."""
    known_recordings: list[str] = field(default_factory=list)
    """These sessions are copies of recordings that a model was trained on."""
    same_voices: list[list[str]] = field(default_factory=list)
    """The training speakers in each of these lists have one voice."""
    voices_in_training: dict[str, str] = field(default_factory=dict)
    """For a speaker of dev or test, the training speaker who has the same voice."""
    voices_recur_widely: bool = False
    voices_compared: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    fingerprints: Fingerprints | None = None
    """A few peaks of each training recording, for the model."""

    def copies_across(self, splits: Splits) -> list[Leak]:
        """Return the recordings that are in several splits, whether as the same samples or as a copy."""
        same_samples = [(name, f"hash {value}") for name, value in self.hashes.items()]
        recording_of = linked_groups([*same_samples, *self.copies])
        return shared_recordings(splits, recording_of)

    def people(self, sessions: Sequence[Session]) -> dict[str, str]:
        """Map each of these sessions' speakers to one name for all who share a recording or a voice."""
        speaker_of = {session.name: session.speaker for session in sessions}
        first_speaker: dict[str, str] = {}
        links = [
            (speaker, first_speaker.setdefault(self.hashes.get(name, name), speaker))
            for name, speaker in speaker_of.items()
        ]
        links += [
            (speaker_of[one], speaker_of[other]) for one, other in self.copies if speaker_of.keys() >= {one, other}
        ]
        links += [(group[0], speaker) for group in self.same_voices for speaker in group]
        person_of = linked_groups(links)
        return {speaker: person_of[speaker] for speaker in speaker_of.values()}


class _Measurement(NamedTuple):
    recording_hash: str
    quality: Quality
    conditions: list[float]
    fingerprint: Fingerprint
    voice: np.ndarray


def screen(
    splits: Splits,
    audio: AudioSettings,
    *,
    sustained: bool,
    compares_voices: bool = True,
    trained_on: Fingerprints | None = None,
) -> Screening:
    """Measure every session, and compare them all.

    Parameters
    ----------
    splits : mapping of str to sequence of Session
        Whatever is learned here is learned from `train`.
    audio : AudioSettings
        Its channel and VAD apply. All sessions are read at one rate of the checks' own.
    sustained : bool
        Whether the sessions are held vowels, in which no background may be heard.
    compares_voices : bool
        If false, no voice is looked for under two names.
    trained_on : Fingerprints, optional
        The recordings that a model or a pretrained extractor was trained on.
    """
    given = [session for members in splits.values() for session in members if session.speech_source == "embedding"]
    if given:  # There is nothing to listen to.
        return Screening(hashes={session.name: recording_hash(session) for session in given})
    from ivec.screening import conditions, peaks, spectrogram, voices  # numba is slow to import.

    sessions = [session for members in splits.values() for session in members]
    counts = Counter(session.speaker for session in sessions)
    audio = msgspec.structs.replace(audio, rate=spectrogram.RATE)

    def with_pauses(session: Session) -> spectrogram.Spectrogram:
        stretch = Segment(session.segments[0].start, max(segment.stop for segment in session.segments))
        opening = read_opening(replace(session, segments=(stretch,), needs_vad=False), audio, _SECONDS_WITH_PAUSES)
        return spectrogram.Spectrogram.of(opening)

    def measure(session: Session) -> _Measurement | str:
        try:
            return measure_readable(session)
        except IvecError as error:
            return str(error)

    def measure_readable(session: Session) -> _Measurement:
        speech, recording = read_opening(session, audio, LONGEST_SECONDS), recording_hash(session)
        levels, quality = spectrogram.Spectrogram.of(speech), Quality.of(speech.segments, audio.rate)
        return _Measurement(
            recording,
            quality,
            conditions.measure_conditions(
                levels, quality.bandwidth, partial(with_pauses, session), sustained=sustained
            ),
            peaks.fingerprint_of(levels),
            voices.voice_frames(levels, max(voices.MOST_FRAMES // counts[session.speaker], 20)),
        )

    in_order = map_recordings(measure, sessions, sum(session.seconds for session in sessions))
    outcomes = dict(zip((session.name for session in sessions), track(in_order, "Checks", len(sessions)), strict=True))
    measured = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, _Measurement)}
    names, matches = list(measured), voices.VoiceMatches([], {})
    if compares_voices and splits.get("train") and not sustained:
        with serial_blas:
            training, *others = (dict(_by_speaker(members, measured)) for members in splits.values())
            matches = voices.match_voices(training, others)
    known = trained_on.split() if trained_on else []
    pairs = find_copies([*(measurement.fingerprint for measurement in measured.values()), *known])
    copies = [(names[first], names[second]) for first, second in pairs if second < len(names)]
    copy_of = linked_groups([*copies, *((names[first], "") for first, second in pairs if first < len(names) <= second)])
    kept = [
        measured[part.name].fingerprint.thinned(STORED_PEAKS)
        for part in splits.get("train", ())
        if part.name in measured
    ]
    return Screening(
        hashes={name: measurement.recording_hash for name, measurement in measured.items()},
        qualities={name: measurement.quality for name, measurement in measured.items()},
        conditions={name: measurement.conditions for name, measurement in measured.items()},
        copies=copies,
        known_recordings=[name for name, group in copy_of.items() if name and not group],
        same_voices=matches.groups,
        voices_in_training=matches.in_training,
        voices_recur_widely=matches.is_widespread,
        voices_compared=matches.compared,
        unreadable={name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)},
        fingerprints=Fingerprints.of(kept) if kept else None,
    )


def _by_speaker(sessions: Sequence[Session], measured: Mapping[str, _Measurement]) -> Iterator[tuple[str, np.ndarray]]:
    frames = defaultdict(list)
    for session in sessions:
        if session.name in measured:
            frames[session.speaker].append(measured[session.name].voice)
    return ((speaker, np.concatenate(parts)) for speaker, parts in sorted(frames.items()))
