"""Every format is read whole, and is refused when it is truncated."""

import gc
import io
import tracemalloc
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pytest
import soundfile
from audio.encoders import RATE, SECONDS, amr, encoded, id3_tag, sweep, written
from corpus.builders import write_zip

from ivec.audio import ffmpeg
from ivec.audio.reading import open_recording, probe
from ivec.audio.source import AudioSource
from ivec.errors import IvecError

FORMATS = {
    "m4a": partial(encoded, "ipod", "aac"),
    "m4a at an odd rate": partial(encoded, "ipod", "aac", rate=7350),
    "m4a in 5.1": partial(encoded, "ipod", "aac", layout="5.1"),
    "lossless m4a": partial(encoded, "ipod", "alac"),
    "mp4 video": partial(encoded, "mp4", "aac", video=True, rate=44100, layout="stereo"),
    "fragmented mp4": partial(encoded, "mp4", "aac", piped=True, movflags="frag_keyframe+empty_moov"),
    "mov video": partial(encoded, "mov", "pcm_s16le", video=True),
    "mkv video in 7.1": partial(encoded, "matroska", "pcm_s16le", video=True, layout="7.1"),
    "avi video": partial(encoded, "avi", "libmp3lame", video=True),
    "webm": partial(encoded, "webm", "libopus"),
    "webm with no duration": partial(encoded, "webm", "libopus", piped=True),
    "wma": partial(encoded, "asf", "wmav2"),
    "flv": partial(encoded, "flv", "aac"),
    "transport stream": partial(encoded, "mpegts", "aac"),
    "aac": partial(encoded, "adts", "aac"),
    "mp3": partial(encoded, "mp3", "libmp3lame"),
    "mp3 with no xing frame": partial(encoded, "mp3", "libmp3lame", piped=True),
    "mp3 in wav": partial(encoded, "wav", "libmp3lame"),
    "mp2": partial(encoded, "mp2", "mp2"),
    "flac of unknown length": partial(encoded, "flac", "flac", piped=True),
    "flac in ogg": partial(encoded, "ogg", "flac"),
    "opus": partial(written, "OGG", "OPUS"),
    "vorbis": partial(written, "OGG", "VORBIS"),
    "lossless caf": partial(written, "CAF", "ALAC_16"),
    "big-endian wav": partial(written, "WAV", endian="BIG"),
    **{name.lower(): partial(written, name) for name in ("WAV", "FLAC", "RF64", "W64", "AIFF", "NIST", "AU", "CAF")},
}


@cache
def file_of(name):
    return FORMATS[name]()


@pytest.fixture
def saved(tmp_path):
    def save(data):
        path = tmp_path / f"recording{len(list(tmp_path.iterdir()))}"
        path.write_bytes(data)
        return AudioSource(str(path))

    return save


def decoded(source, channel="mix"):
    with open_recording(source, channel) as recording:
        samples = recording.read(0, 10**9)
        assert len(samples) == recording.info.length
        return samples, recording.info.rate


