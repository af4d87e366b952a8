from contextlib import suppress

import numpy as np
import pytest
import soundfile
from corpus.builders import wav, write, write_tar, write_zip
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.audio import reading
from ivec.audio.reading import open_recording, probe
from ivec.audio.source import AudioSource
from ivec.errors import IvecError
from ivec.io import files

TONE = 0.3 * np.sin(np.arange(32000) ** 1.2 / 50)
STEREO = np.stack([TONE, TONE / 3], axis=1)


def samples_of(source, start=0, stop=10**9, channel="mix"):
    with open_recording(source, channel) as recording:
        return recording.read(start, stop)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *(
            ("WAV", subtype)
            for subtype in ("PCM_16", "PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "GSM610")
        ),
        *((container, "PCM_16") for container in ("WAVEX", "RF64", "FLAC", "AIFF", "NIST")),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_a_stretch_equals_that_part_of_the_whole_file(tmp_path, container, subtype):
    path = tmp_path / "audio"
    soundfile.write(path, TONE if subtype == "GSM610" else STEREO, 16000, subtype, format=container)
    expected = soundfile.read(path, 32000, always_2d=True)[0].mean(axis=1)
    write_zip(tmp_path / "a.zip", {"in/a": path.read_bytes()})
    write_tar(tmp_path / "a.tar.gz", {"in/a": path.read_bytes()})
    archived = [AudioSource(str(tmp_path / name), "in/a") for name in ("a.zip", "a.tar.gz")]
    for source in (AudioSource(str(path)), *archived):
        with open_recording(source) as recording:
            for start, stop in [(9000, 12000), (12000, 13000), (20000, 30000), (100, 900)]:
                np.testing.assert_allclose(recording.read(start, stop), expected[start:stop], atol=2e-3)


def test_a_channel_can_be_chosen_and_mono_ignores_the_choice(tmp_path):
    write(tmp_path, {"stereo": wav(STEREO), "mono": wav(TONE)})
    np.testing.assert_allclose(samples_of(AudioSource(str(tmp_path / "stereo")), channel=1), TONE / 3, atol=1e-4)
    np.testing.assert_allclose(samples_of(AudioSource(str(tmp_path / "mono")), channel=1), TONE, atol=1e-4)


@pytest.mark.parametrize("gain", [-1, -0.97, -0.7])
def test_channels_that_cancel_give_the_louder_one(tmp_path, gain):
    hiss = np.random.default_rng(0).normal(0, 3e-4, len(TONE)) if gain != -1 else 0
    write(tmp_path, {"a.wav": wav(np.stack([TONE, gain * TONE + hiss], axis=1), subtype="FLOAT")})
    source = AudioSource(str(tmp_path / "a.wav"))
    np.testing.assert_array_equal(samples_of(source), samples_of(source, channel=0))
    np.testing.assert_allclose(samples_of(source, channel=None), ((1 + gain) * TONE + hiss) / 2, atol=1e-6)


@pytest.mark.parametrize("other", [0 * TONE, TONE[::-1], -0.2 * TONE], ids=["silent", "unrelated", "faint inverse"])
def test_other_channels_give_their_mean(tmp_path, other):
    write(tmp_path, {"a.wav": wav(np.stack([TONE, other], axis=1))})
    np.testing.assert_allclose(samples_of(AudioSource(str(tmp_path / "a.wav"))), (TONE + other) / 2, atol=1e-4)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 1200])
def test_a_wav_whose_size_was_never_written_is_read_whole(tmp_path, subtype, size):
    data = wav(TONE, subtype=subtype)
    field = data.index(b"data") + 4
    write(tmp_path, {"whole": data, "unclosed": data[:field] + size.to_bytes(4, "little") + data[field + 4 :]})
    whole, unclosed = (samples_of(AudioSource(str(tmp_path / name))) for name in ("whole", "unclosed"))
    np.testing.assert_array_equal(unclosed, whole)


def test_a_long_tag_after_the_samples_is_not_audio(tmp_path):
    write(tmp_path, {"a.wav": wav(TONE) + b"id3 " + (50_000).to_bytes(4, "little") + b"\xff" * 50_000})
    assert probe(AudioSource(str(tmp_path / "a.wav"))).length == len(TONE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\0\0\0 ftypM4A " + bytes(100), "truncated: it lacks the index"),
        (b"", "is empty"),
        (b"#EXTM3U\n#EXTINF:2,\nother.wav\n", "not a sound or video file"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not a sound or video file"),
        (np.random.default_rng(0).bytes(100_000), "not a sound or video file"),
        (wav(TONE) * 2, "several WAV files"),
        (wav(TONE[:0]), "no samples"),
        (wav(TONE)[:9000], "truncated"),
        (wav(TONE, subtype="FLOAT")[:9000], "truncated"),
        (wav(TONE, 10), "rate of 10 Hz"),
        (wav(np.append(TONE, np.inf), subtype="FLOAT"), "non-finite samples .* at 2.00 s"),
    ],
    ids=range(11),
)
def test_bad_audio_is_refused(tmp_path, content, cause):
    with pytest.raises(IvecError, match=cause):
        samples_of(AudioSource(str(write(tmp_path, {"my talk.m4a": content, "other.wav": wav(TONE)}) / "my talk.m4a")))


@pytest.mark.parametrize(("module", "limit"), [(reading, "MAX_HOURS"), (files, "MAX_MEMBER_BYTES")])
def test_audio_beyond_the_limits_is_refused(tmp_path, monkeypatch, module, limit):
    write_zip(tmp_path / "a.zip", {"a.wav": wav(TONE)})
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(IvecError, match="beyond the limit"):
        probe(AudioSource(str(tmp_path / "a.zip"), "a.wav"))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(["a.wav", "a.zip", "a.tar.gz"]),
    at=st.integers(-120, 120),
    junk=st.binary(min_size=1, max_size=3),
    cut=st.booleans(),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, at, junk, cut):
    path, data = tmp_path_factory.getbasetemp() / name, wav(TONE[:500])
    if name == "a.wav":
        path.write_bytes(data)
    else:
        (write_zip if name == "a.zip" else write_tar)(path, {"a.wav": data})
    data = path.read_bytes()
    path.write_bytes(data[:at] + (b"" if cut else junk + data[at:][len(junk) :]))
    with suppress(IvecError):
        assert np.isfinite(samples_of(AudioSource(str(path), "" if name == "a.wav" else "a.wav"))).all()
