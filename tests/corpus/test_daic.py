import io
import shutil

import numpy as np
import pytest
from corpus.builders import (
    AUDIO,
    ROWS,
    by_name,
    daic,
    read,
    session_files,
    sound,
    spans,
    split_file,
    wav,
    write,
    write_tar,
    write_zip,
)

from ivec.corpus.speech import read_speech, recording_hash
from ivec.errors import IvecError

TRAIN = "train_split_Depression_AVEC2017.csv"


def test_archives_folders_and_loose_files_read_alike(tmp_path):
    samples = sound()
    write(tmp_path / "labels", split_file("train", {300: 3, 301: 12, 302: 4, 487: 15}))
    write(tmp_path / "300_P", session_files(300, samples=samples))
    write(tmp_path, session_files(301, samples=samples))
    write_zip(tmp_path / "302_P.zip", session_files(302, samples=samples))
    write_zip(tmp_path / "487_P.zip", {"._487_TRANSCRIPT.csv": b"\0\5\26\7", **session_files(487, samples=samples)})
    before = sorted(tmp_path.rglob("*"))
    corpus = read(tmp_path)
    sessions = corpus.splits["train"]
    assert (corpus.kind, corpus.official, corpus.synthetic) == ("daic-woz", True, False)
    facts = [(session.name, session.label, session.score, session.gender) for session in sessions]
    assert facts[:2] == [("300", 0, 3, "f"), ("301", 1, 12, "m")]
    assert [spans(session) for session in sessions] == [[(2, 4), (4.5, 5.5)]] * 4
    assert len({np.concatenate(read_speech(session, AUDIO).segments).tobytes() for session in sessions}) == 1
    assert len(set(map(recording_hash, sessions))) == 1
    assert any("1 macOS side file" in note for note in corpus.notes)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_unpacked_correction_wins_over_the_archive(tmp_path):
    write(tmp_path, split_file("train", {300: 3}))
    write_zip(tmp_path / "300_P.zip", session_files(300))
    write(tmp_path, {"300_TRANSCRIPT.csv": session_files(300, ROWS[:2])["300_TRANSCRIPT.csv"]})
    assert spans(by_name(read(tmp_path))["300"]) == [(2, 4)]


def test_two_different_copies_of_a_file_are_refused(tmp_path):
    write(daic(tmp_path, {300: 3}) / "backup", session_files(300, ROWS[:2]))
    with pytest.raises(IvecError, match="either could be meant"):
        read(tmp_path)


class Unseekable(io.BytesIO):
    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("buffer_type", [io.BytesIO, Unseekable])
def test_the_truncated_archive_is_named_with_what_it_lost(tmp_path, buffer_type):
    audio, transcript = session_files(440).items()
    hog = ("440_CLNF_hog.bin", np.random.default_rng(0).bytes(50_000))
    buffer = buffer_type()
    write_zip(buffer, dict([audio, ("440_CLNF_gaze.txt", "frame"), hog, ("440_COVAREP.csv", "0"), transcript]))
    write(daic(tmp_path, {300: 3}), {**split_file("dev", {440: 19}), "440_P.zip": buffer.getvalue()[:-20_000]})
    with pytest.raises(IvecError, match=r"(?s)440_P.zip is truncated.*lost its transcript, covarep.*--exclude 440"):
        read(tmp_path)
    assert list(by_name(read(tmp_path, exclude=("440",)))) == ["300"]

    corpus = read(write(tmp_path, dict([transcript])))
    assert read_speech(by_name(corpus)["440"], AUDIO).seconds == 3
    assert any("440_P.zip is truncated" in note and "gaze" not in note for note in corpus.notes)


def test_every_problem_is_listed_at_once(tmp_path):
    daic(tmp_path, dict.fromkeys(range(300, 310), 3))
    shutil.rmtree(tmp_path / "301_P")
    write(tmp_path / "302_P", {"302_AUDIO.wav": wav(sound())[:50_000]})
    write(tmp_path / "303_P", {"303_AUDIO.wav": wav(sound()[:32_000])})
    write(tmp_path / "304_P", {"304_TRANSCRIPT.csv": ""})
    write(tmp_path / "305_P", {"305_AUDIO.wav": wav(sound() * 0)})
    with pytest.raises(IvecError) as refusal:
        read(tmp_path)
    for cause in ("no 301_AUDIO.wav", "truncated", "shorter than its transcript", "It is empty", "silent"):
        assert cause in str(refusal.value)
    assert str(refusal.value).endswith("--exclude 301,302,303,304,305")


