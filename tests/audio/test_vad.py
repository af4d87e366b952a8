import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.audio import vad


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 25), min_size=1, max_size=8), st.integers(4, 15))
def test_exactly_the_long_runs_of_zeros_are_cut(lengths, shortest):
    digits = "".join(str(index % 2) * length for index, length in enumerate(lengths))
    kept = np.zeros(len(digits), bool)
    for start, stop in vad.sounding_spans(np.array(list(digits), np.float32), shortest):
        kept[start:stop] = True
    marked = re.sub(f"0{{{shortest},}}", lambda run: "x" * len(run[0]), digits)
    assert kept.tolist() == [mark != "x" for mark in marked]


def test_short_pauses_stay_in_and_clicks_stay_out():
    power = np.zeros(600)
    power[5:100] = power[120:200] = power[300:303] = power[500:] = 1
    assert vad.speech_spans(power, 0.5, max_pause=0.3, padding=0.1) == [(0, 210), (490, 600)]


def test_a_little_speech_is_found_in_hours_of_background():
    power = np.random.default_rng(0).uniform(1e-6, 2e-6, 360_000)
    power[1000:1500] = 1e-3
    assert np.count_nonzero(power > vad.speech_threshold(power, 0.3)) == 500
