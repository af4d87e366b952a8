"""Checks whether a transcript is in step with its audio.

At the right lag the participant's turns are loud and the gaps between all turns are quiet. The contrast between
the two is measured at every lag. Other speakers' turns count as neither, so their level does not matter.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ivec.audio import vad
from ivec.audio.reading import Recording
from ivec.corpus.transcripts.turns import Span

MAX_SHIFT_SECONDS = 120
TOLERANCE_SECONDS = 1.0
"""Transcribers are this loose, so no smaller shift is made."""

_FIRST_LOOK_SECONDS = 100
_MIN_GAPS = 4
_MIN_GAPS_ALONE = 16  # More gaps are needed if the transcript has only the participant.
_COLLAR_SECONDS = 0.25
_CLEAR_CONTRAST = 0.6  # This is in standard deviations of the log power.
_RIVAL_SHARE = 0.7  # A shift is unique if no other peak reaches this share of its contrast.
_IN_PLACE_SHARE = 0.6  # The written times stand if they reach this share of the best contrast.
_UNRELATED_CONTRAST, _DRIFTED_SHARE = 0.5, 0.4
_BLOCK_SECONDS = 0.02
_CHUNK_BLOCKS = 1000


class TranscriptSync(NamedTuple):
    """Says whether a transcript fits its audio, and at what shift."""

    verdict: Literal["fits", "too few turns", "doubtful", "misfit", "unrelated", "drifts"]
    """It is doubtful if the audio confirms no times, and a misfit if they are wrong but several shifts fit.

    It is unrelated if the audio has clear pauses and they are not the transcript's. It drifts if it fits at first, and
    no longer at its end.
    """
    shift: float = 0
    """The transcript fits once this many seconds are added to its times."""


class _Envelope:
    """Holds a recording's power per block, and reads only as far as it is asked to."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._block = recording, round(_BLOCK_SECONDS * recording.info.rate)
        self._chunks: list[np.ndarray] = []
        self.step = self._block / recording.info.rate

    def until(self, seconds: float) -> np.ndarray:
        size = _CHUNK_BLOCKS * self._block
        end = min(round(seconds * self._recording.info.rate), self._recording.info.length)
        for start in range(len(self._chunks) * size, max(end, 1), size):
            self._chunks.append(vad.block_power(self._recording.read(start, start + size), self._block))
        return np.concatenate(self._chunks)


def check_sync(
    recording: Recording,
    participant: Sequence[Span],
    others: Sequence[Span],
    suspected: float = 0,
    *,
    thorough: bool = False,
) -> TranscriptSync:
    """Compare the turns with the recording's level, first over its opening and then, if need be, over all of it.

    Parameters
    ----------
    recording
        The audio that the transcript describes.
    participant, others
        The starts and stops, in seconds, of the participant's turns and of everybody else's.
    suspected
        A shift that some copies of this transcript are known to need.
    thorough
        Also tell whether the transcript drifts or is unrelated, for which all of the recording is read.
    """
    envelope = _Envelope(recording)
    first = max(min(start for start, _ in participant), 0)
    for seconds in (first + _FIRST_LOOK_SECONDS, recording.info.duration):
        curve = _contrast(envelope.until(seconds), envelope.step, participant, others)
        if curve is None:
            continue
        lags, contrast = curve
        in_place = contrast[np.abs(lags) <= TOLERANCE_SECONDS / 2]
        if in_place.max() >= max(contrast.max(), _CLEAR_CONTRAST):
            return TranscriptSync("drifts" if thorough and _drifts(envelope, participant, others) else "fits")
    if curve is None:
        return TranscriptSync("too few turns")
    found = _best_shift(lags, contrast, suspected, has_others=bool(others))
    if thorough and found.verdict != "misfit" and not found.shift:
        if _drifts(envelope, participant, others):
            return TranscriptSync("drifts")
        if others and abs(in_place).max() < _UNRELATED_CONTRAST and _has_pauses(envelope, participant, others):
            return TranscriptSync("unrelated")
    return found


def _has_pauses(envelope: _Envelope, participant: Sequence[Span], others: Sequence[Span]) -> bool:
    """Tell whether enough lies between the turns, and the audio is often quiet enough, for a fit to have shown."""
    power = envelope.until(max(stop for _, stop in participant))
    pauses = [stop - start for start, stop in vad.runs(~_mask([*participant, *others], envelope.step, len(power)))]
    background, peak = vad.background_and_peak(power)
    return (
        sum(pause * envelope.step >= _COLLAR_SECONDS for pause in pauses[1:]) >= 2 * _MIN_GAPS
        and peak > 30 * background
    )