def test_archives_without_split_files_name_the_downloads(tmp_path):
    write_zip(tmp_path / "300_P.zip", session_files(300))
    with pytest.raises(IvecError, match=f"Download {TRAIN}, dev_split"):
        read(tmp_path)


def test_a_participant_in_two_splits_is_refused(tmp_path):
    with pytest.raises(IvecError, match="300: it is in two splits"):
        read(daic(tmp_path, {300: 3, 301: 4}, {300: 3}))


def test_a_label_that_contradicts_its_score_is_corrected_unless_kept(tmp_path):
    daic(tmp_path, {409: 10})
    (tmp_path / TRAIN).write_text((tmp_path / TRAIN).read_text().replace("409,1,10", "409,0,10"))
    corrected, kept = read(tmp_path), read(tmp_path, keep_labels=True)
    assert (by_name(corrected)["409"].label, by_name(kept)["409"].label) == (1, 0)
    assert corrected.notes[0].startswith("Corrected 1 label") and kept.notes[0].startswith("Kept as distributed")


def test_test_labels_come_from_the_full_file_and_are_never_assumed(tmp_path):
    write(daic(tmp_path, {300: 3}), {**session_files(301), "train_split_Depression_AVEC2017_original.csv": "old"})
    for withheld in ("participant_ID,Gender\n301,1\n", "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender\n301,-1,-1,1\n"):
        (session,) = read(write(tmp_path, {"test_split_Depression_AVEC2017.csv": withheld})).splits["test"]
        assert (session.label, session.score, session.gender) == (None, None, "m")
    full = "Participant_ID,PHQ_Binary,PHQ_Score,Gender\r\r\n301,1,14,1\r\r\n,,,\r\r\n"
    (session,) = read(write(tmp_path, {"full_test_split.csv": full})).splits["test"]
    assert (session.label, session.score) == (1, 14)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("Participant_ID,Gender\n300,1\n", "neither a PHQ8_Binary"),
        ("Participant_ID,PHQ8_Binary,PHQ8_Score\n300,,\n", "no label or score"),
        ("Participant_ID,PHQ8_Binary,PHQ8_Score\n300,1,99\n", "outside 0 to 24"),
        ("Participant_ID,PHQ8_Binary,PHQ8_Score\n300,0,1\n300,0,2\n", "disagree on its score"),
    ],
)
def test_bad_split_files_are_refused(tmp_path, table, cause):
    with pytest.raises(IvecError, match=cause):
        read(write(daic(tmp_path, {300: 3}), {TRAIN: table}))


def test_a_session_that_no_split_lists_is_mentioned(tmp_path):
    notes = read(write(daic(tmp_path, {300: 3}), session_files(301))).notes
    assert "Left out 1 session(s) that no split file lists: 301." in notes


def test_e_daic_as_downloaded(tmp_path):
    rows = [(1, 2), (3, 4), (6, 5), (0, 7), (8, 9), (9.5, 60)]
    text = "Start_Time,End_Time,Text,Confidence\r\n" + "".join(f'{a},{b}," well, yes",0.9\r\n' for a, b in rows)
    samples = sound([(a, a + 1, "Participant", "") for a in (1, 3, 6, 8)], seconds=10, rate=48000)
    files = {"600_AUDIO.wav": wav(samples, 48000), "600_Transcript.csv": text.encode(), "features/600_x.csv": b""}
    write_tar(tmp_path / "600_P.tar.gz", {f"600_P/{name}": content for name, content in files.items()})
    header = "Participant_ID,Gender,PHQ_Binary,PHQ_Score,PCL-C (PTSD),PTSD Severity\r\n"
    corpus = read(write(tmp_path / "labels", {"train_split.csv": header + "600,female ,0,13,,\r\n"}).parent)
    (session,) = corpus.splits["train"]
    assert (corpus.kind, corpus.official) == ("e-daic", False)
    assert (session.speech_source, session.label, session.gender) == ("unattributed", 1, "f")
    assert spans(session) == [(1, 2), (3, 4), (4, 7), (8, 9), (9.5, 10)]
    assert read_speech(session, AUDIO).seconds == pytest.approx(4.1, abs=0.1)


def test_an_e_daic_transcript_in_daic_woz_is_read_by_its_header(tmp_path):
    text = "Start_Time,End_Time,Text,Confidence\n2,4,fine,0.9\n"
    write(daic(tmp_path, {300: 3}) / "300_P", {"300_TRANSCRIPT.csv": text})
    session = by_name(read(tmp_path))["300"]
    assert (spans(session), session.speech_source) == ([(2, 4)], "unattributed")
