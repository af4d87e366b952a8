import subprocess

from recipe.driver import ROOT, SMALL, ivec, metrics

from ivec.experiment.configuration import parse_assignment
from ivec.experiment.reproduce import read_tables

ROWS = ROOT / "egs/daic/local/rows.toml"


def test_every_row_has_valid_settings_and_a_figure_for_each_column():
    tables = read_tables(ROWS)
    assert {table.number: sum(bool(row.exp) for row in table.rows) for table in tables} == {
        3: 6,
        4: 8,
        5: 3,
        6: 8,
        1: 28,
    }
    for table in tables:
        for row in table.rows:
            assert len(row.published) == len(table.figures)
            assert all(map(parse_assignment, row.set))


def test_rows_that_the_corpus_allows_stand_beside_the_published_ones(corpus, tmp_path):
    command = ROOT / "egs/daic/local/reproduce.sh", "--corpus", corpus, "--exp=all", "--table=5", *SMALL
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    ours = metrics(tmp_path / "all/ivector")["dev"]
    row = next(line for line in lines if line.startswith("A line on the PLDA score"))
    assert row.split()[-4:] == [f"{ours['mae']:.2f}", "5.82", f"{ours['rmse']:.2f}", "6.73"]
    assert any(line.startswith("Skipped: Forest, baseline") and "COVAREP" in line for line in lines)
    assert "synthetic" in lines[-1]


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
    assert not (tmp_path / "all/b/log/features.log").exists()  # it shares the first row's
