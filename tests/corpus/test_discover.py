import os

import pytest
import soundfile
from corpus.builders import RATE, ROWS, by_name, daic, read, sound, spans, split_file, transcript, wav, write
from corpus.transcripts.writers import lines, workbook

from ivec.corpus.discover import corpus_stamp
from ivec.corpus.settings import CorpusSettings
from ivec.errors import IvecError


def test_a_folder_with_a_workbook_is_a_study_unless_it_also_has_the_csv(tmp_path):
    sheet = [["session", "audio", "label", "transcript"], ["ann", "a.wav", 1, "a.srt"]]
    captions = lines("", "{n}\n{srt}\n{who}: {text}\n\n", ROWS)
    write(tmp_path, {"sessions.xlsx": workbook({"Sheet1": sheet}), "a.wav": wav(sound()), "a.srt": captions})
    assert spans(by_name(read(tmp_path))["ann"]) == [(2, 4), (4.5, 5.5)]
    write(tmp_path, {"sessions.csv": "session,audio,label\nbob,a.wav,0\n"})
    assert list(by_name(read(tmp_path))) == ["bob"]


def test_daic_recordings_may_have_any_format_and_a_lossless_one_wins(tmp_path):
    write(tmp_path, split_file("train", {300: 3}) | {"300_TRANSCRIPT.csv": transcript()})
    for name in ("300_AUDIO.ogg", "300_AUDIO.flac"):
        soundfile.write(tmp_path / name, sound(), RATE)
        assert by_name(read(tmp_path))["300"].audio.file.name == name


def test_a_note_that_many_sessions_share_is_said_once(tmp_path):
    rows = [(start, stop, speaker if start < 4 else "", text) for start, stop, speaker, text in ROWS]
    table = "session,audio,label,transcript\n" + "".join(f"s{number},a.wav,0,a.csv\n" for number in range(12))
    corpus = read(write(tmp_path, {"sessions.csv": table, "a.wav": wav(sound()), "a.csv": transcript(rows)}))
    (note,) = [note for note in corpus.notes if "unnamed turn" in note]
    assert "occurs 12 times" in note


def test_a_mistyped_exclusion_is_refused(tmp_path):
    with pytest.raises(IvecError, match="Did you mean 300"):
        read(daic(tmp_path, {300: 3}), exclude=("3000",))


def test_the_stamp_follows_the_files_in_use_and_no_others(tmp_path):
    settings = CorpusSettings(path=str(daic(tmp_path, {300: 3})))
    stamps = [corpus_stamp(settings)]
    write(tmp_path, {"notes.txt": "x", "exp/config.toml": "", "exp/copies/300_AUDIO.wav": "x"})
    assert corpus_stamp(settings) == stamps[0]
    for change in (
        lambda: os.utime(tmp_path / "300_P" / "300_AUDIO.wav", ns=(1, 1)),
        lambda: write(tmp_path, split_file("dev", {301: 3})),
        (tmp_path / "300_P" / "300_TRANSCRIPT.csv").unlink,
    ):
        change()
        stamps.append(corpus_stamp(settings))
    assert len(set(stamps)) == 4


@pytest.mark.parametrize(("place", "cause"), [("", "holds no corpus"), ("absent", "does not exist")])
def test_a_path_that_is_no_corpus_is_refused(tmp_path, place, cause):
    with pytest.raises(IvecError, match=cause):
        read(tmp_path / place)
