from dataclasses import replace

import numpy as np
import pytest
from corpus.builders import AUDIO, by_name, read, sound, spans, wav, write, write_zip
from hypothesis import given, settings
from hypothesis import strategies as st

from ivec.audio.source import AudioSource
from ivec.corpus.discover import corpus_stamp
from ivec.corpus.kaldi.writing import read_data_dir, write_data_dir
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.speech import read_speech, recording_hash
from ivec.errors import IvecError

NAMES = st.text("ab1 /'\"=-_%#é\t", min_size=1, max_size=3)
SEGMENTS = st.builds(
    lambda start, length, text: Segment(start, start + length, text),
    st.floats(0, 1000),
    st.floats(0.001, 10),
    st.text(max_size=4) | st.sampled_from(["<s> #0", "50%20"]),
)
SOURCES = st.one_of(
    st.builds(
        lambda name, channel, offset: AudioSource(f"/audio/{name}", channel=channel, offset=offset),
        NAMES,
        st.sampled_from([None, 0, 1]),
        st.sampled_from([0, 17]),
    ),
    st.builds(lambda archive, name: AudioSource(archive, name), st.sampled_from(["/a b/it's.zip", "/a.tar.gz"]), NAMES),
    st.sampled_from([AudioSource("/ends in |"), AudioSource("/visit at 10:30")]),
)
SESSIONS = st.builds(
    Session,
    name=NAMES,
    speaker=NAMES,
    audio=SOURCES,
    duration=st.floats(0.1, 2000),
    segments=st.lists(SEGMENTS, min_size=1, max_size=3).map(lambda segments: tuple(sorted(segments))),
    speech_source=st.sampled_from(["turns", "unattributed"]),
    needs_vad=st.booleans(),
    label=st.sampled_from([None, 0, 1]),
    score=st.none() | st.floats(-100, 100),
    gender=st.sampled_from([None, "f", "m"]),
    extras=st.dictionaries(NAMES, st.text(max_size=3), max_size=2),
)


def assert_valid_for_kaldi(folder):
    files = {path.name: [line.split() for line in path.read_bytes().splitlines()] for path in folder.iterdir()}
    keys = {name: [fields[0] for fields in lines] for name, lines in files.items()}
    assert all(column == sorted(set(column)) for column in keys.values())
    assert files["utt2spk"] == sorted(files["utt2spk"], key=lambda fields: fields[::-1])
    assert files["utt2spk"] == [[utterance, fields[0]] for fields in files["spk2utt"] for utterance in fields[1:]]
    assert keys["segments"] == keys["text"] == keys["utt2spk"]
    assert sorted({fields[1] for fields in files["segments"]}) == keys["wav.scp"] == keys["reco2dur"]
    assert all(len(fields) == 4 and float(fields[3]) > float(fields[2]) for fields in files["segments"])
    assert keys.get("spk2gender", keys["spk2utt"]) == keys["spk2utt"]
    assert not {b"<s>", b"</s>", b"#0"} & {word for fields in files["text"] for word in fields[1:]}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(SESSIONS, min_size=1, max_size=4, unique_by=lambda session: session.name))
def test_any_sessions_round_trip_through_a_valid_directory(tmp_path_factory, sessions):
    folder = tmp_path_factory.getbasetemp() / "round-trip"
    write_data_dir(folder, sessions)
    written = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert_valid_for_kaldi(folder)
    assert read_data_dir(folder, CorpusSettings().target_of(), allow_pipes=False) == sorted(
        sessions, key=lambda session: session.name
    )
    write_data_dir(folder, sessions[::-1])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == written


@pytest.fixture
def edited(tmp_path):
    segments = (Segment(2, 4), Segment(4.5, 5.5))
    first = Session(
        name="a",
        speaker="a",
        audio=AudioSource("/a.wav"),
        duration=6,
        segments=segments,
        speech_source="turns",
        label=0,
    )
    write_data_dir(tmp_path, [first, replace(first, name="b", speaker="b", audio=AudioSource("/b.wav"))])

    def edit(file, old, new):
        path = tmp_path / file
        path.write_text(path.read_text().replace(old, new) if old else new)
        return {
            session.name: session
            for session in read_data_dir(tmp_path, CorpusSettings().target_of(), allow_pipes=False)
        }

    return edit


