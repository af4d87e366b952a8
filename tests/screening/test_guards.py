"""Each guard fires on a planted fault, and stays quiet on honest data."""

import numpy as np
import pytest
import soundfile
import soxr
from corpus.builders import conversation, sound
from recipe.driver import metrics, refused, train, write_study

from ivec.audio.augment import compress
from ivec.audio.reading import open_recording
from ivec.audio.source import AudioSource
from ivec.audio.synthesis import RATE, Voice
from ivec.corpus.speech import Speech
from ivec.corpus.transcripts.sync import check_sync
from ivec.screening.fingerprints import find_copies
from ivec.screening.peaks import fingerprint_of
from ivec.screening.spectrogram import Spectrogram
from ivec.screening.voices import CEPSTRA, match_voices

pytestmark = pytest.mark.slow

ALTERATIONS = {
    "MP3": lambda samples: compress([samples], RATE, 24, 0)[0],
    "resampled": lambda samples: soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE),
    "trimmed and quieter": lambda samples: 0.3 * samples[RATE + 77 :],
}


@pytest.fixture(scope="module")
def recordings():
    rng = np.random.default_rng(0)
    spoken = [0.5 * Voice.draw(rng, female=bool(number % 2)).speak(8, rng) for number in range(28)]
    return [(samples + 1e-4 * rng.standard_normal(len(samples))).astype(np.float32) for samples in spoken]


def copies_among(recordings):
    return find_copies([fingerprint_of(Spectrogram.of(Speech([samples], [0.0], 0, 0))) for samples in recordings])


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_an_altered_copy_is_found_and_nothing_else(recordings, alteration):
    assert copies_among([*recordings, ALTERATIONS[alteration](recordings[3])]) == [(3, len(recordings))]


def speakers(rng, count):
    """Return a function that gives new frames of a speaker, who shifts each of eight phones in a way of their own."""
    phones, directions = 3 * rng.standard_normal((8, CEPSTRA - 1)), rng.standard_normal((40, 8, CEPSTRA - 1))
    voices = phones + 0.1 * np.tensordot(rng.standard_normal((count, 40)), directions, 1)
    return lambda number: voices[number, rng.integers(8, size=2000)] + rng.standard_normal((2000, CEPSTRA - 1))


@pytest.mark.parametrize("seed", range(5))
def test_one_voice_under_two_names_is_found_and_strangers_are_not(seed):
    speak = speakers(np.random.default_rng(seed), 50)
    training = {f"s{number}": speak(number) for number in range(40)} | {"twin": speak(7)}
    held_out = {f"s{number}": speak(number) for number in range(40, 50)} | {"leaked": speak(3)}
    matches = match_voices(training, [held_out])
    assert (matches.groups, matches.in_training) == ([["s7", "twin"]], {"leaked": "s3"})


def study_of(folder, recordings, labels, splits):
    for number, samples in enumerate(recordings):
        soundfile.write(folder / f"{number}.wav", samples, RATE)
    lines = [(f"s{number}", f"{number}.wav", *row) for number, row in enumerate(zip(labels, splits, strict=True))]
    return write_study(folder / "sessions.csv", "session,audio,label,split", lines)


def test_hiss_in_one_class_makes_the_result_unsound(recordings, tmp_path):
    rng, labels = np.random.default_rng(1), [number // 2 % 2 for number in range(len(recordings))]
    noises = [
        label * 0.1 * rng.standard_normal(len(samples)) for label, samples in zip(labels, recordings, strict=True)
    ]
    noisy = [samples + samples.std() * noise for samples, noise in zip(recordings, noises, strict=True)]
    study = study_of(tmp_path, noisy, labels, 16 * ["train"] + 12 * ["dev"])
    printed = train(study, tmp_path / "exp", "--set=augment.enabled=false").stdout
    result = metrics(tmp_path / "exp")["dev"]
    assert result["auc"] > 0.8
    assert result["controls"]["recording"]["explains"]
    assert not result["sound"]
    assert printed.index("The recording conditions can account") < printed.index("beats chance")


def test_a_dev_session_that_is_an_mp3_of_a_training_one_is_refused(recordings, tmp_path):
    with_copy = [*recordings[:15], ALTERATIONS["MP3"](recordings[0])]
    study = study_of(tmp_path, with_copy, 8 * [0, 1], 12 * ["train"] + 4 * ["dev"])
    assert "s0 (train) and s15 (dev)" in refused("run", "--corpus", study, "--exp", tmp_path / "exp", "--ivector-dim=4")


@pytest.mark.parametrize("seed", range(3))
def test_a_transcript_that_drifts_or_is_another_sessions_does_not_fit(tmp_path, seed):
    rows = conversation(90, seed)
    soundfile.write(tmp_path / "a.wav", sound(rows), RATE)

    def verdict(turns, stretch=1.0):
        own, others = (
            [(start * stretch, stop * stretch) for start, stop, speaker, _ in turns if speaker == name]
            for name in ("Participant", "Ellie")
        )
        with open_recording(AudioSource(str(tmp_path / "a.wav")), "mix") as recording:
            return check_sync(recording, own, others, thorough=True).verdict

    assert verdict(rows) == "fits"
    assert verdict(rows, 0.995) == "drifts"
    assert verdict(conversation(80, seed + 10)) in ("unrelated", "misfit")
