"""Studies other than two classes and a questionnaire: many classes, regression, people, sites, visits and vowels."""

import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
from recipe.driver import ivec, metrics, refused, rows, score, stages_run, write_study
from scipy.signal import lfilter

from ivec.audio.synthesis import RATE, Voice

QUICK = ["--num-gauss=8", "--ivector-dim=8", "--set=augment.enabled=false", "--set=calibration.folds=2"]
QUICK += ["--set=cv.folds=3", "--set=cv.repeats=1"]
MOODS = {"lively": 0.0, "Calm": 0.5, "flat": 1.0}
HEADER = "session,audio,label,speaker,site,visit,flatness"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Twelve people at three sites say two clips in each of three moods."""
    folder, rng, lines = tmp_path_factory.mktemp("moods"), np.random.default_rng(0), []
    for person in range(12):
        for number, (mood, flatness) in enumerate([*MOODS.items()] * 2):
            voice = Voice.draw(np.random.default_rng(person), female=person % 2, flatness=flatness)
            name = f"p{person}-{number}"
            soundfile.write(folder / f"{name}.wav", 0.3 * voice.speak(2.5, rng), RATE)
            lines.append(
                [
                    name,
                    f"{name}.wav",
                    mood,
                    f"p{person}",
                    "ABC"[person % 3],
                    f"V{number + 1}",
                    900 * flatness - 50 + person,
                ]
            )
    return write_study(folder / "sessions.csv", HEADER, lines)


@pytest.fixture(scope="module")
def moods(study):
    exp = study.parent.with_name(f"{study.parent.name}-exp")
    ivec("run", "--corpus", study, "--exp", exp, *QUICK, "--set=corpus.outcomes=flatness")
    return exp


def texts(exp):
    return (exp / "report.html").read_text() + (exp / "results/summary.txt").read_text()


def test_the_table_names_any_number_of_classes(study, moods):
    result, found = metrics(moods)["cv"], rows(moods, "cv")
    assert result["classes"] == ["Calm", "flat", "lively"]
    assert result["uar"] > 0.6 and result["cllr"] < 0.8 and result["permutation"]["p_value"] < 0.01
    assert result["uar"] == pytest.approx(np.mean(np.diag(result["confusion"]) / np.sum(result["confusion"], axis=1)))
    assert result["accuracy"] == pytest.approx(np.mean([row["decision"] == row["label"] for row in found.values()]))
    for row in found.values():
        probabilities = {mood: float(row[f"probability_{mood}"]) for mood in MOODS}
        assert sum(probabilities.values()) == pytest.approx(1)
        assert row["decision"] == max(probabilities, key=probabilities.get)
    assert len({(row["speaker"], row["fold"]) for row in found.values()}) == 12
    assert "column:site" in result["controls"] and "column:flatness" not in result["controls"]
    assert "depressed" not in texts(moods) + (moods / "results/metrics.json").read_text()
    scored = json.loads(score("--model", moods / "model.h5", "--json", study.with_name("p0-2.wav")).stdout)
    assert scored["decision"] == "flat" and scored["probability_flat"] > 0.5


def test_a_persons_recordings_are_pooled(moods):
    with (moods / "results/cv_speakers.csv").open() as file:
        people = list(csv.DictReader(file))
    assert [(row["speaker"], row["label"], row["sessions"]) for row in people[:2]] == [
        ("p0", "Calm", "2"),
        ("p0", "flat", "2"),
    ]
    accuracy = np.mean([row["decision"] == row["label"] for row in people])
    assert metrics(moods)["cv"]["per_speaker"]["accuracy"] == pytest.approx(accuracy)


def test_another_target_reuses_the_ivectors_and_needs_no_cutoff(study, moods, tmp_path):
    # Two folds would learn the scale from models of four people, and R² would then range from 0.4 to 0.7 by seed.
    options = "--target=Flatness", "--set=calibration.folds=4"
    assert stages_run(ivec("run", "--from", moods, "--exp", tmp_path, *options)) == [0, 1, 6, 7]
    result, found = metrics(tmp_path)["cv"], list(rows(tmp_path, "cv").values())
    truth, estimates = (np.array([float(row[field]) for row in found]) for field in ("score", "severity"))
    assert truth.min() < 0 and truth.max() > 800
    assert result["pearson"] == pytest.approx(np.corrcoef(truth, estimates)[0, 1]) and result["r2"] > 0.5
    assert result["auc"] is None and {row["decision"] for row in found} == {""}
    assert result["controls"]["training_mean"]["beaten"] and result["visits"]["controls"]["no_change"]["beaten"]
    assert "depressed" not in texts(tmp_path)
    said = score("--model", tmp_path / "model.h5", "--plot", tmp_path / "plot.svg", study.with_name("p0-2.wav")).stdout
    assert said.startswith("p0-2: Flatness ") and "90% interval" in said


def test_one_site_is_held_out_at_a_time(moods, tmp_path):
    exp = shutil.copytree(moods, tmp_path / "exp")
    assert "holds out one site" in ivec("cv", exp, "--group-by=site").stdout
    assert all(row["fold"] == "ABC"[int(row["speaker"][1:]) % 3] for row in rows(exp, "cv").values())
    result = metrics(exp, "cv")["cv"]
    assert result["controls"]["column:site"]["beaten"] is None
    assert [group["speakers"] for group in result["by_column"]["site"].values()] == [4, 4, 4]
    assert "Choose from: gender, site" in refused("cv", exp, "--group-by=clinic")
    assert "cannot be held out" in refused("cv", exp, "--group-by=visit")


@pytest.mark.parametrize("target", [[], ["--target=flatness"]])
@pytest.mark.slow
@pytest.mark.long
def test_the_svms_fusion_sweep_and_compare_follow(study, tmp_path, target):
    tiny = {
        "window-svm": ["--set=svm.alphas=0.1", "--set=svm.runs=2", "--set=svm.penalties=l2", "--set=svm.folds=2"],
        "session-svm": [
            "--set=svm.kernels=rbf",
            "--set=svm.costs=10",
            "--set=svm.folds=2",
            "--set=summary.selected=10",
        ],
    }
    for system, options in tiny.items():
        ivec(
            "run",
            "--corpus",
            study,
            "--exp",
            tmp_path / system,
            f"--system={system}",
            "--frontend=mfcc",
            *QUICK,
            *options,
            *target,
        )
    members = f"--members={tmp_path / 'window-svm'},{tmp_path / 'session-svm'}"
    ivec("run", "--exp", tmp_path / "fusion", "--system=fusion", members, *QUICK)
    for system in (*tiny, "fusion"):
        assert metrics(tmp_path / system)["cv"]["pearson" if target else "uar"] > 0.6
    assert ("R²" if target else "UAR") in ivec("compare", tmp_path / "window-svm", tmp_path / "fusion").stdout
    assert (
        f"cross-validated {'RMSE' if target else 'UAR'}"
        in ivec("sweep", tmp_path / "session-svm", "summary.selected=5,10").stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--system=forest", "--frontend=mfcc"], "cannot tell 3 classes apart"),
        (["--set=task=depression"], "task=classification"),
        (["--target=flatnes"], "Did you mean flatness"),
        (["--set=task=regression"], "no score column"),
        (["--target=flatness", "--set=severity.regressor=none"], "gives no regression"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(study, tmp_path, options, message):
    assert message in refused("run", "--corpus", study, "--exp", tmp_path, *QUICK, *options)
    assert not (tmp_path / "store").exists()


def test_evaluate_lists_what_it_left_out_and_says_that_it_adapted(moods, tmp_path):
    rng, lines = np.random.default_rng(5), []
    for person in range(7):
        for mood, flatness in MOODS.items():
            samples = 0.3 * Voice.draw(np.random.default_rng(50 + person), female=True, flatness=flatness).speak(
                2.5, rng
            )
            soundfile.write(
                tmp_path / f"{person}{mood}.wav", samples[: 4000 if (person, mood) == (0, "flat") else None], RATE
            )
            lines.append([f"{person}{mood}", f"{person}{mood}.wav", mood.upper(), person, 0])
    table = write_study(tmp_path / "new.csv", "session,audio,label,speaker,flatness", lines)
    for out, options in {"plain": [], "adapted": ["--adapt"]}.items():
        said = ivec(
            "evaluate", "--model", moods / "model.h5", "--corpus", table, "--out", tmp_path / out, *options
        ).stdout
        assert list(metrics(tmp_path / out)["dev"]["left_out"]) == ["0flat"] and "too little speech" in said
        assert ("was adapted" in said) == metrics(tmp_path / out)["adapted"] == bool(options)
    assert rows(tmp_path / "plain")["1flat"] != rows(tmp_path / "adapted")["1flat"]
    assert "too little speech" in score("--model", moods / "model.h5", tmp_path / "0flat.wav", status=1).stderr


def test_a_model_of_held_vowels_keeps_their_spectrum_and_accepts_them(tmp_path):
    rng, lines = np.random.default_rng(0), []
    for person in range(20):
        for vowel, formants in {"a": (750, 1200), "i": (300, 2300)}.items():
            samples = np.diff(np.floor(np.arange(int(rng.uniform(1, 1.4) * RATE)) * rng.uniform(100, 220) / RATE))
            samples += rng.normal(0, 0.01, len(samples))
            for formant in formants:
                samples = lfilter(
                    [1], [1, -1.96 * np.cos(2 * np.pi * formant * rng.normal(1, 0.04) / RATE), 0.96], samples
                )
            soundfile.write(tmp_path / f"{person}{vowel}.wav", 0.3 * samples / np.abs(samples).max(), RATE)
            lines.append([f"{person}{vowel}", f"{person}{vowel}.wav", vowel, person])
    table, exp = write_study(tmp_path / "vowels.csv", "session,audio,label,speaker", lines), tmp_path / "exp"
    ivec("run", "--corpus", table, "--exp", exp, *QUICK[3:])
    assert 'cmn = "none"' in (exp / "config.toml").read_text()
    assert metrics(exp)["cv"]["auc"] > 0.9 and not metrics(exp)["cv"]["left_out"]
    assert len(score("--model", exp / "model.h5", "--json", *tmp_path.glob("*.wav")).stdout.splitlines()) == 40
