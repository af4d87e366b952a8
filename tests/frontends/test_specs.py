import pytest

from ivec.frontends import specs


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("mfcc+prosody", ["mfcc", "prosody"]),
        ("/c++/my.py:f+mfcc", ["/c++/my.py:f", "mfcc"]),
        ("mfcc+/a+b/my.py:f+pkg.mod:g", ["mfcc", "/a+b/my.py:f", "pkg.mod:g"]),
        ("encoder=openai/whisper-tiny+tecc", ["encoder=openai/whisper-tiny", "tecc"]),
        ("/x/a+b/feats.scp+pose", ["file=/x/a+b/feats.scp", "pose"]),
    ],
)
def test_a_spec_splits_into_its_parts(spec, parts):
    assert list(map(str, specs.parse(spec))) == parts


def test_a_portable_spec_tells_no_folder_and_stays_local():
    portable = specs.portable("/home/a/my.py:f+file=/home/a/feats.scp+encoder=/home/a/weights+words=org/name")
    assert "home" not in portable
    assert specs.portable(portable) == portable
    assert [part.local for part in specs.parse(portable)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("spec", "spectral"),
    [("mfcc", True), ("tecc+fbank+prosody", True), ("prosody", False), ("mfcc+pose", False), ("my.py:f", False)],
)
def test_only_spectral_front_ends_get_deltas_by_default(spec, spectral):
    assert specs.is_spectral(spec) == spectral
