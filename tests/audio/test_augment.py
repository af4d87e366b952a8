import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from ivec import parallel
from ivec.audio import augment
from ivec.errors import IvecError
from ivec.frontends.copies import plan_copies
from ivec.frontends.settings import AugmentSettings

RATE = 16000
TONE = (0.1 * np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE)).astype(np.float32)


def test_warping_moves_each_segments_frequencies_by_its_own_factor():
    warped = augment.warp([TONE] * 20, RATE, 0.1, seed=1)
    factors = np.array([len(one) / RATE for one in warped])
    peaks = [np.abs(np.fft.rfft(one)).argmax() * RATE / len(one) for one in warped]
    np.testing.assert_allclose(peaks, 1000 / factors, rtol=2e-3)
    assert 0.9 <= factors.min() < 0.95 < 1.05 < factors.max() <= 1.1


@pytest.mark.parametrize("snr", [10, 30])
def test_noise_has_one_level_measured_against_all_of_the_speech(snr):
    segments = [TONE, TONE / 100]
    noises = [noisy - clean for noisy, clean in zip(augment.add_noise(segments, RATE, snr, 0), segments, strict=True)]
    for noise in noises:
        assert 10 * np.log10(np.mean(np.square(segments)) / noise.var()) == pytest.approx(snr, abs=0.2)
    assert segments[0].max() == pytest.approx(0.1)


def test_threads_do_not_race_and_the_callers_generators_are_left_alone():
    def copies(seed):
        described = augment.transform([TONE], RATE, {"name": "AddGaussianNoise"}, seed)
        return np.concatenate(
            [*augment.warp([TONE], RATE, 0.1, seed), *augment.add_noise([TONE], RATE, 20, seed), *described]
        )

    state, numpy_state = random.getstate(), np.random.get_state()[1].copy()
    with parallel.using(4):
        for seed, threaded in enumerate(parallel.thread_map(copies, range(16))):
            np.testing.assert_array_equal(threaded, copies(seed))
    assert random.getstate() == state
    np.testing.assert_array_equal(np.random.get_state()[1], numpy_state)


def test_a_named_transform_always_fires():
    gain = {"name": "Gain", "min_gain_db": 20, "max_gain_db": 20}
    np.testing.assert_allclose(augment.transform([TONE] * 10, RATE, gain, 0), [10 * TONE] * 10, rtol=1e-5)


@pytest.mark.parametrize(
    ("description", "message"), [({"name": "PitchShfit"}, "PitchShift"), ({"name": "Gain", "loud": 1}, "loud")]
)
def test_a_wrong_transform_is_refused(description, message):
    with pytest.raises(IvecError, match=message):
        augment.build_transform(description)


def test_oversampling_keeps_each_classs_shares_of_clean_warped_and_noisy_speech():
    sessions = [SimpleNamespace(name="a", label=0, seconds=60), SimpleNamespace(name="b", label=1, seconds=60)]
    plan = plan_copies(sessions, AugmentSettings(oversample=3), seed=0)
    negative, positive = (Counter((copy.kind, copy.argument) for copy in plan[name]) for name in "ab")
    assert {kind for kind, _ in negative} == {"clean", "warp", "noise", "reverb", "mp3"}
    assert positive == {kind: 3 * count for kind, count in negative.items()}
    assert len({copy.seed for copy in plan["b"]}) == len(plan["b"])
    assert plan == plan_copies(sessions[::-1], AugmentSettings(oversample=3), seed=0)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_a_compressed_copy_stays_in_step_with_its_original(rate):
    time = np.arange(rate) / rate
    segments = np.array_split((0.3 * np.sin(2 * np.pi * (200 + 600 * time) * time)).astype(np.float32), 3)
    for original, copy in zip(segments, augment.compress(segments, rate, 24, 0), strict=True):
        assert 0.95 < np.corrcoef(original, copy)[0, 1] < 1


@pytest.mark.parametrize("seed", range(5))
def test_a_room_keeps_the_energy_and_decays_within_its_limit(seed):
    (response,) = augment.reverberate([np.eye(1, 16000, dtype=np.float32)[0]], 16000, 0.6, seed)
    assert (response**2).sum() == pytest.approx(1, rel=1e-3)
    assert (response[800:] ** 2).sum() > 1e-3 > 1e-8 > (response[9600:] ** 2).sum()


def test_copies_hold_other_stretches_of_a_long_session_and_a_short_clip_gets_one():
    sessions = [SimpleNamespace(name=f"s{seconds}", label=0, seconds=seconds) for seconds in (3, 60, 600)]
    plan = plan_copies(sessions, AugmentSettings(), seed=0)
    assert [len(copies) for copies in plan.values()] == [2, 8, 8]
    assert [round(plan[session.name][1].seconds_of(session)) for session in sessions] == [3, 20, 60]
    assert sorted(copy.position for copy in plan["s600"][1:]) == pytest.approx(np.linspace(0, 1, 7))
