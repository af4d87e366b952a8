"""Tells speech from other sound.

Knocks, breath and rustling can be as loud as speech, but they have no pitch. Music has pitch, but holds it steady, and
its level hardly dips. So speech is found from its vowels, which are voiced, glide in pitch and stand out from the
background, and it extends over the loud frames around them.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from ivec.audio.vad import run_bounds
from ivec.diarization.frames import Frames

DB_PER_NAT = 10 / np.log(10)
SPEECH_BANDS = slice(2, 30)
BACKGROUND_FRAMES = 3000
VOWEL_FRAMES = 5
VOWEL_SNR_DB = 6.0
SOUND_SNR_DB = 5.0
VOWEL_RANGE_DB = 25.0
SOUND_RANGE_DB = 35.0
CONSONANT_FRAMES = 25
MUSIC_FRAMES, SYLLABLE_FRAMES = 301, 50
STEADY_FRAMES, STEADY_OCTAVES = 4, 0.008
STEADY_SHARES = {5: 0.1, 10: 0.3, 15: 0.4, 20: 0.55, 28: 0.9}
"""The deeper the dips between syllables, in decibels, the more of a speaker's pitch may be steady."""


def covered(starts: np.ndarray, stops: np.ndarray, length: int) -> np.ndarray:
    """Return a mask that is True from each start up to its stop."""
    starts, stops = np.clip(starts, 0, length), np.clip(stops, 0, length)
    return np.cumsum(np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1))[:length] > 0


def long_runs(mask: np.ndarray, shortest: int) -> np.ndarray:
    """Return the mask without its runs of fewer than `shortest` frames."""
    starts, stops = run_bounds(mask)
    kept = stops - starts >= shortest
    return covered(starts[kept], stops[kept], len(mask))


def signal_to_background(log_mel: np.ndarray) -> np.ndarray:
    """Return how many decibels each frame lies above the spectrum of the quietest frames around it."""
    ratios = []
    for part in np.array_split(log_mel, max(1, round(len(log_mel) / BACKGROUND_FRAMES))):
        level = uniform_filter1d(part.mean(axis=1), 5)
        background = part[level <= np.percentile(level, 5)].mean(axis=0)
        ratios.append(np.exp(part - background).mean(axis=1))
    return DB_PER_NAT * np.log(np.concatenate(ratios))


def sounds_like_music(pitch: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return a mask of the frames around which the pitch is steady or the level is even. A sustained vowel is such."""
    steps = np.abs(np.append(pitch[STEADY_FRAMES:] - pitch[:-STEADY_FRAMES], np.full(STEADY_FRAMES, np.nan)))
    # Loud frames count most, so that soft music behind a speaker does not hide the speech.
    loudness = 10 ** (level.astype(np.float64) / 20) * np.isfinite(steps)
    steady = uniform_filter1d(loudness * (steps < STEADY_OCTAVES), MUSIC_FRAMES)
    steady_share = steady / (uniform_filter1d(loudness, MUSIC_FRAMES) + 1e-6)
    smooth = uniform_filter1d(level, 5)
    dips = maximum_filter1d(smooth, SYLLABLE_FRAMES) - minimum_filter1d(smooth, SYLLABLE_FRAMES)
    limit = np.interp(uniform_filter1d(dips, MUSIC_FRAMES), list(STEADY_SHARES), list(STEADY_SHARES.values()))
    return steady_share > limit


def frame_levels(frames: Frames) -> np.ndarray:
    """Return each frame's level in the band of speech, in decibels."""
    return DB_PER_NAT * np.log(np.exp(frames.log_mel[:, SPEECH_BANDS]).mean(axis=1))


def find_speech(frames: Frames) -> np.ndarray:
    """Return a mask of the frames that hold speech."""
    if len(frames.pitch) <= STEADY_FRAMES:
        return np.zeros(len(frames.pitch), bool)
    level, snr = frame_levels(frames), signal_to_background(frames.log_mel[:, SPEECH_BANDS])
    is_voiced = np.isfinite(frames.pitch) & ~sounds_like_music(frames.pitch, level)
    vowels = long_runs(is_voiced & (snr > VOWEL_SNR_DB), VOWEL_FRAMES)
    if not vowels.any():
        return vowels
    loud = np.percentile(level[vowels], 75)
    vowels = long_runs(vowels & (level > loud - VOWEL_RANGE_DB), VOWEL_FRAMES)
    near_vowel = maximum_filter1d(vowels, 2 * CONSONANT_FRAMES + 1)
    return long_runs(near_vowel & (snr > SOUND_SNR_DB) & (level > loud - SOUND_RANGE_DB), 4)
