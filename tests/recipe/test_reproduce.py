import csv
import subprocess
from pathlib import Path

import pytest
from recipe.driver import ROOT, SMALL, ivec, metrics

from ivec.config.parsing import parse_assignment
from ivec.experiment.reproduce import read_tables

ROWS = ROOT / "egs/daic/local/rows.toml"


def assignments(exp):
    rows = [row for table in read_tables(ROWS) for row in table.rows if row.exp == exp]
    return dict(parse_assignment(text) for row in rows for text in row.set)


def test_every_row_has_a_figure_for_each_column():
    tables = read_tables(ROWS)
    runnable = {table.number: sum(bool(row.exp) for row in table.rows) for table in tables}
    assert runnable == {3: 7, 4: 8, 5: 4, 6: 8, 1: 28}
    for table in tables:
        assert {len(row.published) for row in table.rows} == {len(table.figures)}


def test_every_experiment_has_valid_settings_of_its_own():
    exps = {row.exp for table in read_tables(ROWS) for row in table.rows if row.exp}
    settings = {exp: assignments(exp) for exp in exps}  # Parsing refuses an unknown name or a bad value.
    assert all(settings.values()), "a row names an experiment that no row sets up"
    assert len({repr(sorted(values.items())) for values in settings.values()}) == len(exps)
    members = {member for values in settings.values() for member in values.get("fusion.members", ())}
    assert {Path(member).name for member in members} == {"ivector", "video", "phones"} <= exps


def test_one_row_runs_the_papers_own_ivector_chain():
    assert assignments("ivector-paper") == {
        "frontend.cmn": "none",
        "augment.oversample": 3,
        "augment.share": 1,
        "augment.reverb_seconds": (),
        "augment.mp3_kbps": (),
        "plda.copy_weight": 1,
        "tv.splices": 0,
        "tv.iterations": 2,
        "calibration.enabled": False,
        "severity.regressor": "plda",
    }


def test_no_attention_network_of_the_paper_mixes_embeddings():
    [table] = [table for table in read_tables(ROWS) if "Qureshi" in table.title]
    networks = [assignments(row.exp) for row in table.rows if row.exp]
    with_all_streams = [settings for settings in networks if "multitask.streams" not in settings]
    assert [settings["multitask.mix_embeddings"] for settings in with_all_streams] == [False] * 4


@pytest.mark.slow
@pytest.mark.long
def test_rows_that_the_corpus_allows_stand_beside_the_published_ones(corpus, tmp_path):
    command = ROOT / "egs/daic/local/reproduce.sh", "--corpus", corpus, "--exp=all", "--table=5", *SMALL
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    ours = metrics(tmp_path / "all/ivector-paper")["dev"]
    row = next(line for line in lines if line.startswith("A line on the PLDA score, as in the paper"))
    assert row.split()[-4:] == [f"{ours['mae']:.2f}", "5.82", f"{ours['rmse']:.2f}", "6.73"]
    assert any(line.startswith("Skipped: Forest, baseline") and "COVAREP" in line for line in lines)
    assert "synthetic" in lines[-1]
    with (tmp_path / "all/ivector-paper/results/dev.csv").open() as file:
        decided = {
            (row["calibrated_llr"], int(row["decision"]) == (float(row["llr"]) > 0)) for row in csv.DictReader(file)
        }
    assert decided == {("", True)}


@pytest.mark.slow
@pytest.mark.long
def test_a_fusion_row_runs_its_members_first(corpus, tmp_path):
    (tmp_path / "rows.toml").write_text("""
        [[table]]
        number = 1
        title = "Title"
        figures = { AUC = ["auc"] }
        rows = [
          { name = "Fused", published = ["1"], exp = "c", set = ["system=fusion", "fusion.members=a,b"] },
          { name = "A", published = ["1"], exp = "a", set = ["augment.enabled=false"] },
          { name = "B", published = ["1"], exp = "b", set = ["augment.enabled=false", "seed=1"] },
        ]""")
    said = ivec("reproduce", tmp_path / "rows.toml", "--corpus", corpus, "--exp", tmp_path / "all", *SMALL).stdout
    assert f"Fused  {metrics(tmp_path / 'all/c')['dev']['auc']:.2f}" in said
    assert not (tmp_path / "all/b/log/features.log").exists()  # It shares the first row's features.
