"""Studies without transcripts, from the command line."""

import json
import shutil

import h5py
import numpy as np
import pytest
from diarization.conversations import error_rate, person, read_rttm, record, save
from recipe.driver import SMALL, call, ivec, main, metrics, refused, rows, score, stages_run, write_study

from ivec import load
from ivec.corpus.kaldi.writing import read_data_dir
from ivec.corpus.settings import CorpusSettings
from ivec.diarization.diarize import profiles_within
from ivec.diarization.profiles import distances

pytestmark = pytest.mark.slow

OPTIONS = [*SMALL, "--set=diarization.enabled=true", "--set=augment.enabled=false"]
STAFF = [person(100), person(101)]
STRANGER = person(102)
TRAIN, DEV = [f"p{number}" for number in range(12)], [f"p{number}" for number in range(12, 22)]


def interview(folder, name, interviewer):
    """Either may begin, and either may talk more."""
    number = int(name[1:])
    people = [("Participant", person(number)), ("Interviewer", interviewer)][:: -1 if number % 3 else 1]
    pace = [1.5, 3] if number % 4 < 2 else [3, 1.5]
    return record(folder / f"{name}.wav", dict(people), seed=number, seconds=36, pace=pace)


def table(folder, names=(*TRAIN, *DEV), **columns):
    lines = [
        [name, f"{name}.wav", "train" if name in TRAIN else "dev", 15 * (int(name[1:]) % 2)]
        + [cells.get(name, "") for cells in columns.values()]
        for name in names
    ]
    return write_study(folder / "sessions.csv", ",".join(["session,audio,split,score", *columns]), lines)


def run(study, exp, *options):
    return ivec("run", "--corpus", study, "--exp", exp, *OPTIONS, *options)