def test_edits_by_hand_are_honoured(edited):
    assert edited("reco2label", "a 0", "a 1")["a"].label == 1
    assert edited("wav.scp", "/a.wav", "/else where.wav")["a"].audio.path == "/else where.wav"
    assert spans(edited("segments", "a 2.0 4.0", "a 2.5 3")["a"]) == [(2.5, 3), (4.5, 5.5)]
    assert spans(edited("segments", "a-00001 a 4.5 5.5\n", "")["a"]) == [(2.5, 3)]
    assert spans(edited("utt2spk", "b-00000 b\n", "")["b"]) == [(4.5, 5.5)]
    assert list(edited("wav.scp", "b /b.wav\n", "")) == ["a"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("segments", "a-00000", "new", "new, which utt2spk lacks"),
        ("segments", "a-00000 a", "a-00000 c", "c, which wav.scp lacks"),
        ("segments", "2.0 4.0", "4.0 2.0", "runs from 4.0 to 2.0"),
        ("segments", "2.0 4.0", "6.001 -1", "starts at 6.001 s, when its recording is over"),
        ("segments", "2.0", "nan", "for a time"),
        ("spk2utt", "b b-00000 b-00001\n", "", "disagree"),
        ("spk2label", "", "a 1\n", "different labels"),
        ("reco2label", "b 0", "a 1", "more than one line for a"),
        ("reco2label", "b 0", "b maybe", "not 0, 1"),
        ("wav.scp", "/a.wav", "sox /a.wav -t wav - |", "--allow-pipes"),
    ],
)
def test_contradictory_edits_are_refused(edited, file, old, new, cause):
    with pytest.raises(IvecError, match=cause):
        edited(file, old, new)


@pytest.fixture
def recipe(tmp_path):
    write(tmp_path, {f"wav/{name}.wav": wav(sound(seed=seed)) for seed, name in enumerate(["r1", "r2", "r3"])})
    return write(
        tmp_path,
        {
            "train/wav.scp": "r2 wav/r2.wav\r\nr1 wav/r1.wav\r\n",
            "train/segments": "u3 r2 2 -1\nu2 r1 4.5 5.5\nu1 r1 2 4\n",
            "train/utt2spk": "u3 s2\nu1 s1\nu2 s1\n",
            "train/spk2score": "s1 3\ns2 12\n",
            "train/spk2gender": "s1 f\ns2 m\n",
            "dev/wav.scp": f"r3 {tmp_path}/wav/r3.wav\n",
            "dev/utt2spk": "r3 s3\n",
            "dev/utt2label": "r3 depressed\n",
        },
    )


def test_an_unsorted_kaldi_corpus_gives_a_session_per_recording(recipe):
    facts = [(s.name, s.speaker, s.label, s.gender, s.needs_vad, spans(s)) for s in by_name(read(recipe)).values()]
    assert facts == [
        ("r1", "s1", 0, "f", False, [(2, 4), (4.5, 5.5)]),
        ("r2", "s2", 1, "m", False, [(2, 6)]),
        ("r3", "s3", 1, None, True, [(0, 6)]),
    ]


def test_two_speakers_in_a_recording_are_two_sessions(recipe):
    write(recipe, {"train/utt2spk": "u1 s1\nu2 ellie\nu3 s2\n"})
    with pytest.raises(IvecError, match="--exclude r1-ellie"):
        read(recipe)
    assert spans(by_name(read(recipe, exclude=("r1-ellie",)))["r1-s1"]) == [(2, 4)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"dev/utt2spk": "r3 s1\n"}, "s1 is in two splits"),
        ({"dev/utt2label": ""}, "spk2label or spk2score"),
        ({"dev/utt2spk": "r3 s3\nr4 s3\n"}, "r4, which wav.scp lacks"),
        ({"train/segments": "u3 r2 2 9\nu2 r1 4.5 5.5\nu1 r1 2 4\n"}, "lasts 6.0 s"),
        ({"train/wav/r1.wav": "another"}, "Write the whole path"),
        ({"dev/trials": "r3 r9 target\n"}, "missing or excluded: r9"),
    ],
)
def test_bad_kaldi_corpora_are_refused(recipe, files, cause):
    with pytest.raises(IvecError, match=cause):
        read(write(recipe, files))


@pytest.fixture
def call(tmp_path):
    """Make a corpus of the two sides of one stereo recording, which also exist as mono files."""
    sides = {"left.wav": wav(sound(seed=1)), "right.wav": wav(sound(seed=2))}
    write(tmp_path, {**sides, "call.wav": wav(np.stack([sound(seed=1), sound(seed=2)], axis=1))})
    files = {
        "wav.scp": "a call.wav\nb call.wav\n",
        "segments": "a-1 a 2 4\nb-1 b 2 -1\n",
        "utt2spk": "a-1 a\nb-1 b\n",
        "spk2label": "a 0\nb 1\n",
        "reco2file_and_channel": "a call A\nb call B\n",
    }
    return write(tmp_path, files)


