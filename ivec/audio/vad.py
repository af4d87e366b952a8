"""Detects voice activity from the waveform's energy, and finds runs of digital silence."""

import numpy as np

BLOCK_SECONDS = 0.01
DYNAMIC_RANGE_DB = 45
"""What lies further than this below the loud speech is never speech, however quiet the background."""

_SMOOTHING = np.full(3, 1 / 3, np.float32)
_SHORTEST_BLOCKS = 6  # A lone click lasts three blocks once it is smoothed.


def block_size(rate: int) -> int:
    """Return the number of samples in a block, the detector's unit of time."""
    return round(rate * BLOCK_SECONDS)


def block_power(samples: np.ndarray, block: int) -> np.ndarray:
    """Return the variance of each whole block of samples."""
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    sums = blocks @ np.ones(block, np.float32)
    return np.maximum(np.vecdot(blocks, blocks) - sums * sums / block, 0) / block


def frame_power(samples: np.ndarray, block: int) -> np.ndarray:
    """Return the power of three blocks, about Kaldi's frame, around each block, or zero if that block is constant."""
    power = block_power(samples, block)
    if len(power) < len(_SMOOTHING):
        return power
    return np.convolve(power, _SMOOTHING, "same") * (power > 0)


def background_and_peak(power: np.ndarray) -> tuple[float, float]:
    """Return the power of the background and of loud speech. Digital silence counts as neither."""
    ranked = np.sort(power[power > 0])
    if not len(ranked):
        return 0.0, 0.0
    # A fixed count of loud blocks still finds the speech in hours of background.
    loud_blocks = min(len(ranked) // 50, 300)
    return float(ranked[len(ranked) // 10]), float(ranked[-1 - loud_blocks])


def speech_threshold(power: np.ndarray, share: float) -> float:
    """Return the power that lies `share` of the way, in decibels, from the background to loud speech.

    Kaldi's threshold is partly absolute, so that it moves with the recording's gain. This one does not.
    """
    background, peak = background_and_peak(power)
    return float(max(background ** (1 - share) * peak**share, peak * 10 ** (-DYNAMIC_RANGE_DB / 10)))


def run_bounds(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the stops of the runs of True."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and stop of each run of True."""
    starts, stops = run_bounds(mask)
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


def speech_spans(power: np.ndarray, threshold: float, *, max_pause: float, padding: float) -> list[tuple[int, int]]:
    """Return the start and stop, in blocks, of each stretch of speech.

    Parameters
    ----------
    power
        The power of each block, from `frame_power`.
    threshold
        The power above which a block is speech.
    max_pause
        Pauses of up to this many seconds stay inside a stretch.
    padding
        This many seconds are added before and after each stretch.
    """
    margin = round(padding / BLOCK_SECONDS)
    bridged = max(round(max_pause / BLOCK_SECONDS), 2 * margin)
    spans: list[list[int]] = []
    for start, stop in runs(power > threshold):
        if spans and start - spans[-1][1] <= bridged:
            spans[-1][1] = stop
        else:
            spans.append([start, stop])
    return [
        (max(start - margin, 0), min(stop + margin, len(power)))
        for start, stop in spans
        if stop - start >= _SHORTEST_BLOCKS
    ]


def sounding_spans(samples: np.ndarray, shortest_silence: int) -> list[tuple[int, int]]:
    """Return the start and stop of what lies between runs of at least `shortest_silence` exact zeros."""
    block = shortest_silence // 2  # Such a run covers a whole block, so only silent blocks need a closer look.
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    silent = blocks[:, 0] == 0
    if np.count_nonzero(silent):
        silent[silent] = ~blocks[silent].any(axis=1)
    if not np.count_nonzero(silent):
        return [(0, len(samples))]
    spans, sound_start = [], 0
    for first, last in runs(silent):
        start, stop = first * block, last * block
        start -= _leading_zeros(samples[max(start - block, 0) : start][::-1])
        stop += _leading_zeros(samples[stop : stop + block])
        if stop - start >= shortest_silence:
            spans.append((sound_start, start))
            sound_start = stop
    spans.append((sound_start, len(samples)))
    return [(start, stop) for start, stop in spans if stop > start]


def _leading_zeros(samples: np.ndarray) -> int:
    sounding = samples.nonzero()[0]
    return int(sounding[0]) if len(sounding) else len(samples)
