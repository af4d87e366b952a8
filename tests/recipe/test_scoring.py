import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
import soxr
from recipe.driver import audio, members, rows, score, transcript

import ivec
from ivec.io import hdf5
from ivec.systems.model_file import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


def nearly(row, rel):
    return {name: pytest.approx(value, rel=rel) if isinstance(value, float) else value for name, value in row.items()}


@pytest.fixture
def session(corpus):
    return members(corpus, "dev")[0][0]


def test_every_way_of_scoring_gives_the_recipes_row(corpus, trained, session, tmp_path):
    model = shutil.copy(trained / "model.h5", tmp_path / "moved.h5")
    renamed = shutil.copy(audio(corpus, session), tmp_path / f"{session}.wav")
    archive = shutil.make_archive(tmp_path / f"{session}_P", "zip", corpus / f"{session}_P")
    lines = score(
        "--model", model, "--json", audio(corpus, session), corpus / f"{session}_P", archive
    ).stdout.splitlines()
    lines += score("--model", model, "--json", "--transcript", transcript(corpus, session), renamed).stdout.splitlines()
    found = [
        *map(json.loads, lines),
        ivec.load(model).score(str(renamed), transcript=transcript(corpus, session)).row(),
    ]
    assert len(found) == 5
    expected = rows(trained)[session]
    for row in found:
        assert row == nearly({name: type(value)(expected[name]) for name, value in row.items()}, rel=1e-5)


def test_the_prior_moves_the_probability_alone(corpus, trained, session):
    model = ivec.load(trained / "model.h5")
    usual, rare = model.score(audio(corpus, session)), model.score(audio(corpus, session), prior=0.01)
    assert usual.prior == np.mean([member[1] == "1" for member in members(corpus, "train")])
    assert rare.probability == pytest.approx(1 / (1 + 99 * np.exp(-usual.calibrated_llr)))
    assert (rare.decision, rare.calibrated_llr) == (usual.decision, usual.calibrated_llr)
    shown = score("--model", trained / "model.h5", "--prior=0.01", audio(corpus, session)).stdout
    assert f"{rare.probability:.3f}, from a prior of 0.010" in shown
    assert "synthetic" in shown


def test_a_recording_without_turns_needs_all_speech(corpus, trained, session, tmp_path):
    samples, rate = soundfile.read(audio(corpus, session))
    soundfile.write(tmp_path / "short.wav", samples[: 5 * rate], rate)
    assert "--all-speech" in score("--model", trained / "model.h5", tmp_path / "short.wav", status=1).stderr
    row = json.loads(score("--model", trained / "model.h5", "--all-speech", "--json", tmp_path / "short.wav").stdout)
    assert (row["speech_source"], row["splices"]) == ("unattributed", 1)


def test_bad_inputs_are_named_and_good_ones_scored(corpus, trained, session, tmp_path):
    speech, rate = soundfile.read(audio(corpus, session))
    bad = {
        "silence": np.zeros(5 * rate),
        "hum": 0.1 * np.sin(2 * np.pi * 50 * np.arange(5 * rate) / rate),
        "noise": np.random.default_rng(0).normal(0, 0.05, 5 * rate),
        "nan": np.where(np.arange(len(speech)) == 9000, np.nan, speech),
        "brief": speech[:rate],
        "telephone": soxr.resample(soxr.resample(speech, rate, 8000), 8000, rate),
    }
    for name, samples in bad.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, rate, "FLOAT")
    inputs = [*(tmp_path / f"{name}.wav" for name in [*bad, "missing"]), audio(corpus, session)]
    result = score("--model", trained / "model.h5", "--all-speech", "--json", *inputs, status=1)
    assert json.loads(result.stdout)["session"] == session
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert all(path.name in error for path, error in zip(inputs[:-1], errors, strict=True))
    cut = score("--model", trained / "model.h5", "--transcript", transcript(corpus, session), inputs[2], status=1)
    assert "noise.wav" in cut.stderr
    assert not cut.stdout


