import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from corpus.builders import (
    AUDIO,
    RATE,
    ROWS,
    by_name,
    conversation,
    daic,
    read,
    session_files,
    sound,
    spans,
    transcript,
    wav,
    write,
    write_zip,
)

from ivec.corpus import speech
from ivec.corpus.session import Segment
from ivec.corpus.session_files import open_session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import read_speech, recording_hash
from ivec.errors import IvecError


def opened(path, transcript=None, all_speech=False):
    return open_session(path, transcript=transcript, all_speech=all_speech, audio=AUDIO)


def session_of(folder, samples, rows=None, rate=RATE, subtype="PCM_16"):
    write(folder, {"a.wav": wav(samples, rate, subtype), **({"a_transcript.csv": transcript(rows)} if rows else {})})
    return opened(folder / "a.wav")


@pytest.mark.parametrize("rate", [16000, 44100])
def test_a_loud_interviewer_changes_no_sample(tmp_path, rate):
    rows = [(0.5, 2, "Ellie", ""), (2, 4, "Participant", ""), (3, 3.2, "Ellie", ""), (4, 5, "Ellie", "")]
    quiet, loud = (
        read_speech(session_of(tmp_path, sound(rows, rate=rate, interviewer=level), rows, rate), AUDIO)
        for level in (0.01, 0.7)
    )
    assert (quiet.starts, quiet.seconds) == ([2, 3.2], 1.8)
    assert all(np.array_equal(a, b) for a, b in zip(quiet.segments, loud.segments, strict=True))
    assert quiet.segments[0].dtype == np.float32


def test_a_segment_shorter_than_a_frame_is_counted(tmp_path):
    rows = [(0.1, 0.11, "Participant", ""), (0.2, 0.235, "Participant", ""), *ROWS]
    participant = read_speech(session_of(tmp_path, sound(rows), rows), AUDIO)
    assert (participant.left_out, participant.starts) == (1, [0.2, 2, 4.5])


@pytest.mark.parametrize("with_turns", [True, False])
def test_exact_zeros_are_cut_out(tmp_path, with_turns):
    rows = [(1, 65, "Participant", "")]
    samples = sound(rows)
    samples[2 * RATE : 62 * RATE] = samples[63 * RATE : round(63.1 * RATE)] = 0
    participant = read_speech(session_of(tmp_path, samples, rows if with_turns else None), AUDIO)
    assert participant.starts[1:] == pytest.approx([62, 63.1], abs=0.001)
    assert participant.seconds == pytest.approx(3.9, abs=0.001 if with_turns else 0.25)


def test_the_vad_finds_the_same_speech_at_any_gain_and_offset(tmp_path):
    detections = [
        read_speech(session_of(tmp_path, samples, subtype="FLOAT"), AUDIO)
        for samples in (sound(), sound() / 1000, sound() * 32768, sound() + 0.05)
    ]
    for detected in detections:
        assert detected.starts == pytest.approx([0.4, 1.9, 4.4], abs=0.03)
        assert detected.seconds == pytest.approx(4.6, abs=0.1)
        assert max(np.abs(segment).max() for segment in detected.segments) <= 1


def test_a_long_recording_gives_the_same_speech_in_little_memory(tmp_path, monkeypatch):
    samples = sound(conversation(20), rate=48000)
    session = session_of(tmp_path, np.stack([samples, samples], axis=1), rate=48000)
    monkeypatch.setattr(speech, "LONGEST_SEGMENT_SECONDS", 2)
    whole = read_speech(session, AUDIO)
    monkeypatch.setattr(speech, "_KEPT_SAMPLES", 0)
    tracemalloc.start()
    streamed = read_speech(session, AUDIO)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(np.concatenate(whole.segments), np.concatenate(streamed.segments))
    assert peak < 1.7 * sum(segment.nbytes for segment in streamed.segments)


def test_the_telephone_band_is_a_setting(tmp_path):
    participant = read_speech(session_of(tmp_path, sound(), ROWS), AudioSettings(rate=8000))
    assert [len(segment) for segment in participant.segments] == [16000, 8000]


def test_segments_past_the_end_are_refused(tmp_path):
    with pytest.raises(IvecError, match=r"run to 9\.0 s"):
        read_speech(replace(session_of(tmp_path, sound(), ROWS), segments=(Segment(2, 9),)), AUDIO)


def test_the_hash_knows_a_recording_in_any_lossless_container(tmp_path):
    original = session_of(tmp_path, sound(), ROWS)
    soundfile.write(tmp_path / "b.flac", soundfile.read(tmp_path / "a.wav", dtype="int16")[0], RATE)
    digest = recording_hash(pickle.loads(pickle.dumps(original)))
    assert recording_hash(opened(tmp_path / "b.flac")) == digest
    assert recording_hash(session_of(tmp_path, sound(seed=1))) != digest


@pytest.mark.parametrize(
    ("gains", "expected"), [((1,), "7af001216a39cf1e6b009724acf67ddf"), ((1, -1), "fdbb6459edb852eaf1f99edb70066e88")]
)
def test_the_hashes_that_stored_models_hold_do_not_change(tmp_path, gains, expected):
    ramp = (np.arange(3 * RATE) * 37 % 2001 - 1000).astype(np.int16)
    session = session_of(tmp_path, np.stack([gain * ramp for gain in gains], axis=1))
    assert recording_hash(session) == expected


def test_a_single_session_has_the_segments_that_its_corpus_gave(tmp_path):
    files = session_files(300, [*ROWS, (3, 3.5, "Ellie", "mhm"), (6, 7, "Participant", "<sync>")])
    folder = write(daic(tmp_path / "corpus", {300: 3}) / "300_P", files)
    write_zip(tmp_path / "300_P.zip", files)
    write_zip(tmp_path / "renamed.zip", files)
    expected = by_name(read(tmp_path / "corpus"))["300"]
    for path in (folder, folder / "300_AUDIO.wav", tmp_path / "300_P.zip", tmp_path / "renamed.zip"):
        session = opened(path)
        assert (session.name, session.segments, session.speech_source) == ("300", expected.segments, "turns")


def test_a_transcript_can_be_named_or_ignored(tmp_path):
    write(tmp_path, {**session_files(300), "other.tsv": transcript(ROWS[:2])})
    assert spans(opened(tmp_path / "300_AUDIO.wav", transcript=tmp_path / "other.tsv")) == [(2, 4)]
    ignored = opened(tmp_path / "300_AUDIO.wav", all_speech=True)
    assert (ignored.speech_source, ignored.needs_vad, spans(ignored)) == ("unattributed", True, [(0, 6)])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": ""}, "holds no recording"),
        ({"a.wav": "", "b.wav": ""}, "holds 2 recordings"),
        ({"a.wav": "", "a.rttm": "", "a.TextGrid": ""}, "--transcript"),
        ({"a.wav": wav(sound()[:RATE]), "a.csv": transcript()}, "shorter than its transcript"),
        ({"a.wav": wav(np.zeros(RATE))}, "silent"),
    ],
)
def test_bad_single_sessions_are_refused(tmp_path, files, cause):
    with pytest.raises(IvecError, match=cause):
        opened(write(tmp_path, files))


@pytest.mark.slow
def test_scoring_imports_nothing_slow():
    code = "import sys, ivec.corpus.session_files, ivec.corpus.speech, ivec.audio.quality; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "sklearn", "pandas", "numba", "librosa", "av"} & set(loaded)
