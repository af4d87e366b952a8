"""The result of diarization: the turns of each voice, as times, as an RTTM file and as a sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ivec.diarization.frames import FRAMES_PER_SECOND
from ivec.diarization.profiles import Profile, pooled

LONGEST_PAUSE_FRAMES = 70
PADDING_FRAMES = 5
NO_PAUSE_FRAMES = 3
OVERLAP_FRAMES = 25
"""Where the voice changes without a pause, the two nearly always overlap. Both are marked this far to each side."""


@dataclass(frozen=True)
class Diarization:
    """Who speaks when in one recording. Voices are numbered from 0, in order of first appearance.

    Attributes
    ----------
    spans : ndarray of shape (turns, 2)
        The start and stop of each turn in seconds, ordered by start. Turns of different voices may overlap.
    voices : ndarray of shape (turns,)
        The voice of each turn.
    profiles : tuple of Profile
        What each voice sounds like. The participant's is among them, so they do not belong in a shared model.
    channels : tuple of int
        The channel of each voice, counted from 0. It is empty unless the channels told the voices apart.
    separation : float or None
        The d′ between the two voices that are most alike, where they were told apart by their sound.
    confidence : float
        The share of the speech whose voice is clear, from 0 to 1. It is not calibrated.
    is_doubtful : bool
        Two voices are given that may well be one person's. They count as two only if one is a known interviewer's.
    """

    spans: np.ndarray
    voices: np.ndarray
    profiles: tuple[Profile, ...]
    channels: tuple[int, ...] = ()
    separation: float | None = None
    confidence: float = 1.0
    is_doubtful: bool = False

    @property
    def num_voices(self) -> int:
        """The number of voices, which is 0 if no speech was found."""
        return len(self.profiles)

    @property
    def seconds(self) -> np.ndarray:
        """The length of each voice's turns together."""
        return np.bincount(self.voices, self.spans[:, 1] - self.spans[:, 0], self.num_voices)

    @property
    def turns(self) -> list[tuple[float, float, int]]:
        """The start, stop and voice of each turn."""
        return [(*span, voice) for span, voice in zip(self.spans.tolist(), self.voices.tolist(), strict=True)]

    def as_one_voice(self) -> Diarization:
        if self.num_voices <= 1:
            return self
        frames = np.rint(self.spans * FRAMES_PER_SECOND).astype(np.int64)
        joined = _joined([(start, stop, 0) for start, stop in frames.tolist()])
        spans = np.array([turn[:2] for turn in joined]) / FRAMES_PER_SECOND
        return Diarization(spans, np.zeros(len(spans), np.int64), (pooled(self.profiles),))

    def numbered_by_appearance(self) -> Diarization:
        """Order the turns by their starts and the voices by their first turns. A voice without a turn is dropped."""
        by_start = np.argsort(self.spans[:, 0], kind="stable")
        order = list(dict.fromkeys(self.voices[by_start].tolist()))
        return replace(
            self,
            spans=self.spans[by_start],
            voices=np.array([order.index(voice) for voice in self.voices[by_start]], np.int64),
            profiles=tuple(self.profiles[voice] for voice in order),
            channels=tuple(self.channels[voice] for voice in order) if self.channels else (),
        )


def turns_of_blocks(
    starts: np.ndarray, stops: np.ndarray, voices: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Join one channel's blocks into turns, and return their spans in seconds and their voices.

    `starts`, `stops` and the recording's `length` are in frames.
    """
    turns = np.array(_joined(list(zip(starts.tolist(), stops.tolist(), voices.tolist(), strict=True))), np.int64)
    turns = turns.reshape(-1, 3)
    lengths, pauses = turns[:, 1] - turns[:, 0], turns[1:, 0] - turns[:-1, 1]
    # Half of the shorter turn is the limit, so that no voice overlaps itself.
    overlaps = np.minimum(OVERLAP_FRAMES, np.minimum(lengths[1:], lengths[:-1]) // 2)
    margins = np.where(pauses <= NO_PAUSE_FRAMES, overlaps, np.minimum(PADDING_FRAMES, pauses // 2))
    turns[:, 0] -= np.append(PADDING_FRAMES, margins)
    turns[:, 1] += np.append(margins, PADDING_FRAMES)
    return np.clip(turns[:, :2], 0, length) / FRAMES_PER_SECOND, turns[:, 2]


def _joined(stretches: Sequence[tuple[int, int, int]]) -> list[list[int]]:
    turns: list[list[int]] = []
    for start, stop, voice in stretches:
        if turns and turns[-1][2] == voice and start - turns[-1][1] <= LONGEST_PAUSE_FRAMES:
            turns[-1][1] = max(turns[-1][1], stop)
        else:
            turns.append([start, stop, voice])
    return turns


def rttm_text(recording_name: str, diarization: Diarization, names: Sequence[str]) -> str:
    """Return the turns in NIST's RTTM format, which counts channels from 1 and allows no space in a name."""
    recording = re.sub(r"\s+", "_", recording_name)
    channels = [channel + 1 for channel in diarization.channels] or [1] * diarization.num_voices
    return "".join(
        f"SPEAKER {recording} {channels[voice]} {start:.3f} {stop - start:.3f} <NA> <NA> {names[voice]} <NA> <NA>\n"
        for start, stop, voice in diarization.turns
    )


def describe_voices(diarization: Diarization, names: Sequence[str]) -> str:
    """Say in a sentence how long each voice speaks, and where its longest turn can be heard."""
    clauses = []
    for voice, name in enumerate(names):
        spans = diarization.spans[diarization.voices == voice]
        start, stop = spans[np.argmax(spans[:, 1] - spans[:, 0])]
        channel = f" on channel {diarization.channels[voice]}" if diarization.channels else ""
        clauses.append(
            f"{name} speaks for {diarization.seconds[voice]:.0f} s{channel}, "
            f"for example from {_clock(start)} to {_clock(np.ceil(stop))}"
        )
    return f"{'; '.join(clauses) or 'No speech was found'}."


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
