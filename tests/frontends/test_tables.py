import io
import os
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from corpus.builders import AUDIO, write, write_tar, write_zip

from ivec.audio.source import AudioSource
from ivec.corpus.session import Segment, Session
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_beside
from ivec.frontends.base import AbsentError, SessionReader
from ivec.frontends.pipeline import FeaturePipeline, speech_seconds
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.tables.voice import Covarep, Formant
from ivec.io.files import StoredFile
from ivec.notes import SessionNotes

COVAREP, FORMANT = Covarep(rate=16000), Formant(rate=16000)


def numbered(rows, columns):
    """Row n holds n + 1, so that it is voiced and tells where it came from."""
    return np.tile(np.arange(1.0, rows + 1)[:, None], columns)


def text(values):
    np.savetxt(buffer := io.BytesIO(), values, "%g", ",")
    return buffer.getvalue().replace(b"inf", b"Inf")


def reader_of(folder, *spans):
    audio, segments = AudioSource(str(folder / "300_AUDIO.wav")), tuple(Segment(*span) for span in spans)
    session = Session(name="300", speaker="300", audio=audio, duration=9, segments=segments, speech_source="turns")
    return SessionReader(attach_beside(session, list(COLUMNS), folder), AUDIO)


def rows_of(segments):
    return [(round(start, 6), int(frames[0, -1]) - 1, len(frames)) for start, frames in segments]


def test_only_rows_within_the_segments_are_taken_and_split_at_gaps(tmp_path):
    write(tmp_path, {"300_FORMANT.csv": text(numbered(100, 5))})
    reader = reader_of(tmp_path, (0.07, 0.2), (0.2, 0.3), (0.555, 0.6), (0.9, 1.2), (2, 2.1))
    assert rows_of(FORMANT.pieces(reader)) == [(0.07, 7, 23), (0.56, 56, 4), (0.9, 90, 10)]
    assert reader.notes.sentences("s") == ["Left out 30 formant frame(s) past the end of the file: s."]


def test_covarep_loses_its_scrubbed_and_infinite_rows_and_its_junk(tmp_path):
    values = numbered(50, 74)
    values[10:15], values[20, 30], values[30:40, 1], values[31, 4] = 0, -np.inf, 0, -np.inf
    reader = reader_of(write(tmp_path, {"300_COVAREP.csv": text(values)}), (0, 0.5))
    voiced = Covarep(rate=16000, voiced_only=True).pieces(replace(reader, notes=SessionNotes()))
    assert rows_of(voiced) == [(0, 0, 10), (0.15, 15, 5), (0.21, 21, 9), (0.4, 40, 10)]
    segments = COVAREP.pieces(reader)
    assert rows_of(segments) == [(0, 0, 10), (0.15, 15, 5), (0.21, 21, 29)]
    values[30:40, :9] = 0
    np.testing.assert_array_equal(segments[2].frames, values[21:].astype(np.float32), strict=True)
    assert sorted(reader.notes.counts.values()) == [1, 5]


@pytest.mark.parametrize("formants", [49, 51])
def test_the_two_files_join_although_one_has_a_row_more(tmp_path, formants):
    write(tmp_path, {"300_COVAREP.csv": text(numbered(50, 74)), "300_FORMANT.csv": text(numbered(formants, 5))})
    pipeline = FeaturePipeline(FrontendSettings(name="covarep+formant", deltas=0, cmn="none"), 16000)
    frames = pipeline.stream(reader_of(tmp_path, (0.1, 0.6))).frames
    np.testing.assert_array_equal(frames[:39], numbered(49, 79)[10:])
    assert len(frames) == 40


def test_a_session_without_the_file_or_without_a_row_is_named(tmp_path):
    reader = reader_of(write(tmp_path, {"300_FORMANT.csv": text(numbered(10, 5))}), (1, 2))
    with pytest.raises(AbsentError, match=r"Session 300 has no 300_COVAREP.csv. Put it beside"):
        COVAREP.pieces(reader)
    with pytest.raises(AbsentError, match=r"Session 300 has no usable row in .*100 formant frame.s. past the end"):
        FORMANT.pieces(reader)


