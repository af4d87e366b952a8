"""Systems that read the corpus's tables, from the command line."""

import json
import shutil

import pytest
from recipe.driver import SMALL, audio, llrs, metrics, refused, score, stages_run, train

from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.corpus.demo.tables import write_demo_tables

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables") / "corpus"
    write_demo_corpus(folder, train=16, dev=6, test=0, seconds=10)
    write_demo_tables(folder, ["covarep", "formant", "landmarks"], folder, strength=5)
    return folder


@pytest.mark.long
def test_face_ivectors_stay_at_chance_without_a_signal(tmp_path):
    write_demo_corpus(tmp_path / "corpus", train=16, dev=36, test=0, seconds=5)
    write_demo_tables(tmp_path / "corpus", ["landmarks"], tmp_path / "corpus", strength=0)
    train(tmp_path / "corpus", tmp_path / "exp", "--system=face-ivector", "--ivector-dim=4")
    assert 0.27 < metrics(tmp_path / "exp")["dev"]["auc"] < 0.73


@pytest.mark.parametrize(
    ("option", "table"), [("--system=face-ivector", "CLNF_features.txt"), ("--frontend=covarep+formant", "FORMANT.csv")]
)
def test_a_session_scores_as_in_the_recipe_from_its_folder_audio_or_zip(measured, tmp_path, option, table):
    exp = tmp_path / "exp"
    train(measured, exp, option)
    assert metrics(exp)["dev"]["auc"] > 0.8
    name, llr = next(iter(llrs(exp).items()))
    folder = shutil.copytree(measured / f"{name}_P", tmp_path / f"{name}_P")
    packed = shutil.make_archive(tmp_path / "packed" / f"{name}_P", "zip", folder)
    lines = score("--model", exp / "model.h5", "--json", folder, audio(tmp_path, name), packed).stdout.splitlines()
    assert [json.loads(line)["llr"] for line in lines] == pytest.approx([llr] * 3, rel=1e-3, abs=1e-3)
    (folder / f"{name}_{table}").unlink()
    assert f"Session {name} has no {name}_{table}" in score("--model", exp / "model.h5", folder, status=1).stderr
    original = measured / f"{name}_P" / f"{name}_{table}"
    original.touch()
    assert 2 not in stages_run(train(measured, exp, option))
    original.write_text("".join(original.read_text().splitlines(keepends=True)[:-1]))
    assert 2 in stages_run(train(measured, exp, option))


def test_a_corpus_without_the_tables_is_refused_with_the_systems_that_would_run(measured, tmp_path):
    message = refused("run", "--corpus", measured, "--exp", tmp_path / "exp", *SMALL, "--frontend=gaze")
    assert "has no NNN_CLNF_gaze.txt files" in message
    assert "--system ivector; --system face-ivector; --system window-svm;" in message
    assert "--system face-svm --frontend geometry;" in message
    assert not list(tmp_path.rglob("*.h5"))
