"""Reads the samples of the participant's speech from a session's recording."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
import soxr

from ivec.audio import vad
from ivec.audio.reading import Recording, open_recording
from ivec.audio.source import AudioInfo
from ivec.corpus.embeddings import embedding_hash
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError, NotSpeechError

FRAME_SECONDS = 0.025
MAX_OVERSHOOT_SECONDS = 0.5
"""A segment may run this far past the end of its recording, as in Kaldi."""
LONGEST_SEGMENT_SECONDS = 120
"""Longer segments are split, so that memory never holds much of a recording at its own rate."""

_LONGEST_BREATH_SECONDS, _SAMPLED_SESSIONS = 40, 16
_KEPT_SAMPLES = 2**23
_HASHED_SECONDS = 120  # An archive must be unpacked up to the last sample that is read.
_HASHED_WINDOWS = 5
_HASHED_WINDOW_SAMPLES = 512


@dataclass(frozen=True)
class Speech:
    """The participant's speech in one session.

    Attributes
    ----------
    segments
        The samples of each segment, as mono float32 in [-1, 1].
    starts
        The time in seconds at which each segment begins in the recording.
    seconds
        The length of all segments together.
    left_out
        The number of segments that were too short for one frame.
    """

    segments: list[np.ndarray]
    starts: list[float]
    seconds: float
    left_out: int

    def stretch(self, after: float, seconds: float, rate: int) -> Speech:
        """Return so many `seconds` of the speech, which begin `after` so many seconds of it."""
        segments, starts, first, last = [], [], round(after * rate), round((after + seconds) * rate)
        for samples, start in zip(self.segments, self.starts, strict=True):
            if len(kept := samples[max(first, 0) : max(last, 0)]) >= FRAME_SECONDS * rate:
                segments.append(kept)
                starts.append(start + max(first, 0) / rate)
            first, last = first - len(samples), last - len(samples)
        return Speech(segments, starts, sum(map(len, segments)) / rate, 0)


def read_speech(session: Session, audio: AudioSettings) -> Speech:
    """Read the participant's speech. It is cut out before it is resampled, so no other voice reaches a sample of it.

    Parameters
    ----------
    session
        Its segments are read. If it needs a VAD, the speech is detected within them.
    audio
        The rate to resample to, the channel, and the settings of the VAD.
    """
    segments, starts, left_out = [], [], 0
    with open_recording(session.audio, audio.channel) as recording:
        info = recording.info
        spans = _sample_spans(session, info)
        if session.needs_vad:
            stretches = _detect_speech(recording, spans, audio)
        else:
            stretches = _without_zeros(_read(recording, spans), info)
        for start, samples in stretches:
            if info.rate != audio.rate:
                samples = soxr.resample(samples, info.rate, audio.rate)
            if len(samples) < FRAME_SECONDS * audio.rate:
                left_out += 1
            else:
                segments.append(samples)
                starts.append(start / info.rate)
    if not segments:
        raise NotSpeechError(
            f"{session.audio} has no speech for session {session.name}: it is silent or too short. "
            "Check the recording, its channel and its transcript."
        )
    if not info.plain or info.rate != audio.rate:
        _fit_full_scale(segments)
    return Speech(segments, starts, sum(map(len, segments)) / audio.rate, left_out)


def read_whole(session: Session, audio: AudioSettings) -> Speech:
    """Read all of a recording as one segment, with its pauses."""
    with open_recording(session.audio, audio.channel) as recording:
        info = recording.info
        samples = recording.read(0, info.length)
    if info.rate != audio.rate:
        samples = soxr.resample(samples, info.rate, audio.rate)
    if len(samples) < FRAME_SECONDS * audio.rate:
        raise IvecError(f"{session.audio} is shorter than one frame. Give {FRAME_SECONDS} s or more.")
    _fit_full_scale([samples])
    return Speech([samples], [0.0], len(samples) / audio.rate, 0)


def read_opening(session: Session, audio: AudioSettings, seconds: float) -> Speech:
    """Read about so many seconds from the start of the speech, which an archive gives without being unpacked whole."""
    remaining = 4 * seconds if session.needs_vad else seconds
    segments = []
    for segment in session.segments:
        if remaining <= 0:
            break
        segments.append(Segment(segment.start, min(segment.stop, segment.start + remaining)))
        remaining -= segment.stop - segment.start
    try:
        return read_speech(replace(session, segments=tuple(segments)), audio)
    except IvecError:
        return read_speech(session, audio)  # The speech may begin later.


def holds_sustained_sounds(sessions: Sequence[Session], audio: AudioSettings) -> bool:
    """Tell from a sample of the sessions whether they are held vowels, and not running speech."""

    def is_held(session: Session) -> bool:
        try:
            return is_sustained(read_opening(session, audio, 5).segments, audio.rate)
        except IvecError:  # Computing its features will report it.
            return False

    if any(session.speech_source == "embedding" for session in sessions):
        return False
    if not sessions or median(session.seconds for session in sessions) > _LONGEST_BREATH_SECONDS:
        return False
    from ivec.audio.measuring import is_sustained  # numba is slow to import.

    return median(map(is_held, sessions[:: 1 + len(sessions) // _SAMPLED_SESSIONS])) > 0.5


def recording_hash(session: Session) -> str:
    """Return a hash that is the same for the same samples, whatever their file's name, container or transcript.

    It covers the rate, the length and a few short windows. Models store these hashes, so they must not change.
    """
    if session.speech_source == "embedding":
        return embedding_hash(session)
    # A channel that diarization picked must not hide that this is the same recording.
    source = session.audio._replace(channel=None) if session.speech_source == "diarized" else session.audio
    with open_recording(source, channel=None) as recording:
        info = recording.info
        digest = hashlib.sha256(f"{info.rate} {info.length}".encode())
        step = max(min(info.length, _HASHED_SECONDS * info.rate) // _HASHED_WINDOWS, _HASHED_WINDOW_SAMPLES)
        sounding_windows = 0
        for start in range(0, info.length, step):
            window = recording.read(start, start + _HASHED_WINDOW_SAMPLES)
            digest.update((window + np.float32(0)).astype("<f4").tobytes())  # The sum turns -0 into 0.
            if window.any():
                sounding_windows += 1
            if sounding_windows == _HASHED_WINDOWS:
                break
    return digest.hexdigest()[:32]


def check_within(session: Session, duration: float) -> None:
    """Refuse a session whose segments run past the end of a recording of `duration` seconds."""
    end = max(segment.stop for segment in session.segments)
    if end > duration + MAX_OVERSHOOT_SECONDS:
        raise IvecError(
            f"{session.audio} lasts {duration:.1f} s, but the segments of {session.name} run to {end:.1f} s. "
            "Correct the times, or give the whole recording."
        )


def _sample_spans(session: Session, info: AudioInfo) -> list[tuple[int, int]]:
    """Return the start and stop, in samples, of each stretch to read."""
    if session.needs_vad and session.segments == (Segment(0, session.duration),):
        spans = [(0, info.length)]  # This holds even if wav.scp now points to a recording of another length.
    else:
        check_within(session, info.duration)
        spans = [(round(start * info.rate), round(stop * info.rate)) for start, stop, _ in session.segments]
    longest = LONGEST_SEGMENT_SECONDS * info.rate
    short_spans = []
    for start, stop in spans:
        while stop - start > longest:
            short_spans.append((start, start + longest))
            start += longest
        short_spans.append((start, stop))
    return short_spans


def _read(recording: Recording, spans: list[tuple[int, int]]) -> Iterator[tuple[int, np.ndarray]]:
    return ((start, recording.read(start, stop)) for start, stop in spans)


def _without_zeros(stretches: Iterable[tuple[int, np.ndarray]], info: AudioInfo) -> Iterator[tuple[int, np.ndarray]]:
    """Cut out runs of exact zeros, such as scrubbed speech and padding, on which a model would spend a Gaussian."""
    for start, samples in stretches:
        for first, last in vad.sounding_spans(samples, round(FRAME_SECONDS * info.rate)):
            yield start + first, samples[first:last]


def _detect_speech(
    recording: Recording, spans: list[tuple[int, int]], audio: AudioSettings
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the speech within `spans`. The threshold depends on all of them, so a long recording is read twice."""
    block = vad.block_size(recording.info.rate)
    fits_in_memory = sum(stop - start for start, stop in spans) <= _KEPT_SAMPLES
    kept = list(_read(recording, spans)) if fits_in_memory else []
    powers = [vad.frame_power(samples, block) for _, samples in kept or _read(recording, spans)]
    threshold = vad.speech_threshold(np.concatenate(powers), audio.vad_threshold)
    for index, ((span_start, _), power) in enumerate(zip(spans, powers, strict=True)):
        for first, last in vad.speech_spans(power, threshold, max_pause=audio.vad_max_pause, padding=audio.vad_padding):
            start, stop = span_start + first * block, span_start + last * block
            samples = kept[index][1][first * block : last * block] if kept else recording.read(start, stop)
            if power[first:last].all():  # No block is silent, so there are no zeros to cut out.
                yield start, samples
            else:
                yield from _without_zeros([(start, samples)], recording.info)


def _fit_full_scale(segments: list[np.ndarray]) -> None:
    """Clip the small overshoot of resampling and lossy codecs, and scale down floats that have another scale."""
    peak = max(max(segment.max(), -segment.min()) for segment in segments)
    if peak > 1:
        for segment in segments:
            np.clip(segment / peak if peak > 2 else segment, -1, 1, out=segment)
