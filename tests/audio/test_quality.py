import numpy as np
import pytest
import soxr
from scipy.signal import resample_poly

from ivec.audio.quality import Quality, SpeechLimits
from ivec.audio.synthesis import RATE, Voice
from ivec.errors import IvecError

RNG = np.random.default_rng(0)
SPEECH = 0.5 * Voice.draw(RNG, female=False).speak(5, RNG)
NOISE = RNG.standard_normal(len(SPEECH))
TIME = np.arange(len(SPEECH)) / RATE
TELEPHONE = soxr.resample(soxr.resample(SPEECH, RATE, 8000), 8000, RATE)


def check(samples, expected_bandwidth=8000):
    rounded = (np.round(samples * 32768) / 32768).astype(np.float32)
    return Quality.of(np.array_split(rounded, 3), RATE).check("a.wav", SpeechLimits(bandwidth=expected_bandwidth))


@pytest.mark.parametrize("samples", [SPEECH, SPEECH / 100, SPEECH + NOISE * SPEECH.std() * 0.316])
def test_five_seconds_of_quiet_or_noisy_speech_pass(samples):
    assert check(samples) is None


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (NOISE * 0, "silent"),
        (NOISE * 2e-5, "silent"),
        (NOISE * 0.1, "steady"),
        (np.cumsum(NOISE) * 1e-3, "steady"),
        (0.2 * np.sin(2 * np.pi * 50 * TIME), "steady"),
        (sum(0.1 * np.sin(2 * np.pi * 60 * n * TIME) / n for n in range(1, 20)), "steady"),
        (SPEECH[:RATE], "too little speech"),
        (SPEECH[: round(1.46 * RATE)], "1.46 s, where at least 1.5 s"),
        (SPEECH[: round(1.5 * RATE) - 1], "1.49 s, where at least 1.5 s"),
        (SPEECH[:0], "too little speech"),
        (TELEPHONE, "bandwidth of .* narrow-band"),
    ],
)
def test_audio_that_cannot_be_judged_is_refused(samples, cause):
    with pytest.raises(IvecError, match=f"a.wav .*{cause}"):
        check(samples)


def test_bandwidth_tells_telephone_from_wide_band_speech():
    assert Quality.of([SPEECH], RATE).bandwidth > 7000
    assert Quality.of([TELEPHONE], RATE).bandwidth == pytest.approx(4000, abs=250)
    assert check(TELEPHONE, expected_bandwidth=4000) is None


def quality_of(samples):
    return Quality.of([(np.round(samples * 32768) / 32768).astype(np.float32)], RATE)


def melody(seed):
    rng, time = np.random.default_rng(seed), np.arange(RATE // 3) / RATE
    pitches = 220 * 2 ** (rng.integers(0, 12, 15) / 12)
    notes = [sum(np.sin(2 * np.pi * pitch * n * time) / n for n in range(1, 17)) for pitch in pitches]
    return np.concatenate([0.1 * note * np.exp(-8 * time) for note in notes]) + 1e-4 * NOISE[: 15 * len(time)]


@pytest.mark.parametrize("seed", range(3))
def test_music_is_refused_by_a_model_of_speech_but_not_by_one_of_music(seed):
    with pytest.raises(IvecError, match="steady notes"):
        quality_of(melody(seed)).check("a.wav", SpeechLimits.of([quality_of(SPEECH)]))
    assert quality_of(melody(seed)).check("a.wav", SpeechLimits.of([quality_of(melody(9))])) is None


@pytest.mark.parametrize("hiss", [0, 0.003])
def test_telephone_audio_is_recognised_after_a_leaky_resampler_and_under_faint_hiss(hiss):
    leaky = resample_poly(resample_poly(SPEECH, 1, 2), 2, 1)[: len(SPEECH)]
    assert quality_of(leaky + hiss * SPEECH.std() * NOISE).bandwidth <= 4500
