"""A Kaldi extractor's folder gives the frames that Kaldi's sid scripts would feed it."""

import kaldi_native_fbank
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.audio.source import AudioSource
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError
from ivec.frontends.base import SessionReader
from ivec.frontends.kaldi_recipe import extractor_settings
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.postprocess import energy_vad
from ivec.frontends.settings import FrontendSettings

SRE = "--sample-frequency=8000\n--frame-length=20 # the default is 25\n--high-freq=3700\n--num-ceps=20\n"
WIDEBAND = "--high_freq=-400\r\n--num-mel-bins=30\r\n--num-ceps=24\r\n--snip-edges=false\r\n--dither=0\r\n"


def recipe(root, mfcc_conf, delta_opts="--delta-window=3 --delta-order=2\n"):
    folder = root / "exp/extractor"
    folder.mkdir(parents=True)
    (root / "conf").mkdir()
    if mfcc_conf is not None:
        (root / "conf/mfcc.conf").write_text(mfcc_conf)
    if delta_opts is not None:
        (folder / "delta_opts").write_text(delta_opts)
    return folder


def recording(root, rate):
    """Bursts of noise between pauses of two seconds."""
    times = np.arange(9 * rate) / rate
    samples = np.random.default_rng(0).normal(0, 1, len(times)) * np.where(times % 3 > 2, 0.1, 3e-4)
    soundfile.write(root / "a.wav", samples, rate)
    session = Session(
        name="a",
        speaker="a",
        audio=AudioSource(str(root / "a.wav")),
        duration=len(times) / rate,
        segments=(Segment(0, len(times) / rate),),
        speech_source="unattributed",
        needs_vad=True,
    )
    return session, soundfile.read(root / "a.wav", dtype="float32")[0]


def stream(flat, session):
    def section(name):
        return {key.partition(".")[2]: value for key, value in flat.items() if key.startswith(f"{name}.")}

    audio = AudioSettings(**section("audio"))
    return FeaturePipeline(FrontendSettings(**section("frontend")), audio.rate).stream(SessionReader(session, audio))


def kaldi_mfcc(samples, rate, frame_ms, high_hz, mel_bins, cepstra, snip_edges):
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.frame_opts.frame_length_ms, options.frame_opts.snip_edges = frame_ms, snip_edges
    options.mel_opts.high_freq, options.mel_opts.num_bins, options.num_ceps = high_hz, mel_bins, cepstra
    peer = kaldi_native_fbank.OnlineMfcc(options)
    peer.accept_waveform(rate, samples * 32768)
    peer.input_finished()
    return np.array([peer.get_frame(index) for index in range(peer.num_frames_ready)]).reshape(-1, cepstra)


def plain_vad(energy, threshold, mean_scale, context, proportion):
    loud = energy > threshold + mean_scale * energy.mean()
    return np.array([loud[max(t - context, 0) : t + context + 1].mean() >= proportion for t in range(len(loud))])


