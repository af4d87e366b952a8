import numpy as np
import pytest
import soxr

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
