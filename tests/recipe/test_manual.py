"""The manual's tutorial, notebook and examples, run as a reader would on a smaller copy of the tutorial's study."""

import ast
import csv
import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from recipe.driver import ROOT, ivec, metrics, rows, score

import ivec as package
from ivec.cli import main, score_session
from ivec.config.parsing import parse_assignment
from ivec.corpus.demo import study as demo

DOCS = ROOT / "docs"
QUICK = {"ubm.num_gauss": 8, "tv.rank": 8, "augment.enabled": False, "calibration.folds": 2}
QUICK |= {"cv.folds": 2, "cv.repeats": 1, "splice.seconds": 3, "splice.shift": 1}
write_small_study = partial(demo.write_demo_study, people=18, seconds=10)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "bash")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def run_commands(page):
    """Return what each command printed. Only a run that starts an experiment is given the quick settings."""
    printed = {}
    for program, *arguments in commands(page):
        if program == "python":
            exec(arguments[1])
            continue
        quick = [f"--set={name}={json.dumps(value)}" for name, value in QUICK.items()] * ("--corpus" in arguments)
        result = {"ivec": ivec, "score-session": score}[program](*arguments, *quick)
        printed[arguments[0] if program == "ivec" else program] = result.stdout
    return printed


@pytest.fixture(scope="module")
def written_study(tmp_path_factory):
    return write_small_study(tmp_path_factory.mktemp("study")).parent


@pytest.fixture
def reader(written_study, tmp_path, monkeypatch):
    """A reader's folder that holds the study, where `ivec.train` starts an experiment with the quick settings."""

    def train(*corpus, **options):
        return full_train(*corpus, **options, **({"set": QUICK} if corpus else {}))

    full_train = package.train
    shutil.copytree(written_study, tmp_path / "study")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "write_demo_study", lambda folder: Path(folder, "sessions.csv"))
    monkeypatch.setattr(package, "train", train)


@pytest.mark.slow
@pytest.mark.usefixtures("reader")
def test_the_tutorial_and_the_examples_of_scoring_run():
    printed = run_commands(DOCS / "index.md")
    assert "No problems found." in printed["check"]
    assert metrics(Path("exp/study"))["synthetic"] and metrics(Path("exp/study"))["cv"]["auc"] > 0.6
    assert len(metrics(Path("exp/grade"))["cv"]["classes"]) == 3
    assert metrics(Path("exp/rating"))["cv"]["permutation"]["metric"] == "pearson"
    assert {row["fold"] for row in rows(Path("exp/sites"), "cv").values()} == {"north", "south", "west"}
    assert "frontend.name" in printed["compare"] and "diarized" in printed["score-session"]
    names = {}
    exec("".join(blocks(DOCS / "scoring.md", "python")), names)
    assert names["score"].speech_source == "turns"


@pytest.mark.slow
@pytest.mark.usefixtures("reader")
def test_the_notebook_runs():
    names = {}
    for cell in json.loads((DOCS / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Module(statements, []), cell["id"], "exec"), names)
            shown = eval(compile(ast.Expression(last.value), cell["id"], "eval"), names)
            for method in ("_repr_html_", "_repr_svg_", "_repr_png_"):  # Jupyter calls these on a cell's last value.
                getattr(shown, method, str)()
    assert len(names["results"]) == 18 and len(names["classes"]) == 3
    assert (names["estimates"]["severity_low"] <= names["estimates"]["severity_high"]).all()
    assert {row["fold"] for row in names["by_site"].results()} == {"north", "south", "west"}
    assert names["score"].speech_source == "diarized"
    assert Path("exp/roc.png").exists() and names["experiment"].report.exists()


@pytest.mark.long
@pytest.mark.usefixtures("reader")
def test_the_examples_of_each_kind_of_study_run():
    printed = run_commands(DOCS / "studies.md")
    assert "ested" in printed["sweep"] and len(list(csv.reader(printed["compare"].splitlines()))) > 2
    names = {}
    exec("".join(blocks(DOCS / "studies.md", "python")), names)
    assert names["ivectors"].shape == (18, 8) and len(names["estimates"]) == 18


def test_the_examples_of_embeddings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(next(block for block in blocks(DOCS / "toolkit.md", "python") if "vectors.csv" in block), {})
    for program, *arguments in commands(DOCS / "toolkit.md"):
        if any("vectors" in argument for argument in arguments):
            {"ivec": ivec, "score-session": score}[program](*arguments)
    assert metrics(Path("exp/vectors"))["dev"]["auc"] > 0.8
    assert 'method = "coral"' in Path("exp/vectors/config.toml").read_text()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_every_command_has_options_and_settings_that_exist(page):
    for program, *arguments in commands(page):
        if program.endswith("score-session"):
            command = score_session.main
        elif program == "ivec":
            command = main.main.commands[arguments.pop(0)]
        elif program.startswith("egs/") and program.endswith("/run.sh"):
            command = main.main.commands["run"]
        else:
            continue
        for assignment in command.make_context(program, arguments).params.get("assignments", ()):
            parse_assignment(assignment)


def test_the_reference_has_every_public_name():
    assert set(package.__all__) <= set(re.findall(r"^::: ivec\.(\w+)$", (DOCS / "api.md").read_text(), re.MULTILINE))


def test_the_readme_links_to_every_page_and_to_no_missing_file():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))}
    assert [path for path in linked if not path.exists()] == []
    assert set(DOCS.glob("*.md")) <= linked


def test_the_synthetic_study_replaces_no_files_of_the_user(tmp_path):
    (tmp_path / "sessions.csv").write_text("mine")
    with pytest.raises(package.IvecError, match="already holds other files"):
        write_small_study(tmp_path)
    assert (tmp_path / "sessions.csv").read_text() == "mine"
