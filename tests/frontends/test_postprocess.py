import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from ivec.corpus.speech import Speech
from ivec.frontends.base import SessionReader
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.postprocess import join_with_deltas, subtract_sliding_mean
from ivec.frontends.settings import FrontendSettings
from ivec.systems.splices import Splicer

QUICK = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def sound(length, seed=0):
    noise = lfilter([1], [1, -1.3, 0.8], np.random.default_rng(seed).normal(0, 0.02, length))
    return (noise * np.abs(np.sin(np.arange(length) / 900)) + 0.05).astype(np.float32)


@QUICK
@given(st.lists(st.integers(0, 14), min_size=1, max_size=4))
def test_deltas_follow_kaldis_formula_within_each_segment(lengths):
    segments = [np.random.default_rng(length).normal(size=(length, 3)) for length in lengths]
    slope = np.arange(-2, 3) / 10

    def filtered(segment, row, taps):
        return taps @ segment[np.clip(row + np.arange(len(taps)) - len(taps) // 2, 0, len(segment) - 1)]

    filters = np.ones(1), slope, np.convolve(slope, slope)
    expected = [
        np.concatenate([filtered(segment, row, taps) for taps in filters])
        for segment in segments
        for row in range(len(segment))
    ]
    np.testing.assert_allclose(join_with_deltas(segments, 2), np.reshape(expected, (-1, 9)), atol=1e-5)


@QUICK
@given(st.integers(1, 60), st.integers(1, 70))
def test_the_sliding_window_slides_inward_at_the_edges(count, window):
    frames = np.random.default_rng(count).normal(50, 1, (count, 2)).astype(np.float32)
    starts = np.clip(np.arange(count) - window // 2, 0, max(count - window, 0))
    expected = frames - [frames[start : start + window].mean(axis=0) for start in starts]
    np.testing.assert_allclose(subtract_sliding_mean(frames, window), expected, atol=1e-4)


def test_normalisation_removes_the_gain_and_times_follow_the_recording():
    def stream(cmn, gain):
        speech = Speech([gain * sound(40000), gain * sound(560, 1), gain * sound(30000, 2)], [1, 10, 20], 4.4, 0)
        return FeaturePipeline(FrontendSettings(cmn=cmn), 16000).stream(SessionReader(None, None, lambda: speech))

    for cmn in ("sliding", "session"):
        np.testing.assert_allclose(stream(cmn, 1).frames, stream(cmn, 4).frames, atol=1e-3)
    np.testing.assert_allclose(stream("session", 1).frames.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose((stream("none", 4).frames - stream("none", 1).frames)[:, 0], np.log(16), atol=1e-3)
    np.testing.assert_allclose(stream("none", 1).times[[0, 247, 248, 249, 250]], [1, 3.47, 10, 10.01, 20])


@QUICK
@given(st.integers(1, 5000), st.integers(1, 1200), st.integers(1, 1200))
def test_splices_cover_the_speech_and_stay_within_it(frames, length, shift):
    shift = min(shift, length)
    spans = Splicer(length, shift).spans(frames)
    assert (spans[0, 0], spans[-1, 1]) == (0, frames)
    assert (np.diff(spans[:, 0]) == shift).all()
    assert (np.diff(spans[:-1]) == length).all()
    assert min(frames, length) <= spans[-1, 1] - spans[-1, 0] < length + shift
