import numpy as np
import pytest
from frontends.sounds import hiss, reader_of, vowel

from ivec.errors import IvecError
from ivec.frontends.registry import build

AH, EE = (730, 1090, 2440), (270, 2290, 3010)


def prosody(*sounds, rate=16000, **options):
    return [segment.frames for segment in build("prosody", "", options, rate).pieces(reader_of(sounds, rate=rate))]


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("pitch", [(65, 90), (160, 100), (180, 300), (480, 380)])
def test_a_gliding_pitch_is_tracked_in_noise(rate, formants, pitch):
    sound = vowel(formants, 1, pitch, rate)
    [frames] = prosody(sound + hiss(rate, sound.std() / 5) + 0.1, rate=rate)
    centres = (np.arange(len(frames)) * (rate // 100) + rate / 80) / rate
    np.testing.assert_allclose(np.exp(frames[3:-3, 0]), np.interp(centres, (0, 1), pitch)[3:-3], rtol=0.02)
    assert frames[3:-3, 1].min() > 0.7


def test_pitch_is_carried_through_noise_and_faint_hum():
    hum = (1e-3 * np.sin(2 * np.pi * 60 * np.arange(8000) / 16000)).astype(np.float32)
    _, noise, hummed, _ = prosody(vowel(AH, 0.5, (120, 120)), hiss(8000, 0.05), hum, vowel(AH, 0.5, (240, 240)))
    carried = np.exp(np.concatenate([noise[:, 0], hummed[:, 0]]))
    assert (np.diff(carried) > 0).all()
    np.testing.assert_allclose(carried[[0, -1]], [120, 240], rtol=0.05)
    assert noise[:, 1].mean() < 0.45


def test_frames_and_energy_are_those_of_mfcc():
    sounds = [vowel(AH, 0.3), hiss(400, 0.1), hiss(399, 0.1), np.zeros(900, np.float32)]
    for frames, sound in zip(prosody(*sounds), sounds, strict=True):
        assert frames.dtype == np.float32
        assert np.isfinite(frames).all()
        np.testing.assert_allclose(frames[:, 2], build("mfcc", "", {}, 16000).frames(sound)[:, 0], rtol=1e-6)


def test_a_session_without_voice_is_counted():
    reader = reader_of([hiss(16000, 0.1)])
    [segment] = build("prosody", "", {"low_hz": 100, "high_hz": 400}, 16000).pieces(reader)
    np.testing.assert_allclose(np.exp(segment.frames[:, 0]), 200, rtol=1e-5)
    assert reader.notes.counts.total() == 1


def test_an_empty_range_is_refused():
    with pytest.raises(IvecError, match="low_hz below high_hz"):
        build("prosody", "", {"low_hz": 500}, 16000)
