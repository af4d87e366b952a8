import functools
import itertools
import subprocess

import numpy as np
import pytest
import soundfile
from recipe.driver import ROOT, audio, ivec, members, metrics, refused, score

from ivec.corpus.session_files import open_session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import read_speech
from ivec.models import verification
from ivec.systems import ivector

pytestmark = pytest.mark.slow

SIZES = ["--num-gauss=16", "--ivector-dim=15", "--set=frontend.cmn=none"]


@pytest.fixture
def clips(corpus, tmp_path):
    root = tmp_path / "clips"
    for split in ("train", "dev"):
        (root / split).mkdir(parents=True)
        names = []
        for speaker, *_ in members(corpus, split):
            session = open_session(audio(corpus, speaker), transcript=None, all_speech=False, audio=AudioSettings())
            for index, clip in enumerate(
                np.array_split(np.concatenate(read_speech(session, AudioSettings()).segments), 4)
            ):
                names.append(f"{speaker}-{index}")
                soundfile.write(root / f"{names[-1]}.wav", clip, 16000)
        (root / split / "wav.scp").write_text("".join(f"{name} {root / name}.wav\n" for name in reversed(names)))
        (root / split / "utt2spk").write_text("".join(f"{name} {name[:-2]}\n" for name in names))
    pairs = itertools.combinations(reversed(names), 2)
    (root / "dev/trials").write_text("".join(f"{a} {b} {'non' * (a[:-2] != b[:-2])}target\n" for a, b in pairs))
    return root


def scores(exp):
    return [line.split() for line in (exp / "results/scores").read_text().splitlines()]


def test_the_recipe_scores_every_trial_in_order(clips, tmp_path):
    exp = tmp_path / "exp"
    subprocess.run([ROOT / "egs/verification/run.sh", "--corpus", clips, "--exp", exp, *SIZES], check=True)
    assert [row[:2] for row in scores(exp)] == [
        line.split()[:2] for line in (clips / "dev/trials").read_text().splitlines()
    ]
    assert metrics(exp)["eer"] == metrics(exp)["dev"]["eer"] < 20
    assert (exp / "results/det.png").read_bytes().startswith(b"\x89PNG")
    ivec("run", "--exp", exp, "--set=plda.scoring=cosine")
    assert metrics(exp)["eer"] < 30
    assert max(abs(float(row[2])) for row in scores(exp)) <= 1
    assert "verifies speakers" in score("--model", exp / "model.h5", next(clips.glob("*.wav")), status=1).stderr


def test_scores_are_calibrated_on_speakers_whom_t_has_not_heard(clips, tmp_path, monkeypatch):
    train_extractor, calibrate_trials, seen = ivector.train_extractor, ivector.calibrate_trials, {}

    @functools.wraps(train_extractor)
    def spy_on_t(splices, *inputs):
        seen["by T"] = {name[:-2] for name in splices.speech.names}
        return train_extractor(splices, *inputs)

    def spy_on_calibration(*inputs, **named):
        seen["in calibration"] = named["unheard"]
        return calibrate_trials(*inputs, **named)

    monkeypatch.setattr(verification, "FEWEST_TO_RESERVE", 12)
    monkeypatch.setattr(ivector, "train_extractor", spy_on_t)
    monkeypatch.setattr(ivector, "calibrate_trials", spy_on_calibration)
    shortcuts = "tv.shortlist=8", "tv.min_posterior=0.1", "tv.posterior_covariance=diagonal"
    ivec("run", "--corpus", clips, "--exp", tmp_path / "exp", *SIZES, *(f"--set={one}" for one in shortcuts))
    speakers = sorted(set((clips / "train/utt2spk").read_text().split()[1::2]))
    assert {speakers[number] for number in seen["in calibration"]} == set(speakers) - seen["by T"] != set()
    assert metrics(tmp_path / "exp")["eer"] < 25
    assert metrics(tmp_path / "exp")["cllr"] < 1


def test_a_speaker_can_be_enrolled_with_several_utterances(clips, tmp_path):
    speakers = dict(line.split() for line in (clips / "dev/utt2spk").read_text().splitlines())
    tests = [name for name in speakers if name.endswith("-0")]
    trials = [f"{speakers[a]} {b} {'non' * (a != b)}target\n" for a in tests for b in tests]
    (clips / "dev/trials").write_text("".join(trials))
    command = "run", "--corpus", clips, "--exp", tmp_path / "exp", *SIZES
    assert "whose enrolment includes it" in refused(*command)
    speakers |= {name: name for name in tests}
    (clips / "dev/utt2spk").write_text("".join(f"{name} {speaker}\n" for name, speaker in speakers.items()))
    ivec(*command)
    assert metrics(tmp_path / "exp")["eer"] < 20


def test_a_trial_that_names_a_missing_utterance_is_refused_before_any_work(clips, tmp_path):
    with (clips / "dev/trials").open("a") as file:
        file.write("ghost ghost target\n")
    assert "ghost" in refused("run", "--corpus", clips, "--exp", tmp_path / "exp")
    assert not list(tmp_path.glob("exp/store/*"))