def test_one_channel_of_a_48_khz_recording_scores_like_the_original(corpus, trained, session, tmp_path):
    speech = soxr.resample(soundfile.read(audio(corpus, session))[0], 16000, 48000, "VHQ")
    soundfile.write(tmp_path / "stereo.flac", np.column_stack([speech[::-1], speech]), 48000)
    found = ivec.load(trained / "model.h5").score(
        tmp_path / "stereo.flac", transcript=transcript(corpus, session), channel=1
    )
    assert found.calibrated_llr == pytest.approx(float(rows(trained)[session]["calibrated_llr"]), abs=0.2)


def test_the_evidence_is_drawn(corpus, trained, session, tmp_path):
    score("--model", trained / "model.h5", "--plot", tmp_path / "plot.png", audio(corpus, session))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    found = ivec.load(trained / "model.h5").score(audio(corpus, session))
    assert sum(found.splice_llrs) == pytest.approx(found.llr)
    assert 0 < found.splice_times[0] < found.splice_times[-1] < soundfile.info(audio(corpus, session)).duration


def test_a_model_holds_numbers_and_json_and_no_path(corpus, trained):
    def check(_name, node):
        assert not isinstance(node, h5py.Dataset) or node.dtype.kind in "fiu"

    with h5py.File(trained / "model.h5") as file:
        assert file.attrs["format_version"] == FORMAT_VERSION
        file.visititems(check)
        assert ivec.load(trained / "model.h5").settings.tv.rank == 8  # while it is open elsewhere
    assert str(corpus.parent).encode() not in (trained / "model.h5").read_bytes()


def change(path, name, value):
    with h5py.File(path, "r+") as file:
        del file[name]
        file[name] = value


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1


def mismatched(path):
    with h5py.File(path, "r+") as file:
        del file["recogniser/ubm/weights"]
        hdf5.put(file["recogniser/ubm"], "weights", np.ones(99))


def one_bit_flipped(path):
    with h5py.File(path) as file:
        offset = file["recogniser/extractor/loadings"].id.get_offset()
    content = bytearray(path.read_bytes())
    content[offset + 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("session,llr"), "not an ivec model"),
        (lambda path: h5py.File(path, "w").close(), "not an ivec model"),
        (lambda path: path.unlink(), "not a file"),
        (newer, "Upgrade ivec"),
        (one_bit_flipped, "checksum"),
        (mismatched, "do not fit"),
        (lambda path: change(path, "recogniser/ubm", h5py.ExternalLink("other.h5", "/")), "ubm is missing"),
        (lambda path: change(path, "recogniser/ubm/means", np.void(b"\x80\x04")), "not a plain array"),
    ],
)
def test_a_damaged_foreign_or_newer_model_is_refused(corpus, trained, session, tmp_path, damage, message):
    damage(Path(shutil.copy(trained / "model.h5", tmp_path)))
    said = score("--model", tmp_path / "model.h5", audio(corpus, session), status=1).stderr
    assert message in said
    assert "model.h5" in said


def test_a_model_cannot_permit_commands(trained, tmp_path):
    with h5py.File(shutil.copy(trained / "model.h5", tmp_path), "r+") as file:
        assert '"allow_pipes":false' in file.attrs["settings"]
        file.attrs["settings"] = file.attrs["settings"].replace('"allow_pipes":false', '"allow_pipes":true')
    assert not ivec.load(tmp_path / "model.h5").settings.corpus.allow_pipes


def test_a_model_carries_its_front_end(corpus, trained, session):
    said = score("--model", trained / "model.h5", "--frontend=fbank", audio(corpus, session), status=1).stderr
    assert "trained with the front-end mfcc" in said


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_scores_as_it_did(version):
    folder = FIXTURES / f"format-{version}"  # never made anew: it stands for the models that users hold
    recording = FIXTURES / "format-1" / "session.flac"
    found = ivec.load(folder / "model.h5").score(recording, transcript=recording.with_suffix(".csv"))
    stored = json.loads((folder / "score.json").read_text())
    assert {field: found.row()[field] for field in stored} == nearly(stored, rel=1e-3)


def test_a_stored_diarizer_keeps_its_profiles_and_older_models_diarize_nothing():
    assert len(ivec.load(FIXTURES / "format-3/model.h5").diarizer.interviewers) == 2
    assert not ivec.load(FIXTURES / "format-2/model.h5").settings.diarization.enabled
