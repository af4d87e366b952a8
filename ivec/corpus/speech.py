"""From a session to the samples of its participant's speech."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from ivec.audio import vad
from ivec.audio.reading import AudioInfo, Recording, open_recording
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError

FRAME_SECONDS = 0.025
MAX_OVERSHOOT_SECONDS = 0.5
"""How far a segment may run past the end of its recording, as in Kaldi."""
LONGEST_SEGMENT_SECONDS = 120
"""Longer ones are cut, so that memory never holds much of a recording at its own rate."""

_KEPT_SAMPLES = 2**23
_HASHED_SECONDS = 120  # an archive must be unpacked up to the last sample that is read
_HASHED_WINDOWS, _HASHED_WINDOW = 5, 512


@dataclass(frozen=True)
class Speech:
    segments: list[np.ndarray]
    """Mono float32 in [-1, 1]."""
    starts: list[float]
    """Each segment's time in the recording."""
    seconds: float
    left_out: int
    """Segments too short for one frame."""


def read_speech(session: Session, audio: AudioSettings) -> Speech:
    """The participant's speech at `audio.rate`. It is cut out first, so no other voice reaches a sample of it."""
    segments, starts, left_out = [], [], 0
    with open_recording(session.audio, audio.channel) as recording:
        info = recording.info
        spans = _sample_spans(session, info)
        found = _detect(recording, spans, audio) if session.needs_vad else _without_zeros(_read(recording, spans), info)
        for start, samples in found:
            if info.rate != audio.rate:
                samples = soxr.resample(samples, info.rate, audio.rate)
            if len(samples) < FRAME_SECONDS * audio.rate:
                left_out += 1
            else:
                segments.append(samples)
                starts.append(start / info.rate)
    if not segments:
        raise IvecError(
            f"{session.audio} has no speech for session {session.name}: it is silent or too short. "
            "Check the recording, its channel and its transcript, or leave the session out."
        )
    if not info.plain or info.rate != audio.rate:
        _fit_full_scale(segments)
    return Speech(segments, starts, sum(map(len, segments)) / audio.rate, left_out)


def recording_hash(session: Session) -> str:
    """The same for the same samples, whatever their file's name, container or transcript."""
    with open_recording(session.audio) as recording:
        info = recording.info
        digest = hashlib.sha256(f"{info.rate} {info.length}".encode())
        step = max(min(info.length, _HASHED_SECONDS * info.rate) // _HASHED_WINDOWS, _HASHED_WINDOW)
        heard = 0
        for start in range(0, info.length, step):
            window = recording.read(start, start + _HASHED_WINDOW)
            digest.update((window + np.float32(0)).astype("<f4").tobytes())  # the sum turns -0 into 0
            heard += bool(np.count_nonzero(window))
            if heard == _HASHED_WINDOWS:
                break
    return digest.hexdigest()[:32]


def check_within(session: Session, duration: float) -> None:
    end = max(segment.stop for segment in session.segments)
    if end > duration + MAX_OVERSHOOT_SECONDS:
        raise IvecError(
            f"{session.audio} lasts {duration:.1f} s, but the segments of {session.name} run to {end:.1f} s. "
            "Correct the times, or give the whole recording."
        )


def _sample_spans(session: Session, info: AudioInfo) -> list[tuple[int, int]]:
    if session.needs_vad and session.segments == (Segment(0, session.duration),):
        spans = [(0, info.length)]  # all of it, even if wav.scp now points to a recording of another length
    else:
        check_within(session, info.duration)
        spans = [(round(start * info.rate), round(stop * info.rate)) for start, stop, _ in session.segments]
    step = LONGEST_SEGMENT_SECONDS * info.rate
    return [(at, min(at + step, stop)) for start, stop in spans for at in range(start, max(stop, start + 1), step)]


def _read(recording: Recording, spans: list[tuple[int, int]]) -> Iterator[tuple[int, np.ndarray]]:
    return ((start, recording.read(start, stop)) for start, stop in spans)


def _without_zeros(stretches: Iterable[tuple[int, np.ndarray]], info: AudioInfo) -> Iterator[tuple[int, np.ndarray]]:
    """Scrubbed speech and padding are runs of exact zeros, on which a model would spend a Gaussian."""
    for start, samples in stretches:
        for first, last in vad.sounding_spans(samples, round(FRAME_SECONDS * info.rate)):
            yield start + first, samples[first:last]


def _detect(
    recording: Recording, spans: list[tuple[int, int]], audio: AudioSettings
) -> Iterator[tuple[int, np.ndarray]]:
    """The speech within `spans`. The threshold needs all of them, so a long recording is read twice."""
    block = vad.block_size(recording.info.rate)
    kept = list(_read(recording, spans)) if sum(stop - start for start, stop in spans) <= _KEPT_SAMPLES else []
    powers = [vad.frame_power(samples, block) for _, samples in kept or _read(recording, spans)]
    threshold = vad.speech_threshold(np.concatenate(powers), audio.vad_threshold)
    for index, ((start, _), power) in enumerate(zip(spans, powers, strict=True)):
        for first, last in vad.speech_spans(power, threshold, max_pause=audio.vad_max_pause, padding=audio.vad_padding):
            at, end = start + first * block, start + last * block
            found = [(at, kept[index][1][at - start : end - start] if kept else recording.read(at, end))]
            yield from found if power[first:last].all() else _without_zeros(found, recording.info)


def _fit_full_scale(segments: list[np.ndarray]) -> None:
    """Resampling and lossy codecs overshoot a little, which is clipped. Floats on another scale are scaled down."""
    peak = max(max(segment.max(), -segment.min()) for segment in segments)
    if peak > 1:
        for segment in segments:
            np.clip(segment / peak if peak > 2 else segment, -1, 1, out=segment)
