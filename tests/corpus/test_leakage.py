import pytest
from corpus.builders import bare_session, daic, read, sound, wav, write

from ivec.corpus.leakage import ambiguous_names, check_no_shared_speakers, exact_copies, refuse_leaks, shared_speakers
from ivec.errors import IvecError
from ivec.screening.screen import Screening


def test_a_speaker_may_recur_within_a_split_but_not_in_another():
    splits = {
        "train": [bare_session("a1", speaker="ann"), bare_session("a2", speaker="ann")],
        "dev": [bare_session("b1", speaker="bob")],
    }
    assert shared_speakers(splits) == []
    splits["test"] = [bare_session("a3", speaker="ann")]
    (leak,) = shared_speakers(splits)
    assert (leak.shared, leak.later_sessions) == ("ann", ["a3"])
    with pytest.raises(IvecError, match=r"same speaker.*a2 \(train\) and a3 \(test\)"):
        check_no_shared_speakers(splits)


def test_a_copied_recording_is_refused_and_one_of_the_same_length_is_not(tmp_path):
    daic(tmp_path, {300: 3, 301: 12}, {302: 4})
    refuse_leaks("recording", exact_copies(read(tmp_path).splits))
    write(tmp_path, {"302_P/302_AUDIO.wav": wav(sound(seed=301))})
    with pytest.raises(IvecError, match=r"same recording.*301 \(train\) and 302 \(dev\)"):
        refuse_leaks("recording", exact_copies(read(tmp_path).splits))


def test_speakers_linked_by_a_chain_of_shared_recordings_are_one_group():
    recordings = {"a1": "x", "c1": "y", "b1": "x", "b2": "y", "d1": "z"}
    groups = Screening(hashes=recordings).people([bare_session(name, speaker=name[0]) for name in recordings])
    assert groups["a"] == groups["b"] == groups["c"] != groups["d"]


def test_names_that_differ_in_case_or_leading_zeros_are_ambiguous():
    names = ["p01", "P1", "p10", "p100", "007", "7", "1.05", "1.5", "0"]
    assert ambiguous_names(names) == [["007", "7"], ["P1", "p01"]]
