import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from report.made_up_scores import held_out, made_up, with_scores, with_sessions

from ivec.config.resolve import build_system
from ivec.evaluation.evaluate import evaluate
from ivec.report import references
from ivec.report.context import Context
from ivec.report.files import PAPER_FILES
from ivec.report.latex import latex_text
from ivec.report.methods import methods_of
from ivec.report.paper import paper_files
from ivec.report.study import Study, participants_table
from ivec.report.verification import evaluate_trials
from ivec.systems.registry import SYSTEMS

ROWS = made_up(12)
DEV, TRAIN = [row.session for row in ROWS], [row.session for row in made_up(30, seed=99, prefix="t")]
AWKWARD = ["[50%] & $x_1^2$ #\\{~}", '*żółć Ą 嫌悪 ρ≥2 "q" -- <a|b>']


def system_of(changes):
    return build_system(build_system(changes).defaults(changes) | changes)


def study_of(changes, **facts):
    return Study(system_of(changes), {"train": TRAIN, "dev": DEV}, **facts)


def text_of(study, results=None):
    return methods_of(study, results or {}, Context(target=study.system.settings.target)).text()


@pytest.fixture(scope="module")
def results():
    return {"dev": evaluate(held_out(ROWS))}


def test_participants_count_people_once_and_sessions_each():
    rows = with_sessions(
        made_up(6),
        speaker=lambda row: "a" if row.session.name < "s4" else row.session.name,
        gender=lambda row: {"s4": "m", "s5": None}.get(row.session.name, "f"),
        extras=lambda row: {"Age": {"s4": "50", "s5": "n/a"}.get(row.session.name, "20")},
    )
    sessions = [row.session for row in rows]
    study = Study(system_of({}), {"train": sessions}, {session.name: 600 for session in sessions})
    table = dict(participants_table(study).rows[::-1])
    scores = [session.score for session in sessions]
    assert (table["speakers"], table["sessions"], table["speech in all"]) == ("3", "6", "1.0 h")
    assert table["  female"] == table["  male"] == table["  gender not given"] == "1 (33%)"
    assert (table["age, mean ± SD"], table["  range"], table["  not known for"]) == ("35.0 ± 21.2", "20 to 50", "1")
    assert table["  depressed"] == "2 (33%), from 1 speaker"
    assert table["score, mean ± SD"] == f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"


def test_the_training_size_counts_copies_apart():
    study = study_of({}, seconds={session.name: 240 for session in TRAIN}, copy_seconds=[30] * 60)
    assert study.training_size() == (
        "The training set had 30 sessions of 30 speakers (2.0 h of speech), and 60 augmented copies of them (30.0 min)."
    )


def test_the_methods_follow_the_settings(results):
    changes = {"ubm.num_gauss": 64, "tv.rank": 37, "frontend.options": {"cepstra": 20}, "augment.noise_snrs": [7]}
    text = text_of(study_of(changes), results)
    assert all(part in text for part in ("64 Gaussians", "37 dimensions", "20 mel-frequency", "7 dB", "Platt, J."))
    plain = text_of(
        study_of({"augment.enabled": False, "calibration.enabled": False, "frontend.name": "tecc"}), results
    )
    assert not any(part in plain for part in ("augmented", "Platt", "Davis"))
    assert "not calibrated" in plain


@pytest.mark.parametrize("name", sorted(SYSTEMS))
def test_every_system_has_its_own_description(name):
    changes = {"session-svm": {"frontend.name": "mfcc"}, "multitask": {"multitask.streams": ["pose", "ivectors"]}}
    study = study_of({"system": name} | changes.get(name, {}))
    if name == "fusion":
        members = [system_of({}), system_of({"system": "forest"})]
        study = Study(type(study.system)(study.system.settings, members), study.splits)
    body, listed = text_of(study).split("\n\nReferences\n\n")
    assert "scored with the system" not in body
    cited = {citation for group in re.findall(r"\(([^()]+, \d{4})\)", body) for citation in group.split("; ")}
    assert len(cited) == len(listed.splitlines()) > 0


def test_a_study_with_its_own_target_never_reads_depressed(results):
    for changes in ({"task": "regression", "corpus.target": "updrs"}, {"corpus.class_names": ["calm", "tense"]}):
        study = study_of(changes)
        target = study.system.settings.target
        rows = with_scores(with_sessions(ROWS, label=None), llr=None, calibrated_llr=None, decision=None)
        result = {"dev": evaluate(held_out(rows, rows[:6]), target)} if target.is_regression else results
        files = paper_files(result, Context(target=target, study=study))
        assert tuple(files) == PAPER_FILES
        assert not re.search("depressed|phq", "".join(files.values()), re.IGNORECASE)


def test_verification_has_trials_and_no_classes():
    text = text_of(study_of({"task": "verification"}), {"dev": evaluate_trials([1, 1, 0, 0], [3, 1, 2, 0])})
    assert "4 trials" in text
    assert "depressed" not in text


def test_references_have_distinct_keys_and_citations():
    assert (
        len({work.key for work in references.ALL})
        == len({work.short for work in references.ALL})
        == len(references.ALL)
    )


@pytest.mark.parametrize(
    ("text", "latex"),
    [("-0.5 [-1, 2]", "$-$0.5 {[}$-$1, 2{]}"), ("F-1 a--b", "F-1 a-{}-b"), ("Zürich ρ", r"Z{\"{u}}rich $\rho$")],
)
def test_latex_text(text, latex):
    assert latex_text(text) == latex


@pytest.fixture(scope="module")
def awkward_files():
    study = study_of({"corpus.class_names": AWKWARD, "corpus.target": "=score_1 %"})
    target, rows = study.system.settings.target, with_sessions(ROWS, extras=lambda row: {"a&b_": row.session.gender})
    return paper_files({"dev": evaluate(held_out(rows), target)}, Context(target=target, study=study))


def test_a_name_stays_text_in_the_spreadsheet(awkward_files):
    assert "'=score_1 %, mean ± SD" in [row[0] for row in csv.reader(awkward_files["participants.csv"].splitlines())]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="TeX is not installed")
def test_tex_compiles_awkward_names(awkward_files, tmp_path):
    for name, text in awkward_files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{methods}\input{tables}"
        r"\bibliographystyle{plain}\bibliography{references}\end{document}"
    )
    latex = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert "undefined" not in (tmp_path / "paper.log").read_text(errors="replace")