def write_transcript(path, turns, header="start,end,speaker"):
    return write_study(path, header, turns).name


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Read only: the folder of the study, and the true turns."""
    folder = tmp_path_factory.mktemp("interviews")
    truths = {name: interview(folder, name, STAFF[int(name[1:]) // 2 % 2])[1] for name in (*TRAIN, *DEV)}
    table(folder)
    return folder, truths


@pytest.fixture(scope="module")
def finished(recorded, tmp_path_factory):
    exp = tmp_path_factory.mktemp("diarized") / "exp"
    return exp, run(recorded[0], exp).stderr


@pytest.fixture
def study(recorded, tmp_path):
    return shutil.copytree(recorded[0], tmp_path / "study")


@pytest.fixture
def exp(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "exp")


def test_the_participant_is_the_voice_that_does_not_recur(recorded, finished):
    (_, truths), (exp, _) = recorded, finished
    for name, truth in truths.items():
        assert error_rate(truth, read_rttm(exp / "diarization" / f"{name}.rttm"), by_name=True) < 0.1
    for session in read_data_dir(exp / "data/dev", CorpusSettings().target_of(), allow_pipes=False):
        own = [turn for turn in truths[session.name] if turn[2] == "Participant"]
        assert error_rate(own, [(start, stop, "") for start, stop, _ in session.segments]) < 0.15
    assert {row["speech_source"] for row in rows(exp).values()} == {"diarized"}
    assert "confidence in roles" in (exp / "report.html").read_text()


def test_a_raw_recording_scores_as_in_the_recipe(recorded, finished, tmp_path):
    model = shutil.copy(finished[0] / "model.h5", tmp_path)
    plot = tmp_path / "plot.svg"
    row = json.loads(score("--model", model, "--json", "--plot", plot, recorded[0] / "p13.wav").stdout)
    assert row["speech_source"] == "diarized"
    assert row["llr"] == pytest.approx(float(rows(finished[0])["p13"]["llr"]), rel=1e-4)
    assert ">Interviewer<" in plot.read_text()


def test_evaluate_gives_the_recipes_rows(study, finished, tmp_path):
    model = finished[0] / "model.h5"
    ivec("evaluate", "--model", model, "--corpus", study, "--split=dev", "--out", tmp_path / "out")
    for name, row in rows(tmp_path / "out").items():
        assert float(row["llr"]) == pytest.approx(float(rows(finished[0])[name]["llr"]), rel=1e-4)
    assert len(list(tmp_path.glob("out/diarization/*.rttm"))) == len(DEV)


def test_the_model_holds_the_interviewers_voices_and_no_participants(recorded, finished, exp):
    (folder, truths), diarizer = recorded, load(exp / "model.h5").diarizer
    assert f"{len(diarizer.interviewers)} unnamed profile(s) of the interviewers' voices" in finished[1]
    stored = [interviewer.profile for interviewer in diarizer.interviewers]
    for name in TRAIN:
        own = [turn[:2] for turn in truths[name] if turn[2] == "Participant"]
        recording = read_data_dir(exp / "data/train", CorpusSettings().target_of(), allow_pipes=False)[
            0
        ].audio._replace(path=f"{folder}/{name}.wav")
        participant, interviewer = distances(profiles_within(diarizer, recording, "mix", own), stored).min(axis=1)
        assert interviewer < participant

    before = rows(exp)
    assert stages_run(ivec("run", "--exp", exp, "--set=diarization.store_profiles=false")) == [6, 7]
    assert rows(exp) == before
    with h5py.File(exp / "model.h5") as file:
        assert "interviewers" not in file["diarizer"]
    assert "--interviewer" in score("--model", exp / "model.h5", folder / "p13.wav", status=1).stderr


def test_dev_audio_teaches_nothing(study, finished, tmp_path):
    run(table(study, [*TRAIN, *DEV[:3]]), tmp_path / "exp")
    assert (tmp_path / "exp/model.h5").read_bytes() == (finished[0] / "model.h5").read_bytes()


def test_an_unknown_interviewer_needs_a_clip_or_a_choice(finished, tmp_path):
    recording, truth = interview(tmp_path, "p30", STRANGER)
    clip, _ = record(tmp_path / "clip.wav", {"alone": STRANGER}, seed=5, seconds=12)
    scoring = "--model", finished[0] / "model.h5", "--json", recording.path
    said = score(*scoring, status=1).stderr
    assert "Speaker1 speaks for" in said
    assert "Speaker2 speaks for" in said
    assert truth[0][2] == "Participant"
    by_clip = score(*scoring, "--interviewer", clip.path).stdout
    assert (
        by_clip == score(*scoring, "--participant=Speaker1").stdout != score(*scoring, "--participant=Speaker2").stdout
    )
    assert "none of its voices is Speaker3" in score(*scoring, "--participant=Speaker3", status=1).stderr
    whole = score(*scoring, "--all-speech")
    assert json.loads(whole.stdout)["speech_source"] == "unattributed"
    assert "A second voice" in whole.stderr


def test_one_voice_is_scored_whole_unless_it_is_an_interviewers_or_no_speech(finished, tmp_path):
    scoring = "--model", finished[0] / "model.h5", "--json"
    monologue, _ = record(tmp_path / "monologue.wav", {"alone": person(31)})
    assert score(*scoring, monologue.path).stdout == score(*scoring, monologue.path, "--all-speech").stdout
    questions, _ = record(tmp_path / "questions.wav", {"alone": STAFF[0]})
    assert "only voice is an interviewer's" in score(*scoring, questions.path, status=1).stderr
    tone = save(tmp_path / "tone.wav", 0.3 * np.sin(np.arange(200_000) / 9))
    assert "No speech was found" in score(*scoring, tone.path, status=1).stderr


@pytest.mark.long
def test_unclear_sessions_are_named_and_left_out_until_they_are_too_many(study, exp):
    interview(study, "p12", STRANGER)
    run(study, exp)
    assert sorted(rows(exp)) == sorted(DEV[1:])
    assert any("roles are unclear: p12" in note for note in metrics(exp)["notes"])

    interview(study, "p15", STRANGER)
    model = (exp / "model.h5").read_bytes()
    said = refused("run", "--exp", exp)
    assert "2 of the 10 sessions of dev" in said
    assert {name for *_, name in read_rttm(exp / "diarization/p15.rttm")} == {"Speaker1", "Speaker2"}
    assert (exp / "model.h5").read_bytes() == model

    table(study, transcript_speaker={"p12": "Speaker1"})
    edited = exp / "diarization/p15.rttm"
    edited.write_text(edited.read_text().replace("Speaker1", "Participant"))
    ivec("run", "--exp", exp)
    assert sorted(rows(exp)) == sorted(DEV)

    clip, _ = record(study / "clip.wav", {"alone": STRANGER}, seed=5, seconds=12)
    chosen = rows(exp)
    run(table(study), exp.with_name("by-clip"), f"--set=diarization.interviewers={clip.path}")
    for name in ("p12", "p15"):
        assert rows(exp.with_name("by-clip"))[name]["speech_seconds"] == chosen[name]["speech_seconds"]


@pytest.mark.long
def test_corrected_turns_are_used_and_never_overwritten(exp):
    path = exp / "diarization/p12.rttm"
    corrected = "SPEAKER p12 1 1 20 <NA> <NA> Participant <NA> <NA>\nSPEAKER p12 1 16 9 <NA> <NA> Anna <NA> <NA>\n"
    path.write_text(corrected)
    assert 3 not in stages_run(ivec("run", "--exp", exp))
    assert float(rows(exp)["p12"]["speech_seconds"]) == 15
    assert stages_run(ivec("run", "--exp", exp)) == []
    ivec("run", "--exp", exp, "--stage=0", "--stop-stage=0", "--set=diarization.speakers=2")
    assert path.read_text() == corrected


@pytest.mark.long
def test_a_few_transcripts_mark_the_interviewers(recorded, study, tmp_path):
    """Each interviewer is heard in only one training session, so neither recurs there."""
    for number, name in enumerate(TRAIN[2:]):
        record(study / f"{name}.wav", {"alone": person(40 + number)}, seconds=15)
    truths = {"p0": recorded[1]["p0"], "p1": interview(study, "p1", STAFF[1])[1]}
    transcripts = {name: write_transcript(study / f"turns-{name}.csv", turns) for name, turns in truths.items()}
    run(table(study, transcript=transcripts), tmp_path / "exp", "--stop-stage=0")
    found = {name: read_rttm(tmp_path / f"exp/diarization/{name}.rttm") for name in DEV}
    assert sum(error_rate(recorded[1][name], found[name], by_name=True) < 0.1 for name in DEV) >= 8
    sources = {
        part.name: part.speech_source
        for part in read_data_dir(tmp_path / "exp/data/train", CorpusSettings().target_of(), allow_pipes=False)
    }
    assert (sources["p0"], sources["p5"]) == ("turns", "unattributed")


def test_a_model_of_transcribed_interviews_scores_a_raw_recording(recorded, study, tmp_path):
    transcripts = {name: write_transcript(study / f"turns-{name}.csv", turns) for name, turns in recorded[1].items()}
    run(table(study, transcript=transcripts), tmp_path / "exp")
    assert not (tmp_path / "exp/diarization").exists()
    found = load(tmp_path / "exp/model.h5").score(recorded[0] / "p14.wav")
    assert error_rate(recorded[1]["p14"], found.turns, by_name=True) < 0.1


@pytest.mark.long
def test_a_transcript_without_speakers_keeps_the_participants_words(recorded, study, tmp_path):
    words = write_transcript(
        study / "words.csv",
        [(*turn[:2], f"i am the {turn[2].lower()} here") for turn in recorded[1]["p12"]],
        "start,end,text",
    )
    run(table(study, transcript={"p12": words}), tmp_path / "exp", "--stop-stage=0")
    session = read_data_dir(tmp_path / "exp/data/dev", CorpusSettings().target_of(), allow_pipes=False)[0]
    assert {segment.text for segment in session.segments} - {""} == {"i am the participant here"}


@pytest.mark.long
def test_a_study_of_monologues_gives_the_same_results_as_without_diarization(tmp_path):
    for number, name in enumerate([*TRAIN, *DEV[:4]]):
        record(tmp_path / f"{name}.wav", {"alone": person(number)}, seed=number, seconds=5 + number)
    study = table(tmp_path, [*TRAIN, *DEV[:4]])
    run(study, tmp_path / "on")
    run(study, tmp_path / "off", "--set=diarization.enabled=false")
    assert rows(tmp_path / "on") == rows(tmp_path / "off")
    assert load(tmp_path / "on/model.h5").diarizer.interviewers == ()
    table(tmp_path, [*TRAIN, *DEV[:4]], transcript_speaker={"p9": "Speaker2"})
    assert "diarization is off" in refused("run", "--exp", tmp_path / "off")


@pytest.mark.long
def test_the_command_names_roles_where_it_can_and_keeps_corrected_files(recorded, finished, tmp_path):
    (folder, truths), out = recorded, tmp_path / "out"
    ivec("diarize", "--out", out, folder)
    assert all(error_rate(truths[name], read_rttm(out / f"{name}.rttm"), by_name=True) < 0.1 for name in truths)

    ivec("diarize", "--out", out, folder / "p3.wav")
    assert {name for *_, name in read_rttm(out / "p3.rttm")} == {"Speaker1", "Speaker2"}
    ivec("diarize", "--out", out, "--model", finished[0] / "model.h5", folder / "p3.wav")
    assert (out / "p3.rttm").read_text() == (finished[0] / "diarization/p3.rttm").read_text()

    (out / "p3.rttm").write_text("mine")
    assert "stay as they are" in refused("diarize", "--out", out, folder / "p3.wav")
    assert (out / "p3.rttm").read_text() == "mine"


def test_the_command_goes_on_after_a_bad_input(recorded, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    spaced = shutil.copy(recorded[0] / "p1.wav", tmp_path / "first visit.wav")
    inputs = tmp_path / "broken.wav", tmp_path / "missing.wav", spaced
    assert call(main.main, ["diarize", "--out", tmp_path, *inputs], 1).stderr.count("Error:") == 2
    assert (tmp_path / "first visit.rttm").read_text().startswith("SPEAKER first_visit 1 ")
    assert "named p1" in refused("diarize", recorded[0] / "p1.wav", shutil.copy(spaced, tmp_path / "p1.flac"))


def test_two_visits_of_one_pair_do_not_tell_the_roles(tmp_path):
    for visit in range(3):
        record(tmp_path / f"visit{visit}.wav", {"a": STAFF[0], "b": person(3)}, seed=visit)
    assert ivec("diarize", "--out", tmp_path / "out", tmp_path).stdout.count("The roles are unclear") == 3
