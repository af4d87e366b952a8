import kaldi_native_fbank
import numpy as np
import pytest
from frontends.sounds import hiss
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.signal import lfilter

from ivec.audio.synthesis import Voice
from ivec.errors import IvecError
from ivec.frontends.acoustic.mfcc import mfcc
from ivec.frontends.registry import build

QUICK = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def sound(length, seed=0):
    noise = lfilter([1], [1, -1.3, 0.8], np.random.default_rng(seed).normal(0, 0.02, length))
    return (noise * np.abs(np.sin(np.arange(length) / 900)) + 0.05).astype(np.float32)


def kaldi_mfcc(samples, rate):
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    peer = kaldi_native_fbank.OnlineMfcc(options)
    peer.accept_waveform(rate, samples * 32768)
    peer.input_finished()
    return np.array([peer.get_frame(index) for index in range(peer.num_frames_ready)]).reshape(-1, 13)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000])
def test_mfccs_equal_kaldis(rate):
    np.testing.assert_allclose(mfcc(sound(rate), rate), kaldi_mfcc(sound(rate), rate), atol=5e-3)


@QUICK
@given(st.integers(0, 12000))
def test_any_length_gives_kaldis_frames(length):
    np.testing.assert_allclose(mfcc(sound(length), 16000), kaldi_mfcc(sound(length), 16000), atol=5e-3)


def test_exact_zeros_meet_kaldis_floor():
    zeros = np.zeros(1000, np.float32)
    np.testing.assert_allclose(mfcc(zeros, 16000), kaldi_mfcc(zeros, 16000), atol=1e-3)


_rng = np.random.default_rng(0)
SPEECH = np.concatenate([0.3 * Voice.draw(_rng, female=female).speak(1.5, _rng) for female in (False, True)])
SPEECH = (SPEECH + hiss(len(SPEECH), 1e-3)).astype(np.float32)


def kaldi(name, rate, mel_bins=23, low_hz=20, high_hz=0, cepstra=None, energy=None):
    options = kaldi_native_fbank.MfccOptions() if name == "mfcc" else kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.mel_opts.num_bins, options.mel_opts.low_freq, options.mel_opts.high_freq = mel_bins, low_hz, high_hz
    if cepstra:
        options.num_ceps = cepstra
    if energy is not None:
        options.use_energy = energy
    computer = (kaldi_native_fbank.OnlineMfcc if name == "mfcc" else kaldi_native_fbank.OnlineFbank)(options)
    computer.accept_waveform(rate, SPEECH * 32768)
    computer.input_finished()
    return np.array([computer.get_frame(index) for index in range(computer.num_frames_ready)])


def kaldi_filters(factor):
    options, frames = kaldi_native_fbank.MelBanksOptions(), kaldi_native_fbank.FrameExtractionOptions()
    options.num_bins = 23
    return np.array(kaldi_native_fbank.MelBanks(options, frames, factor).get_matrix())


def spectra(window):
    """Return the magnitude spectra of Kaldi's frames, and their log energies."""
    frames = np.lib.stride_tricks.sliding_window_view(SPEECH * 32768.0, 400)[::160].astype(float)
    frames -= frames.mean(axis=1, keepdims=True)
    emphasised = frames - 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    return np.abs(np.fft.rfft(emphasised * window, 512)), np.log((frames**2).sum(axis=1))


def cepstra(log_mels, energy):
    return np.column_stack(
        [energy, dct(log_mels, norm="ortho")[:, 1:13] * (1 + 11 * np.sin(np.pi * np.arange(1, 13) / 22))]
    )


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("fbank", 16000, {}),
        ("fbank", 16000, {"mel_bins": 80, "low_hz": 0}),
        ("fbank", 44100, {"energy": True, "high_hz": -400}),
        ("mfcc", 16000, {"mel_bins": 30, "cepstra": 24, "high_hz": 7600}),
        ("mfcc", 8000, {"cepstra": 20, "low_hz": 125, "high_hz": 3700, "energy": False}),
    ],
)
def test_options_are_kaldis(name, rate, options):
    frontend = build(name, "", options, rate)
    np.testing.assert_allclose(frontend.frames(SPEECH), kaldi(name, rate, **options), atol=0.02)
    assert frontend.frames(SPEECH[:10]).shape == (0, frontend.dims)


def test_teccs_follow_the_formula():
    magnitudes, energy = spectra(np.hamming(400))
    teager = np.abs(magnitudes[:, 1:-1] ** 2 - magnitudes[:, :-2] * magnitudes[:, 2:])
    expected = cepstra(np.log(teager @ kaldi_filters(1)[:, 1:256].T), energy)
    np.testing.assert_allclose(build("tecc", "", {}, 16000).frames(SPEECH), expected, atol=0.02)


@pytest.mark.parametrize("name", ["mfcc", "fbank"])
@pytest.mark.parametrize("factor", [0.8, 0.9, 1.1, 1.2])
def test_warping_gives_most_of_what_kaldis_warped_filters_do(name, factor):
    magnitudes, energy = spectra(np.hanning(400) ** 0.85)
    filters = kaldi_filters(factor)
    log_mels = np.log(magnitudes[:, : filters.shape[1]] ** 2 @ filters.T)
    warped = cepstra(log_mels, energy) if name == "mfcc" else log_mels
    frontend = build(name, "", {}, 16000)
    frames = frontend.frames(SPEECH)
    assert (frames @ frontend.warping(factor) - warped).var(axis=0).sum() < 0.35 * (frames - warped).var(axis=0).sum()


@pytest.mark.parametrize("name", ["mfcc", "fbank", "tecc"])
def test_warping_by_one_changes_nothing_and_energy_passes_through(name):
    frontend = build(name, "", {"energy": True, "low_hz": 300, "high_hz": 3400}, 16000)
    identity = np.eye(frontend.dims)
    np.testing.assert_allclose(frontend.warping(1), identity, atol=1e-5)
    np.testing.assert_allclose([frontend.warping(0.8)[0], frontend.warping(0.8)[:, 0]], identity[[0, 0]], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"high_hz": 9000}, "end by 8000 Hz"),
        ({"low_hz": 500, "high_hz": 400}, "500 to 400 Hz"),
        ({"mel_bins": 300}, "too narrow"),
        ({"cepstra": 24}, "23 mel_bins cannot give 24"),
        ({"cepstra": 0}, "cepstra"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(IvecError, match=message):
        build("mfcc", "", options, 16000)