def speech_of(sessions):
    return [np.concatenate(read_speech(session, AUDIO).segments) for session in sessions]


def test_each_side_of_a_call_gets_its_own_channel(call):
    sessions = read(call).splits["train"]
    assert [session.audio.channel for session in sessions] == [0, 1]
    assert [session.audio for session in read_data_dir(call, CorpusSettings().target_of(), allow_pipes=False)] == [
        s.audio for s in sessions
    ]
    write_data_dir(call / "written", sessions)
    assert read_data_dir(call / "written", CorpusSettings().target_of(), allow_pipes=False) == sessions

    separate = read(write(call, {"wav.scp": "a left.wav\nb right.wav\n"})).splits["train"]
    assert [session.audio.channel for session in separate] == [None, None]
    np.testing.assert_equal(speech_of(sessions), speech_of(separate))


def test_a_channel_in_reco2channel_overrides_the_side(call):
    sessions = read(write(call, {"reco2channel": "a 1\nb 0\n"})).splits["train"]
    assert [session.audio.channel for session in sessions] == [1, 0]


@pytest.mark.parametrize(
    ("sides", "cause"), [("a call A\nb call C\n", "write b as"), ("a call A\n", "b, which reco2file_and_channel lacks")]
)
def test_an_unknown_side_is_refused(call, sides, cause):
    with pytest.raises(IvecError, match=cause):
        read(write(call, {"reco2file_and_channel": sides}))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_recordings_are_read_from_a_kaldi_archive(call, subtype):
    first, second = wav(sound(seed=1), subtype=subtype), wav(sound(seed=2), subtype=subtype)
    write(call, {"left.wav": first, "right.wav": second, "wav.ark": b"a " + first + b"b " + second})
    separate = read(write(call, {"wav.scp": "a left.wav\nb right.wav\n"})).splits["train"]
    archived = read(write(call, {"wav.scp": f"a wav.ark:2\nb wav.ark:{len(first) + 4}\n"})).splits["train"]
    np.testing.assert_equal(speech_of(archived), speech_of(separate))
    assert list(map(recording_hash, archived)) == list(map(recording_hash, separate))
    assert archived[0].audio.digest() != archived[1].audio.digest()

    with pytest.raises(IvecError, match=r"wav\.ark:\d+ is truncated"):
        read(write(call, {"wav.ark": b"a " + first + b"b " + second[:-1000]}))
    with pytest.raises(IvecError, match=r"wav\.ark:3 is not the start of a WAV file"):
        read(write(call, {"wav.scp": "a wav.ark:3\nb right.wav\n"}))


def test_commands_run_only_when_allowed(recipe):
    write(recipe, {"dev/wav.scp": f"r3 touch '{recipe}/ran'; cat '{recipe}/wav/r3.wav' |\n"})
    with pytest.raises(IvecError, match="--allow-pipes"):
        read(recipe)
    corpus_stamp(CorpusSettings(path=str(recipe)))
    assert not (recipe / "ran").exists()
    assert read_speech(by_name(read(recipe, allow_pipes=True))["r3"], AUDIO).seconds > 3
    with pytest.raises(IvecError, match="failed with status 3"):
        read(write(recipe, {"dev/wav.scp": "r3 exit 3 |\n"}), allow_pipes=True)


def test_an_archive_member_is_spelled_as_a_command_but_needs_no_permission(recipe):
    write_zip(recipe / "all.zip", {"r3.wav": wav(sound())})
    write(recipe, {"dev/wav.scp": "r3 unzip -p all.zip r3.wav |\n"})
    assert by_name(read(recipe))["r3"].audio == AudioSource(str(recipe / "all.zip"), "r3.wav")


def test_with_trials_each_utterance_is_a_session_and_needs_no_label(recipe):
    before = corpus_stamp(CorpusSettings(path=str(recipe)))
    corpus = read(write(recipe, {"dev/trials": "r3 r3 target\n", "train/spk2score": ""}))
    assert [(s.name, s.speaker) for s in corpus.splits["train"]] == [("u1", "s1"), ("u2", "s1"), ("u3", "s2")]
    assert corpus.trials == recipe / "dev" / "trials"
    assert corpus_stamp(CorpusSettings(path=str(recipe))) != before
