"""A mistake that many sessions share is said once, and the advice is something that can be done."""

import re

import pytest
from corpus.builders import AUDIO, ROWS, read, sound, transcript, wav, write

from ivec.corpus.problems import Problem, say_once
from ivec.corpus.settings import CorpusSettings
from ivec.errors import IvecError
from ivec.screening.check import check_corpus

ROW_COUNT = 128
ANONYMOUS = [(start, stop, f"SPEAKER_0{int(speaker == 'Ellie')}", text) for start, stop, speaker, text in ROWS]


def study(folder, header, row, count=ROW_COUNT):
    """Write a table in which `row` is formatted with each session's number and its parity."""
    rows = [row.format(number=number, parity=number % 2) for number in range(count)]
    return write(folder, {"sessions.csv": "\n".join([header, *rows, ""])})


@pytest.fixture
def folder(tmp_path):
    files = {"a.wav": wav(sound()), "silent.wav": wav(0 * sound()), "anonymous.csv": transcript(ANONYMOUS)}
    return write(tmp_path / "our study (2020)", files)


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("session,audio,label", "s{number},a.wav,group{number}", "the label 'group0' is not"),
        ("session,audio,score", "s{number},a.wav,3{number}", "lies outside"),
        ("session,audio,label,gender", "s{number},a.wav,{parity},{parity}", "is a code"),
        ("session,audio,label,split", "s{number},a.wav,{parity},fold {parity}", "the split is"),
        ("session,audio,label", "s{number},old place/take {number}.wav,{parity}", "take 0.wav"),
        ("session,audio,label", "s{number},silent.wav,{parity}", "silent where speech should be"),
        ("session,audio,label", ",a{number}.wav,{parity}", "has no session name"),
        ("session,audio,label,transcript", "s{number},a.wav,{parity},anonymous.csv", "SPEAKER_00"),
    ],
)
def test_a_mistake_in_every_row_is_said_once_without_advice_to_exclude(folder, header, row, cause):
    with pytest.raises(IvecError) as refusal:
        read(study(folder, header, row))
    message = str(refusal.value)
    assert message.count(cause) == 1
    assert f"occurs {ROW_COUNT} times" in message
    assert "\n" not in message
    assert "--exclude" not in message
    assert check_corpus(CorpusSettings(path=str(folder)), AUDIO).problems == [message]


def test_speakers_in_two_splits_are_said_once(folder):
    row = "a{number},a.wav,{parity},p{number},train\nb{number},a.wav,{parity},p{number},dev"
    with pytest.raises(IvecError, match=r"^Speaker p0 is in two splits.*occurs 20 times"):
        read(study(folder, "session,audio,label,speaker,split", row, count=20))


def test_a_warning_about_every_recording_is_said_once(tmp_path):
    steady_noise = {f"{number}.wav": wav(sound([], seconds=8, seed=number) * 100) for number in range(6)}
    write(tmp_path, steady_noise | {"turns.csv": transcript([(0, 8, "Participant", "words")])})
    study(tmp_path, "session,audio,label,transcript", "s{number},{number}.wav,{parity},turns.csv", count=6)
    (warning,) = check_corpus(CorpusSettings(path=str(tmp_path)), AUDIO).warnings
    assert "occurs 6 times" in warning


def test_the_advised_exclusion_lets_the_corpus_be_read(folder):
    rows = [f"s{number},{'absent' if number < 4 else 'a'}.wav,{number % 2}" for number in range(12)]
    write(folder, {"sessions.csv": "\n".join(["session,audio,label", *rows])})
    with pytest.raises(IvecError, match="occurs 4 times") as refusal:
        read(folder, exclude=("s11",))
    advised = re.search(r"--exclude (\S+)$", str(refusal.value))[1].split(",")
    assert advised == ["s0", "s1", "s11", "s2", "s3"]
    assert len(read(folder, exclude=tuple(advised)).splits["train"]) == 7


def test_excluding_the_whole_training_set_is_not_advised(folder):
    table = "session,audio,label,split\nx,absent.wav,0,train\ny,a.wav,0,dev\nz,a.wav,1,dev\n"
    with pytest.raises(IvecError, match=r"absent\.wav") as refusal:
        read(write(folder, {"sessions.csv": table}))
    assert "--exclude" not in str(refusal.value)


def test_different_mistakes_stay_apart_and_in_order():
    names = ["ann", "bob", "cy"]
    silent = [Problem(f"/data/my study/{name}.wav is silent. Check it.", name) for name in names]
    cut = [Problem(f"/data/my study/{name}.wav is truncated. Check it.", name) for name in names[:2]]
    assert say_once([silent[0], *cut, *silent[1:]], names) == [
        "/data/my study/ann.wav is silent. Check it. This occurs 3 times in all; also in bob, cy.",
        *(problem.message for problem in cut),
    ]


def test_a_summary_shows_a_few_of_the_other_values():
    problems = [Problem(f"The label 'grade {letter}' is unknown.", "") for letter in "abcdefgh"]
    assert say_once(problems, []) == [
        "The label 'grade a' is unknown. This occurs 8 times in all; "
        "other values are 'grade b', 'grade c', 'grade d', 'grade e', 'grade f' and 2 more."
    ]
