"""Who speaks when in one recording."""

from itertools import product

import numpy as np
import pytest
import soundfile
import soxr
from diarization.conversations import RATE, converse, error_rate, person, record, save

from ivec.audio.source import AudioSource
from ivec.diarization.diarize import diarize
from ivec.diarization.frames import measure, read_frames
from ivec.diarization.roles import assign_roles
from ivec.diarization.speech import find_speech
from ivec.diarization.training import train_diarizer
from ivec.diarization.turns import turns_of_blocks
from ivec.diarization.voices import forward_backward

PAIR = {"A": person(1), "B": person(2)}


def alone(recording, **options):
    """Diarize with what the recording itself teaches."""
    return assign_roles(diarize(train_diarizer([recording]), recording, **options), []).diarization


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_voices_are_counted_and_followed(tmp_path, count, seed):
    people = {name: person(3 * seed + name) for name in range(1, count + 1)}
    recording, truth = record(tmp_path / "talk.wav", people, seed=seed, seconds=60)
    found = alone(recording)
    assert found.num_voices == count
    assert list(dict.fromkeys(found.voices)) == list(range(count))
    assert error_rate(truth, found.turns) < 0.03


@pytest.mark.parametrize("speakers", [1, 2, 4])
def test_the_number_of_speakers_can_be_given(tmp_path, speakers):
    recording, _ = record(tmp_path / "talk.wav", {name: person(name) for name in range(4)}, seconds=60)
    assert alone(recording, speakers=speakers).num_voices == speakers


def test_a_speaker_who_says_little_is_found(tmp_path):
    recording, truth = record(tmp_path / "talk.wav", PAIR, seconds=90, pace=[1, 6])
    assert error_rate(truth, alone(recording).turns) < 0.03


def test_the_rate_and_the_gain_change_no_turn(tmp_path):
    tracks, _ = converse(PAIR, seconds=70)  # A recording is read a minute at a time.
    usual = alone(save(tmp_path / "usual.wav", tracks.sum(axis=0)))
    other = alone(save(tmp_path / "other.flac", 2.5 * soxr.resample(tracks.sum(axis=0), RATE, 44100), 44100))
    assert error_rate(usual.turns, other.turns, by_name=True) < 0.01


def test_frames_do_not_depend_on_how_a_recording_is_read(tmp_path):
    recording, _ = record(tmp_path / "talk.wav", PAIR, seconds=65)
    whole = measure(soundfile.read(recording.path, dtype="float32")[0])
    np.testing.assert_allclose(read_frames(recording).log_mel, whole.log_mel, atol=1e-3)


def other_sounds(rng):
    time = np.arange(10 * RATE) / RATE
    notes = np.repeat(220 * 2 ** (rng.integers(12, size=25) / 12), len(time) // 25)
    melody = sum(np.sin(2 * np.pi * harmonic * np.cumsum(notes) / RATE) / harmonic for harmonic in range(1, 8))
    return {
        "knocks": 0.3 * rng.normal(size=len(time)) * np.exp(-20 * (time % 0.7)),
        "hiss": 0.1 * rng.normal(size=len(time)),
        "piano": 0.2 * melody * np.exp(-5 * (time % 0.4)),
        "organ": 0.1 * melody + 0.1 * np.sin(2 * np.pi * 110 * time),
        "hum": 0.2 * np.sign(np.sin(2 * np.pi * 100 * time)),
    }


@pytest.mark.parametrize("sound", other_sounds(np.random.default_rng(0)))
def test_other_sound_is_not_speech(tmp_path, sound):
    noise = other_sounds(np.random.default_rng(0))[sound]
    speech, pause = converse(PAIR, seconds=15)[0].sum(axis=0), np.zeros(2 * RATE)
    found = find_speech(read_frames(save(tmp_path / "mixed.wav", np.concatenate([noise, pause, speech]))))
    assert found[:1000].mean() < 0.02
    assert found[1200:].mean() > 0.6


@pytest.mark.parametrize("length", [1, 399, 800, 3 * RATE, 20 * RATE])
def test_a_recording_without_speech_has_no_voice(tmp_path, length):
    soundfile.write(tmp_path / "silence.wav", np.zeros(length), RATE)
    assert alone(AudioSource(str(tmp_path / "silence.wav")), speakers=2).turns == []


@pytest.mark.parametrize(("crosstalk", "gain"), [(0, 1), (0.15, 1), (0.1, 0.2)])
def test_a_channel_for_each_speaker_tells_even_one_voice_from_itself(tmp_path, crosstalk, gain):
    tracks, truth = converse({"A": person(1), "B": person(1)})
    tracks[0, 10 * RATE : 20 * RATE] = tracks[1, 10 * RATE : 20 * RATE] = 0
    tracks[:, 11 * RATE : 14 * RATE] = [0.3 * person(1).speak(4, np.random.default_rng(n))[: 3 * RATE] for n in (1, 2)]
    found = alone(save(tmp_path / "stereo.wav", (tracks[::-1] + crosstalk * tracks).T * [1, gain]))
    assert found.channels == (1, 0)
    assert error_rate(truth[-6:], [turn for turn in found.turns if turn[1] > truth[-6][0]]) < 0.03
    assert {voice for start, stop, voice in found.turns if start < 12.5 < stop} == {0, 1}


@pytest.mark.parametrize("second", [lambda mix: mix, lambda mix: 0.3 * np.roll(mix, 9), np.zeros_like])
def test_channels_that_hear_the_same_are_mixed(tmp_path, second):
    tracks, truth = converse(PAIR)
    found = alone(save(tmp_path / "stereo.wav", np.column_stack([tracks.sum(axis=0), second(tracks.sum(axis=0))])))
    assert found.channels == ()
    assert error_rate(truth, found.turns) < 0.03


def test_overlap_is_marked_where_the_voice_changes_without_a_pause():
    starts, stops = np.array([0, 100, 250, 400, 700]), np.array([100, 200, 400, 500, 800])
    spans, voices = turns_of_blocks(starts, stops, np.array([0, 0, 0, 1, 0]), length=802)
    assert spans.tolist() == [[0, 4.25], [3.75, 5.05], [6.95, 8.02]]
    assert voices.tolist() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_the_posteriors_are_sums_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    scores, changes = rng.normal(0, 2, (6, 3)), rng.uniform(0.01, 0.9, 6)
    expected = np.zeros((6, 3))
    for path in map(np.array, product(range(3), repeat=6)):
        steps = changes[1:] / 3 + (1 - changes[1:]) * (path[1:] == path[:-1])
        expected[np.arange(6), path] += np.exp(scores[np.arange(6), path].sum()) * steps.prod()
    np.testing.assert_allclose(forward_backward(scores, changes), expected / expected[0].sum(), atol=2e-6)


@pytest.mark.parametrize("speakers", [0, 2])
@pytest.mark.parametrize("stereo", [False, True])
def test_a_very_long_recording_keeps_its_voices_from_part_to_part(tmp_path, monkeypatch, speakers, stereo):
    tracks, truth = converse(PAIR, seconds=118)
    tracks = np.pad(tracks, ((0, 0), (0, 40 * RATE)))  # Nobody speaks in the last part.
    recording = save(tmp_path / "talk.wav", tracks.T if stereo else tracks.sum(axis=0))
    monkeypatch.setattr("ivec.diarization.diarize.LONGEST_PART_SECONDS", 41)
    found = alone(recording, speakers=speakers)
    assert (found.num_voices, sorted(found.channels)) == (2, [0, 1] if stereo else [])
    assert error_rate(truth, found.turns) < 0.03
