import numpy as np
import pytest
from frontends.sounds import hiss, reader_of, vowel

from ivec.errors import IvecError
from ivec.frontends.acoustic import smile
from ivec.frontends.base import WHOLE_SESSION, AbsentError
from ivec.frontends.registry import build
from ivec.parallel import using

opensmile = pytest.importorskip("opensmile")
pytestmark = pytest.mark.extra

SOUNDS = [vowel((730, 1090, 2440), 0.6), hiss(3000, 0.02), vowel((270, 2290, 3010), 0.4, (200, 240))]


def reference(name, level, samples):
    return opensmile.Smile(opensmile.FeatureSet[name], level).process_signal(samples, 16000).to_numpy()


@pytest.mark.parametrize(
    ("argument", "name", "levels"), [("", "ComParE_2016", ["lld", "lld_de"]), ("egemaps", "eGeMAPSv02", ["lld"])]
)
def test_descriptors_are_opensmiles_on_any_number_of_threads(argument, name, levels):
    frontend = build("opensmile", argument, {}, 16000)
    with using(3):
        segments = frontend.pieces(reader_of(SOUNDS))
    for segment, sound in zip(segments, SOUNDS, strict=True):
        expected = [reference(name, level, sound) for level in levels]
        np.testing.assert_array_equal(segment.frames, np.hstack([level[: len(expected[0])] for level in expected]))
        assert segment.frames.shape[1] == frontend.dims


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [8000, 11025, 48000])
def test_a_segment_too_short_is_counted_and_gives_no_nan(rate):
    reader = reader_of([hiss(int(0.059 * rate), 0.1), hiss(int(0.061 * rate) + 1, 0.1)], rate=rate)
    assert [segment.start for segment in build("opensmile", "", {}, rate).pieces(reader)] == [100]
    assert reader.notes.sentences("s") == ["1 segment(s) too short for openSMILE were left out: s."]


def test_full_scale_does_not_wrap_round():
    loud = np.clip(10 * SOUNDS[0], -1, 1)
    [segment] = build("opensmile", "egemaps", {}, 16000).pieces(reader_of([loud]))
    np.testing.assert_array_equal(segment.frames, reference("eGeMAPSv02", "lld", np.minimum(loud, 32767 / 32768)))


def test_functionals_cover_all_the_speech_in_one_frame():
    frontend = build("egemaps", "", {}, 16000)
    [segment] = frontend.pieces(reader_of(SOUNDS))
    np.testing.assert_array_equal(segment.frames, reference("eGeMAPSv02", "func", np.concatenate(SOUNDS)))
    assert (frontend.frame_shift, segment.frames.shape) == (WHOLE_SESSION, (1, frontend.dims))


def test_a_very_long_session_gives_the_mean_of_its_parts(monkeypatch):
    monkeypatch.setattr(smile, "BLOCK_SECONDS", 1)
    reader = reader_of(SOUNDS)
    halves = [reference("eGeMAPSv02", "func", half) for half in np.split(np.concatenate(SOUNDS), 2)]
    np.testing.assert_allclose(build("egemaps", "", {}, 16000).pieces(reader)[0].frames, np.mean(halves, axis=0))
    assert reader.notes.counts.total() == 1


def test_too_little_speech_and_an_unknown_set_are_refused():
    with pytest.raises(AbsentError, match="too little speech"):
        build("egemaps", "", {}, 16000).pieces(reader_of([hiss(500, 0.1)]))
    with pytest.raises(IvecError, match="emobase"):
        build("opensmile", "emobase", {}, 16000)
