"""Recognises a recording in which each speaker has a channel, and tells from the channels who speaks when."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ivec.audio.reading import open_recording, probe
from ivec.audio.source import AudioSource
from ivec.diarization.frames import Frames
from ivec.diarization.speech import DB_PER_NAT, find_speech, frame_levels, long_runs

MOST_CHANNELS = 8
COMPARED_SECONDS = 30
CROSSTALK_DB = 4.0
"""A channel that is this much below another, each against its own loud speech, only overhears that one."""
LEVEL_FRAMES, ECHO_FRAMES, SHORTEST_FRAMES = 15, 21, 8
FEWEST_FRAMES, LEAST_SHARE = 100, 0.02
LEAST_SHARE_ALONE = 0.8


def distinct_channels(source: AudioSource) -> list[int]:
    """Return the recording's channels, or none if it has one, or two that hold the same sound."""
    info = probe(source)
    if not 1 < info.channels <= MOST_CHANNELS:
        return []
    if info.channels == 2:
        with open_recording(source, 0) as left_side, open_recording(source, 1) as right_side:
            left, right = (side.read(0, COMPARED_SECONDS * info.rate) for side in (left_side, right_side))
        if np.square(left - right).sum() < 0.01 * np.square(left).sum():
            return []
    return list(range(info.channels))


def speech_by_channel(channels: Sequence[Frames]) -> dict[int, np.ndarray]:
    """Return a mask of the speech of each channel's own speaker, or nothing if the speakers share the channels."""
    heard = {channel: find_speech(frames) for channel, frames in enumerate(channels)}
    heard = {channel: speech for channel, speech in heard.items() if speech.sum() >= FEWEST_FRAMES}
    if len(heard) < 2:
        return {}
    levels = {channel: _level_against_loud_speech(channels[channel], speech) for channel, speech in heard.items()}
    # A room keeps sounding in the other microphones for a moment after its speaker has stopped.
    echoes = {
        channel: maximum_filter1d(level, ECHO_FRAMES, origin=ECHO_FRAMES // 3) for channel, level in levels.items()
    }
    own = {}
    for channel, speech in heard.items():
        elsewhere = np.max([echo for other, echo in echoes.items() if other != channel], axis=0)
        own[channel] = long_runs(speech & (levels[channel] > elsewhere - CROSSTALK_DB), SHORTEST_FRAMES)
    speaking = np.sum(list(own.values()), axis=0)
    enough = max(FEWEST_FRAMES, LEAST_SHARE * np.count_nonzero(speaking))
    own = {channel: speech for channel, speech in own.items() if (speech & (speaking == 1)).sum() >= enough}
    speaks_alone = np.count_nonzero(speaking == 1) >= LEAST_SHARE_ALONE * np.count_nonzero(speaking)
    return own if len(own) > 1 and speaks_alone else {}


def _level_against_loud_speech(frames: Frames, speech: np.ndarray) -> np.ndarray:
    power = np.exp(frame_levels(frames).astype(np.float64) / DB_PER_NAT)
    level = DB_PER_NAT * np.log(np.maximum(uniform_filter1d(power, LEVEL_FRAMES), 1e-9))
    return level - np.percentile(level[speech], 95)