def sid_features(raw, vad):
    slope = np.arange(-3, 4) / 28
    rows = np.arange(len(raw))
    orders = [raw]
    for taps in (slope, np.convolve(slope, slope)):
        neighbours = np.clip(rows[:, None] + np.arange(len(taps)) - len(taps) // 2, 0, len(raw) - 1)
        orders.append(np.einsum("k,tkd->td", taps, raw[neighbours]))
    frames = np.hstack(orders)
    starts = np.clip(rows - 150, 0, len(raw) - 300)
    frames = frames - [frames[start : start + 300].mean(axis=0) for start in starts]
    return frames[plain_vad(raw[:, 0], *vad)]


@pytest.mark.parametrize(
    ("conf", "options"), [(SRE, (8000, 20, 3700, 23, 20, True)), (WIDEBAND, (16000, 25, 7600, 30, 24, False))]
)
def test_audio_gives_the_frames_of_the_sid_scripts(tmp_path, conf, options):
    folder = recipe(tmp_path, conf)
    (tmp_path / "conf/vad.conf").write_text("--vad-frames-context=2\n--vad-proportion-threshold=0.12\n")
    session, samples = recording(tmp_path, options[0])
    raw = kaldi_mfcc(samples, *options)
    expected = sid_features(raw, (5.0, 0.5, 2, 0.12))
    assert 0.2 < len(expected) / len(raw) < 0.5
    actual = stream(extractor_settings(folder, expected.shape[1], {}), session)
    np.testing.assert_allclose(actual.frames, expected, atol=5e-3)
    assert len(actual.times) == len(expected)


def test_stored_mfccs_get_the_same_treatment_and_finished_features_get_none(tmp_path):
    folder = recipe(tmp_path, "--window-type=hamming")
    session, samples = recording(tmp_path, 8000)
    raw = kaldi_mfcc(samples, 8000, 20, 3700, 23, 20, True)
    np.save(tmp_path / "a.npy", raw)
    chosen = {"frontend.name": f"file={tmp_path / 'a.npy'}"}
    frames = stream(extractor_settings(folder, 60, chosen) | chosen, session).frames
    np.testing.assert_allclose(frames, sid_features(raw, (5.5, 0.5, 0, 0.6)), atol=1e-3)
    np.testing.assert_array_equal(stream(extractor_settings(folder, 20, chosen) | chosen, session).frames, raw)


def test_the_users_settings_win(tmp_path):
    chosen = {"frontend.cmn": "session", "frontend.deltas": 1, "frontend.options": {"cepstra": 10}}
    flat = extractor_settings(recipe(tmp_path, SRE), 20, chosen)
    assert (flat["frontend.cmn"], flat["frontend.deltas"], flat["frontend.delta_window"]) == ("session", 1, 3)
    assert (flat["frontend.options"]["cepstra"], flat["frontend.options"]["high_hz"]) == (10, 3700)


def test_settings_stand_in_for_missing_files(tmp_path):
    flat = extractor_settings(recipe(tmp_path, None, None), 39, {"frontend.name": "mfcc", "frontend.delta_window": 2})
    assert (flat["frontend.deltas"], flat["frontend.delta_window"]) == (2, 2)


@pytest.mark.parametrize(
    ("conf", "deltas", "message"),
    [
        (None, "", "no mfcc.conf"),
        (SRE, None, "no delta_opts"),
        (SRE, "--delta-order=1", "takes 60 dimensions, but mfcc has 20, which deltas to order 1 make 40"),
        ("--window-type=hamming", "", "sets --window-type=hamming.*feats.scp"),
        ("--frame-shift=20", "", "sets --frame-shift=20"),
        ("--vtln-map=ark:warps", "", "sets --vtln-map, which ivec cannot reproduce"),
        ("--num-ceps=20.5", "", "Make it a whole number"),
        ("--low-freq=nan", "", "Make it a number"),
        ("num-ceps=20", "", "not an option"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, conf, deltas, message):
    with pytest.raises(IvecError, match=message):
        extractor_settings(recipe(tmp_path, conf, deltas), 60, {})


def test_an_online_extractor_is_refused(tmp_path):
    folder = recipe(tmp_path, SRE)
    (folder / "final.mat").touch()
    (folder / "splice_opts").touch()
    with pytest.raises(IvecError, match="online speech recognition"):
        extractor_settings(folder, 60, {})


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 40), st.integers(0, 6), st.sampled_from([0.12, 0.5, 0.6]))
def test_the_vad_follows_kaldis_formula(length, context, proportion):
    energy = np.random.default_rng(length).normal(11, 3, length)
    voiced = energy_vad(energy, threshold=5.5, mean_scale=0.5, context=context, proportion=proportion)
    np.testing.assert_array_equal(voiced, plain_vad(energy, 5.5, 0.5, context, proportion))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(0, 2000), st.sampled_from([8000, 16000, 22050]), st.sampled_from([10, 20, 32, 64]), st.booleans())
def test_any_frame_length_and_edge_rule_gives_kaldis_mfccs(length, rate, frame_ms, snip_edges):
    samples = np.random.default_rng(length).normal(0, 0.1, length).astype(np.float32)
    options = {"frame_ms": frame_ms, "snip_edges": snip_edges, "mel_bins": 15}
    frames = FeaturePipeline(FrontendSettings(options=options), rate).frontends[0].frames(samples)
    np.testing.assert_allclose(frames, kaldi_mfcc(samples, rate, frame_ms, 0, 15, 13, snip_edges), atol=5e-3)
