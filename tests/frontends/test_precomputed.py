"""Stored features are placed at the right times, and identified by their contents."""

import os
import shutil

import h5py
import numpy as np
import pytest

from ivec.audio.source import AudioSource
from ivec.corpus.session import Segment, Session
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, SessionReader
from ivec.frontends.pipeline import FeaturePipeline, speech_seconds
from ivec.frontends.settings import FrontendSettings
from ivec.io.kaldi.archives import write_archive

SESSION = Session(
    name="a",
    speaker="a",
    audio=AudioSource("a.wav"),
    duration=600,
    segments=(Segment(5, 20), Segment(590, 600)),
    speech_source="turns",
)


def clock(start, stop):
    """Return frames that each hold their own time."""
    return np.arange(100 * start, 100 * stop, dtype=np.float32)[:, None] / 100


def pipeline_of(path):
    return FeaturePipeline(FrontendSettings(name=f"file={path}", deltas=0, cmn="none"), 16000)


def kaldi_features(folder, segments, **matrices):
    write_archive(folder / "feats.ark", folder / "feats.scp", matrices.items())
    (folder / "segments").write_text(segments)
    return pipeline_of(folder / "feats.scp")


@pytest.mark.parametrize(("start", "seconds"), [(0, 25), (10, 20), (300, 10)])
@pytest.mark.parametrize("end", [-1, 600])
def test_an_utterance_runs_from_its_start_to_the_end_of_the_recording(tmp_path, start, end, seconds):
    pipeline = kaldi_features(tmp_path, f"u a {start} {end}\n", u=clock(start, 600))
    reader = SessionReader(SESSION, None)
    stream = pipeline.stream(reader)
    np.testing.assert_allclose(stream.frames[:, 0], stream.times, atol=1e-3)
    assert speech_seconds(reader, [pipeline], [stream]) == pytest.approx(seconds)


def test_an_open_ended_utterance_without_features_counts_as_missing(tmp_path):
    pipeline = kaldi_features(tmp_path, "u a 0 30\nv a 590 -1\n", u=clock(0, 30))
    with pytest.raises(IvecError, match="no features of 1 utterance"):
        pipeline.stream(SessionReader(SESSION, None))


def test_utterances_that_cover_a_sliver_of_the_turns_are_refused(tmp_path):
    with pytest.raises(AbsentError, match=r"only 1.00 s of the 25.00 s"):
        kaldi_features(tmp_path, "u a 0 6\n", u=clock(0, 6)).stream(SessionReader(SESSION, None))


@pytest.mark.parametrize("times", ["-3 6", "6 2", "0 nan", "0 inf", "1", "one two"])
def test_impossible_times_are_refused(tmp_path, times):
    with pytest.raises(IvecError, match=r"segments: .*u "):
        kaldi_features(tmp_path, f"u a {times}\n", u=clock(0, 6)).stream(SessionReader(SESSION, None))


@pytest.mark.parametrize("name", ["a.npy", "feats.h5", "feats.ark"])
def test_keys_follow_the_contents_and_not_the_path_or_the_time(tmp_path, name):
    def write(path, frames):
        if path.suffix == ".npy":
            np.save(path, frames)
        elif path.suffix == ".ark":
            write_archive(path, path.with_suffix(".scp"), [("a", frames)])
        else:
            with h5py.File(path, "w") as file:
                file["a"] = frames

    def key(path):
        return pipeline_of(path).identity, pipeline_of(path).stamps(SESSION)

    write(tmp_path / name, clock(0, 600))
    (tmp_path / "moved").mkdir()
    moved = shutil.copy(tmp_path / name, tmp_path / "moved" / name)
    os.utime(moved, (1e9, 1e9))
    assert key(moved) == key(tmp_path / name)
    write(moved, clock(1, 601))
    assert key(moved) != key(tmp_path / name)