def _drifts(envelope: _Envelope, participant: Sequence[Span], others: Sequence[Span]) -> bool:
    """Tell whether the first of the turns fit where they are, and the last clearly fit better elsewhere."""
    first, last = min(start for start, _ in participant), max(stop for _, stop in participant)
    power, length = envelope.until(last + MAX_SHIFT_SECONDS), min((last - first) / 3, _FIRST_LOOK_SECONDS)
    fits = []
    for start in (first, last - length):
        own, other = ([span for span in spans if start <= span[0] <= start + length] for spans in (participant, others))
        if not own or (curve := _contrast(power, envelope.step, own, other)) is None:
            return False
        lags, contrast = curve
        fits.append((contrast[np.abs(lags) <= _COLLAR_SECONDS].max(), contrast[np.abs(lags) <= 0.1 * last].max()))
    (opening, _), (ending, ending_moved) = fits
    return bool(min(opening, ending_moved) >= _CLEAR_CONTRAST and ending < _DRIFTED_SHARE * min(opening, ending_moved))


def _best_shift(lags: np.ndarray, contrast: np.ndarray, suspected: float, *, has_others: bool) -> TranscriptSync:
    peak, in_place = contrast.max(), contrast[np.abs(lags) <= TOLERANCE_SECONDS / 2]
    # The peak may be flat, so the best lag is the middle of its top.
    top = np.flatnonzero((contrast >= 0.98 * peak) & (np.abs(lags - lags[contrast.argmax()]) < TOLERANCE_SECONDS))
    best = float(lags[top].mean()) if len(top) else 0.0
    # Loud gaps mark the turns as surely as quiet ones: a voice that the transcript leaves out may fill them.
    as_written = max(in_place.max(), -in_place[len(in_place) // 2])
    if abs(best) < TOLERANCE_SECONDS or as_written >= _IN_PLACE_SHARE * peak:
        confirmed = peak >= _CLEAR_CONTRAST / 2 and (abs(best) < TOLERANCE_SECONDS or in_place.max() > 0)
        return TranscriptSync("fits" if confirmed else "doubtful")
    if peak >= _CLEAR_CONTRAST:
        if suspected and abs(best - suspected) < TOLERANCE_SECONDS:
            return TranscriptSync("fits", suspected)
        rivals = contrast[~_main_peak(contrast, 0.5 * peak)]
        if rivals.max(initial=0) < _RIVAL_SHARE * peak:
            return TranscriptSync("fits", round(best, 2))
        if has_others and in_place.max() < _CLEAR_CONTRAST / 2:
            return TranscriptSync("misfit")
    return TranscriptSync("doubtful")


def _main_peak(contrast: np.ndarray, height: float) -> np.ndarray:
    """Mark the lags around the best one at which the contrast stays above `height`."""
    valleys = np.cumsum(contrast < height)
    return valleys == valleys[contrast.argmax()]


def _mask(spans: Sequence[Span], step: float, length: int) -> np.ndarray:
    mask = np.zeros(length, bool)
    for start, stop in spans:
        mask[max(round(start / step), 0) : max(round(stop / step), 0)] = True
    return mask


def _contrast(
    power: np.ndarray, step: float, participant: Sequence[Span], others: Sequence[Span]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return lags in seconds, and at each lag the level of the turns less that of the gaps, in standard deviations.

    The result is None if there are too few turns to tell.
    """
    background, peak = vad.background_and_peak(power)
    reach = round(MAX_SHIFT_SECONDS / step)
    length = len(power) + reach
    other_turns = _mask(others, step, length)
    turns = _mask(participant, step, length)
    gaps = ~(turns | other_turns)
    if not others:  # A speaker whom the transcript leaves out may fill a gap, but hardly its very edges.
        gaps &= _mask([(start - _COLLAR_SECONDS, stop + _COLLAR_SECONDS) for start, stop in participant], step, length)
    turns &= ~other_turns
    spoken = np.flatnonzero(turns | other_turns)
    if not len(spoken) or not turns.any() or peak <= background:
        return None
    gaps[: spoken[0]] = gaps[spoken[-1] :] = False  # People talk before and after the interview.
    if len(vad.runs(gaps)) < (_MIN_GAPS if others else _MIN_GAPS_ALONE):
        return None
    levels = np.log(np.clip(power, background / 4, peak), dtype=np.float64)
    levels = (levels - levels.mean()) / levels.std()
    # The FFT cross-correlates the levels with each mask, at a power of two that is too long to wrap round.
    size = 2 ** (length + reach).bit_length()
    spectrum = np.fft.rfft(levels, size)
    lags = np.arange(-reach, reach + 1)
    means = []
    for mask in (turns, gaps):
        sums = np.fft.irfft(spectrum * np.fft.rfft(mask, size).conj(), size)[lags]
        covered = np.concatenate([[0], np.cumsum(mask)])
        counts = covered[np.maximum(len(power) - lags, 0)] - covered[np.maximum(-lags, 0)]
        # A lag at which little of the transcript meets the audio earns less, since a few turns fit anywhere.
        means.append(sums / np.maximum(counts, max(counts.max() * 0.8, 1)))
    return lags * step, means[0] - means[1]