def assert_is_sweep(samples, rate, start_hz=200, most_delay=0.15):
    """A codec may add its delay and padding where the format has no way to announce them."""
    assert len(samples) / rate == pytest.approx(SECONDS, abs=0.2)
    middle = sweep(rate, start_hz)[rate // 2 : 3 * rate // 2]
    size = 2 * len(samples)
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(middle, size).conj())
    assert products.max() / (middle @ middle) == pytest.approx(1, abs=0.2)
    assert abs(products.argmax() - rate // 2) <= most_delay * rate


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_read_whole(saved, name):
    assert_is_sweep(*decoded(saved(file_of(name))))


@pytest.mark.parametrize("name", ["m4a", "mp4 video", "webm", "webm with no duration", "vorbis", "opus"])
def test_a_delay_that_the_file_announces_is_removed(saved, name):
    assert_is_sweep(*decoded(saved(file_of(name))), most_delay=0.0001)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("share", [0.51, 0.73])
def test_each_format_is_refused_when_truncated(saved, name, share):
    data = file_of(name)
    with pytest.raises(IvecError, match="truncated"):
        probe(saved(data[: int(share * len(data))]))


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_header_is_read_or_refused(saved, name):
    rng = np.random.default_rng(0)
    for _ in range(8):
        data = bytearray(file_of(name))
        for position in rng.integers(4, 120, 2):
            data[position] = rng.integers(256)
        with suppress(IvecError):
            assert np.isfinite(decoded(saved(data[: rng.choice([60, len(data)])]))[0]).all()


def test_amr_is_read_whole_and_refused_when_truncated(saved):
    assert probe(saved(amr(100)))[:3] == (8000, 1, 16000)
    with pytest.raises(IvecError, match="truncated"):
        probe(saved(amr(100)[:-10]))


@pytest.mark.parametrize("container", ["HTK", "IRCAM", "VOC", "MAT4", "MAT5", "PAF", "PVF", "SVX", "AVR", "MPC2K"])
def test_the_rare_formats_of_libsndfile_are_read(tmp_path, container):
    soundfile.write(tmp_path / "recording", sweep(), RATE, "PCM_16", format=container)
    np.testing.assert_allclose(decoded(AudioSource(str(tmp_path / "recording")))[0], sweep(), atol=1e-4)


@pytest.mark.parametrize("name", ["mp3", "opus", "vorbis", "flac"])
def test_a_file_of_known_length_has_the_samples_of_libsndfile(saved, name):
    expected, _ = soundfile.read(io.BytesIO(file_of(name)), dtype="float32")
    np.testing.assert_allclose(decoded(saved(file_of(name)))[0], expected, atol=1e-7)


def test_a_variable_rate_mp3_with_no_xing_frame_is_read_whole(saved):
    loud_start = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, RATE // 4), np.zeros(5 * RATE)]
    data = written("MP3", samples=loud_start, bitrate_mode="VARIABLE", compression_level=0.5)
    second_frame = data.index(data[:2], data.index(b"LAME") + 36)
    assert probe(saved(data[second_frame:])).duration == pytest.approx(5.25, abs=0.15)


def test_an_mp3_that_lacks_whole_frames_is_refused(saved):
    frame_bytes = 576 // 8 * 48000 // RATE
    with pytest.raises(IvecError, match="truncated"):
        probe(saved(file_of("mp3")[: -5 * frame_bytes]))


def test_wavpack_is_read_whole_and_refused_without_its_last_block(saved):
    data = encoded("wv", "wavpack", tracks=[np.tile(sweep(), 10)])
    assert probe(saved(data)).duration == 10 * SECONDS
    with pytest.raises(IvecError, match="truncated"):
        probe(saved(data[: data.rindex(b"wvpk")]))


def test_a_vorbis_file_that_lacks_its_last_page_is_refused(saved):
    data = file_of("vorbis")
    with pytest.raises(IvecError, match="last page is missing"):
        probe(saved(data[: data.rindex(b"OggS")]))


@pytest.mark.parametrize("name", ["mp3", "mp3 with no xing frame", "flac", "aac"])
def test_tags_and_cover_art_are_not_audio(saved, name):
    cover = id3_tag(bytes(10) + file_of("mp2") + np.random.default_rng(0).bytes(100_000))
    tagged = cover + file_of(name) + b"TAG" + bytes(125)
    np.testing.assert_array_equal(decoded(saved(tagged))[0], decoded(saved(file_of(name)))[0])


@pytest.mark.parametrize("name", ["mp3", "flac in ogg", "m4a", "webm with no duration"])
def test_joined_files_give_one_after_the_other(saved, name):
    once, _ = decoded(saved(file_of(name)))
    np.testing.assert_allclose(decoded(saved(file_of(name) * 2))[0], np.tile(once, 2), atol=1e-5)
    with pytest.raises(IvecError, match="truncated"):
        probe(saved((file_of(name) * 2)[:-500]))


@pytest.mark.parametrize(("container", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_joined_files_may_differ_in_rate_and_channels(saved, container, subtype):
    stereo = np.stack([sweep(24000, 500)] * 2, axis=1)
    samples, rate = decoded(saved(written(container, subtype) + written(container, subtype, stereo, 24000)))
    assert_is_sweep(samples[: SECONDS * rate], rate, most_delay=0.02)
    assert_is_sweep(samples[SECONDS * rate :], rate, 500, most_delay=0.02)


def test_several_audio_tracks_count_as_channels_and_need_a_choice(saved):
    source = saved(encoded("mp4", "aac", tracks=[sweep(), sweep(start_hz=900)], layout="stereo", video=True))
    assert_is_sweep(*decoded(source, channel=1))
    assert_is_sweep(*decoded(source, channel=2), start_hz=900)
    assert_is_sweep(*decoded(source, channel=None))
    for channel in ("mix", 4):
        with pytest.raises(IvecError, match="2 audio tracks, which count as channels 0 to 1 and channels 2 to 3"):
            probe(source, channel)


def test_a_video_without_sound_is_refused(saved):
    with pytest.raises(IvecError, match="has no audio track"):
        probe(saved(encoded("mp4", "aac", tracks=[], video=True)))


def test_a_gap_in_the_middle_is_refused(saved):
    data = bytearray(file_of("m4a"))
    data[3000:6000] = bytes(3000)
    with pytest.raises(IvecError, match=r"is damaged: it cannot be decoded at 0\.\d s"):
        probe(saved(data))


def test_a_compressed_file_is_read_from_an_archive(saved, tmp_path):
    write_zip(tmp_path / "a.zip", {"a.m4a": file_of("m4a"), "b.wav": file_of("mp3 in wav")})
    for member, name in [("a.m4a", "m4a"), ("b.wav", "mp3 in wav")]:
        np.testing.assert_equal(decoded(AudioSource(str(tmp_path / "a.zip"), member)), decoded(saved(file_of(name))))


def test_a_long_file_is_decoded_once_and_in_little_memory(saved, monkeypatch):
    source = saved(encoded("ipod", "alac", tracks=[np.tile(sweep(), 60)]))
    blocks = []
    to_block = ffmpeg._to_block
    monkeypatch.setattr(ffmpeg, "_to_block", lambda frame: blocks.append(frame.samples) or to_block(frame))
    gc.collect()
    tracemalloc.start()
    length = probe(source).length
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    whole, _ = decoded(source)
    assert sum(blocks) == length == 120 * RATE
    assert peak_bytes < whole.nbytes / 4

    # Once other files have taken its place, its length is still known, and only what is read is decoded.
    monkeypatch.setattr(ffmpeg, "KEPT_FILES", 1)
    probe(saved(file_of("m4a")))
    blocks.clear()
    with open_recording(source) as recording:
        np.testing.assert_array_equal(recording.read(70_000, 80_000), whole[70_000:80_000])
        assert recording.info.length == length
    assert sum(blocks) < length / 10
    np.testing.assert_array_equal(decoded(source)[0], whole)
