import tarfile
from dataclasses import replace

import pytest
from corpus.builders import AUDIO, by_name, read, session_files, split_file, write, write_tar, write_zip

from ivec.corpus.session_files import open_session
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_beside, attach_tables, unpack_tables
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.screening.check import check_corpus

KINDS = list(COLUMNS)
E_DAIC = b"frame, timestamp, confidence, success, pose_Rx, gaze_0_x, eye_lmk_x_67, AU01_r\n"


def tables(root, *roots, kinds=KINDS):
    sessions = attach_tables(list(by_name(read(root)).values()), kinds, [root, *roots])
    return {session.name: session.tables for session in sessions}


def contents(files):
    return {kind: file.read(999) for kind, file in files.items()}


@pytest.fixture
def mixed(tmp_path):
    write(tmp_path, split_file("train", {"300": 3, "301": 12, "302": 3, "303": 12}, official=False))
    write(tmp_path / "300_P", session_files("300") | {"300_COVAREP.csv": b"300", "300_CLM_pose.txt": b"pose"})
    for name in ("301", "302"):
        packed = {f"._{name}_COVAREP.csv": b"side", f"{name}_COVAREP.csv": name, f"{name}_CLNF_pose.txt": b"pose"}
        write_zip(tmp_path / f"{name}_P.zip", packed | (session_files(name) if name == "301" else {}))
    write(tmp_path, session_files("302") | session_files("303"))
    write(tmp_path, {"303_COVAREP.csv": b"303", "303_CLNF_pose.txt": b"pose"})
    return tmp_path


def test_tables_are_found_in_every_layout(mixed):
    for name, files in tables(mixed, mixed / "not yet there").items():
        assert contents(files) == {"covarep": name.encode(), "pose": b"pose"}


@pytest.mark.parametrize("given", ["300_P", "300_P/300_AUDIO.wav", "301_P.zip", "302_AUDIO.wav", "303_AUDIO.wav"])
def test_one_session_has_the_tables_that_it_has_in_its_corpus(mixed, given):
    session = open_session(mixed / given, transcript=None, all_speech=False, audio=AUDIO)
    assert attach_beside(session, KINDS, mixed / given).tables == tables(mixed)[session.name]


def test_an_unpacked_table_wins_and_two_that_differ_are_refused(mixed):
    write(mixed, {"301_P/301_COVAREP.csv": b"mended", "300_COVAREP.csv": b"300"})
    assert contents(tables(mixed)["301"])["covarep"] == b"mended"
    write(mixed, {"300_COVAREP.csv": b"other"})
    with pytest.raises(IvecError, match=r"300_COVAREP.csv differ"):
        tables(mixed)
    assert len(tables(mixed, kinds=["pose"])) == 4


def test_openface_stands_in_for_the_kinds_whose_columns_it_has(mixed):
    write(mixed, {"300_P/features/300_OpenFace2.1.0_Pose_gaze_AUs.csv": E_DAIC})
    by_kind = contents(tables(mixed)["300"])
    assert by_kind == {"covarep": b"300", "pose": b"pose", "gaze": E_DAIC, "action_units": E_DAIC}


def test_of_many_tars_one_is_opened_and_a_kind_that_none_has_is_not_attached(tmp_path, monkeypatch):
    names = [str(number) for number in range(600, 606)]
    write(tmp_path, split_file("train", dict.fromkeys(names, 3), official=False))
    for name in names:
        write_tar(
            tmp_path / f"{name}_P.tar.gz", session_files(name) | {f"{name}_P/features/{name}_OpenFace.csv": E_DAIC}
        )
    sessions, opened, real = list(by_name(read(tmp_path)).values()), [], tarfile.open
    monkeypatch.setattr(tarfile, "open", lambda **options: opened.append(1) or real(**options))
    attach_tables(sessions, ["pose", "gaze"], [tmp_path])
    assert len(opened) == 1
    for session in attach_tables(sessions, KINDS, [tmp_path]):
        assert set(session.tables) == {"pose", "gaze", "action_units"}
        file, data = unpack_tables(session.tables["pose"], ["pose"])["pose"]
        assert (file.name, data) == (f"{session.name}_OpenFace.csv", E_DAIC)


def test_a_study_and_a_kaldi_directory_have_their_tables_beside_the_audio(tmp_path):
    sound = session_files("1")["1_AUDIO.wav"]
    write(tmp_path / "media", {"take_one.wav": sound, "take_one_formant.csv": b"a", "ann_openface.csv": E_DAIC})
    write(tmp_path, {"sessions.csv": "session,audio,label\nann,media/take_one.wav,1\n"})
    kaldi = {"wav.scp": f"ann {tmp_path}/media/take_one.wav\n", "utt2spk": "ann ann\n", "spk2label": "ann 1\n"}
    for root in (tmp_path / "sessions.csv", write(tmp_path / "data" / "train", kaldi).parent):
        assert contents(tables(root, kinds=["formant", "pose"])["ann"]) == {"formant": b"a", "pose": E_DAIC}
    ann = by_name(read(tmp_path / "sessions.csv"))["ann"]
    pair = attach_tables([ann, replace(ann, name="bob", speaker="bob")], ["formant", "pose"], [tmp_path])
    assert [session.tables for session in pair] == [{"pose": StoredFile(str(tmp_path / "media/ann_openface.csv"))}, {}]


def test_check_counts_the_tables_and_names_who_lacks_one(mixed):
    (mixed / "303_CLNF_pose.txt").unlink()
    findings = check_corpus(CorpusSettings(path=str(mixed)), AUDIO)
    assert "tables: 4 covarep, 3 pose" in findings.as_text()
    assert "1 session(s) have no NNN_CLNF_pose.txt: 303." in findings.warnings


def test_check_names_the_sessions_whose_table_has_no_rows(mixed):
    write(mixed, {"300_P/300_COVAREP.csv": "1,2\n3,4\n", "303_COVAREP.csv": "1,2\r3,4\r"})
    warnings = check_corpus(CorpusSettings(path=str(mixed)), AUDIO).warnings
    assert "2 session(s) have an empty NNN_COVAREP.csv: 301, 302." in warnings