@pytest.mark.parametrize(("pack", "name", "openings"), [(write_zip, "300_P.zip", 2), (write_tar, "300_P.tar.gz", 1)])
def test_each_file_is_read_once_and_a_tar_unpacked_once(tmp_path, monkeypatch, pack, name, openings):
    pack(tmp_path / name, {"300_FORMANT.csv": text(numbered(10, 5)), "300_COVAREP.csv": text(numbered(10, 74))})
    reader, opened, real = reader_of(tmp_path, (0, 0.1)), [], StoredFile.open
    monkeypatch.setattr(StoredFile, "open", lambda file: opened.append(file) or real(file))
    for frontend in (COVAREP, FORMANT, COVAREP, FORMANT):
        assert rows_of(frontend.pieces(reader)) == [(0, 0, 10)]
    assert len(opened) == openings


def test_a_tar_that_lacks_the_table_says_so_when_it_is_read(tmp_path, monkeypatch):
    write_tar(tmp_path / "300_P.tar.gz", {"300_FORMANT.csv": text(numbered(10, 5))})
    with monkeypatch.context() as patch:
        patch.delattr(tarfile, "open")
        reader = reader_of(tmp_path, (0, 0.1))
    with pytest.raises(AbsentError, match=r"has no 300_COVAREP.csv"):
        COVAREP.pieces(reader)


def test_the_input_digest_changes_with_the_file_and_no_other(tmp_path):
    digests = []
    for files in ({}, {"300_FORMANT.csv": b"1"}, {"300_COVAREP.csv": b"1"}, {"300_FORMANT.csv": b"12"}):
        digests.append(FORMANT.input_digest(reader_of(write(tmp_path, files), (0, 1)).session))
    assert digests[1] == digests[2]
    assert len(set(digests)) == 3


@pytest.mark.parametrize(("rows", "seconds"), [(50, 78), (700, 78), (100, 4)])
def test_a_table_that_covers_a_sliver_of_the_speech_is_refused(tmp_path, rows, seconds):
    reader = reader_of(write(tmp_path, {"300_FORMANT.csv": text(numbered(rows, 5))}), (0, seconds))
    with pytest.raises(AbsentError, match=f"only {rows / 100:.2f} s of {seconds:.2f} s"):
        FORMANT.pieces(reader)
    assert not len(FeaturePipeline(FrontendSettings(name="formant"), 16000, optional=True).stream(reader).frames)


def test_the_speech_reported_is_that_of_the_stream_that_covers_most(tmp_path):
    write(tmp_path, {"300_FORMANT.csv": text(numbered(300, 5)), "300_COVAREP.csv": text(numbered(900, 74))})
    reader = reader_of(tmp_path, (0, 1), (2, 8))
    pipelines = [FeaturePipeline(FrontendSettings(name=name), 16000) for name in ("formant", "covarep")]
    streams = [pipeline.stream(reader) for pipeline in pipelines]
    assert speech_seconds(reader, pipelines[:1], streams[:1]) == pytest.approx(2)
    assert speech_seconds(reader, pipelines, streams) == pytest.approx(7)


@pytest.mark.parametrize("packing", ["loose", "zip", "tar.gz"])
def test_the_input_digest_survives_a_move_and_a_touch(tmp_path, packing):
    files = {"300_FORMANT.csv": text(numbered(10, 5))}
    first = write(tmp_path / "first", files if packing == "loose" else {"notes.txt": ""})
    if packing != "loose":
        {"zip": write_zip, "tar.gz": write_tar}[packing](first / f"300_P.{packing}", files)
    second = shutil.copytree(first, tmp_path / "second")
    for path in second.iterdir():
        os.utime(path, (1e9, 1e9))
    before, after = (FORMANT.input_digest(reader_of(folder, (0, 1)).session) for folder in (first, second))
    assert before is not None
    assert before == after
