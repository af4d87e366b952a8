"""Whether a transcript is in step with its audio.

At the right lag the participant's turns are loud and the gaps between all turns are quiet. The contrast between
the two is measured at every lag. Other speakers' turns count as neither, so their level does not matter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ivec.audio import vad
from ivec.audio.reading import Recording

Span = tuple[float, float]

MAX_SHIFT_SECONDS = 120
TOLERANCE_SECONDS = 1.0
"""Transcribers are this loose, so no smaller shift is made."""

_FIRST_LOOK_SECONDS = 100
_MIN_GAPS = 8
_CLEAR_CONTRAST = 0.6
_RIVAL_SHARE = 0.7
_IN_PLACE_SHARE = 0.6
_CHUNK_BLOCKS = 2000


class Alignment(NamedTuple):
    shift: float = 0
    """Seconds to add to the transcript."""
    doubtful: bool = False
    """The audio confirms neither the times as written nor any shift."""


class _Envelope:
    """A recording's power per block, read only as far as it is asked for."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._block = recording, vad.block_size(recording.info.rate)
        self._chunks: list[np.ndarray] = []
        self.step = self._block / recording.info.rate

    def until(self, seconds: float) -> np.ndarray:
        size = _CHUNK_BLOCKS * self._block
        end = min(round(seconds * self._recording.info.rate), self._recording.info.length)
        for start in range(len(self._chunks) * size, max(end, 1), size):
            self._chunks.append(vad.block_power(self._recording.read(start, start + size), self._block))
        return np.concatenate(self._chunks)


def align(recording: Recording, own: Sequence[Span], others: Sequence[Span], suspected: float = 0) -> Alignment:
    """`suspected` is a shift that is known to be needed by some copies of this transcript."""
    envelope = _Envelope(recording)
    first = max(min(start for start, _ in own), 0)
    for seconds in (first + _FIRST_LOOK_SECONDS, recording.info.duration):
        curve = _contrast(envelope.until(seconds), envelope.step, own, others)
        if curve is None:
            continue
        lags, contrast = curve
        in_place = contrast[np.abs(lags) < TOLERANCE_SECONDS]
        if in_place.max() >= max(contrast.max(), _CLEAR_CONTRAST):
            return Alignment()
    if curve is None:
        return Alignment()  # too few turns to tell
    peak = contrast.max()
    top = np.flatnonzero((contrast >= 0.98 * peak) & (np.abs(lags - lags[contrast.argmax()]) < TOLERANCE_SECONDS))
    best = float(lags[top].mean()) if len(top) else 0.0
    # Loud gaps mark the turns as surely as quiet ones: a voice that the transcript leaves out may fill them.
    if max(in_place.max(), -in_place[len(in_place) // 2]) >= _IN_PLACE_SHARE * peak:
        return Alignment(doubtful=bool(np.abs(in_place).max() < _CLEAR_CONTRAST / 2))
    if peak >= _CLEAR_CONTRAST:
        if suspected and abs(best - suspected) < TOLERANCE_SECONDS:
            return Alignment(suspected)
        rivals = contrast[~_hill(contrast, 0.5 * peak)]
        if rivals.max(initial=0) < _RIVAL_SHARE * peak:
            return Alignment(round(best, 2))
    return Alignment(doubtful=True)


def _hill(contrast: np.ndarray, height: float) -> np.ndarray:
    """The lags around the best one at which the contrast stays above `height`."""
    valleys = np.cumsum(contrast < height)
    return valleys == valleys[contrast.argmax()]


def _mask(spans: Sequence[Span], step: float, length: int) -> np.ndarray:
    mask = np.zeros(length, bool)
    for start, stop in spans:
        mask[max(round(start / step), 0) : max(round(stop / step), 0)] = True
    return mask


def _contrast(
    power: np.ndarray, step: float, own: Sequence[Span], others: Sequence[Span]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Lags in seconds, and at each the level of the turns less that of the gaps, in standard deviations."""
    background, peak = vad.background_and_peak(power)
    reach = min(round(MAX_SHIFT_SECONDS / step), len(power) // 2)
    length = len(power) + reach
    theirs = _mask(others, step, length)
    turns = _mask(own, step, length)
    gaps = ~(turns | theirs)
    turns &= ~theirs
    spoken = np.flatnonzero(~gaps)
    if not len(spoken) or not turns.any() or peak <= background:
        return None
    gaps[: spoken[0]] = gaps[spoken[-1] :] = False  # people talk before and after the interview
    if len(vad.runs(gaps[: len(power)])) < _MIN_GAPS:
        return None
    levels = np.log(np.clip(power, background / 4, peak), dtype=np.float64)
    levels = (levels - levels.mean()) / levels.std()
    size = 1 << (length + reach).bit_length()
    spectrum = np.fft.rfft(levels, size)
    lags = np.arange(-reach, reach + 1)
    means = []
    for mask in (turns, gaps):
        sums = np.fft.irfft(spectrum * np.fft.rfft(mask, size).conj(), size)[lags]
        covered = np.concatenate([[0], np.cumsum(mask)])
        counts = covered[np.minimum(len(power) - lags, length)] - covered[np.maximum(-lags, 0)]
        # A lag at which little of the transcript meets the audio earns less, since a few turns fit anywhere.
        means.append(sums / np.maximum(counts, max(counts.max() * 0.8, 1)))
    return lags * step, means[0] - means[1]
