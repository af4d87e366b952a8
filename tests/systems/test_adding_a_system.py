"""The worked example of docs/development.md, taken from the page itself."""

import ast
import re
import sys
from importlib.util import module_from_spec, spec_from_file_location

import pytest
from recipe.driver import ROOT, audio, ivec, metrics, rows
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ivec import load
from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.systems.registry import SYSTEMS


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Add the page's file and its registry line, as a reader would, and give the system's name."""
    section = (ROOT / "docs/development.md").read_text(encoding="utf-8").partition("## Adding a system")[2]
    section = section.partition("\n## ")[0]
    source, registry_line = re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    ((name, target),) = ast.literal_eval(f"{{{registry_line}}}").items()
    module_name = target.partition(":")[0]
    assert f"`{module_name.replace('.', '/')}.py`" in section

    (tmp_path / "example.py").write_text(source, encoding="utf-8")
    spec = spec_from_file_location(module_name, tmp_path / "example.py")
    monkeypatch.setitem(sys.modules, module_name, module_from_spec(spec))
    spec.loader.exec_module(sys.modules[module_name])
    monkeypatch.setitem(SYSTEMS, name, target)
    return name


def test_one_file_and_one_registry_line_give_a_system_that_trains_and_scores(example, tmp_path):
    corpus, exp = tmp_path / "corpus", tmp_path / "exp"
    write_demo_corpus(corpus, train=12, dev=4, test=0, seconds=6, overlap=0)
    quick = "--set=augment.enabled=false", "--set=calibration.folds=2"
    ivec("run", "--corpus", corpus, "--exp", exp, "--system", example, *quick)
    assert metrics(exp)["dev"]["sessions"] == 4
    assert (exp / "report.html").exists()

    model = load(exp / "model.h5")
    assert type(model.scorer) is type(model.system).scorer_class
    for session, row in rows(exp).items():
        scored = model.score(audio(corpus, session))
        for field in ("llr", "calibrated_llr", "probability", "severity"):
            assert getattr(scored, field) == pytest.approx(float(row[field]), rel=1e-4, abs=1e-4), field

    def log_likelihood(gmm, frames):
        densities = [multivariate_normal(*pair).logpdf(frames) for pair in zip(gmm.means, gmm.variances, strict=True)]
        return logsumexp(densities, b=gmm.weights[:, None], axis=0).sum()

    scorer = model.scorer
    frames = scorer.positive.means.astype("float32")
    expected = log_likelihood(scorer.positive, frames) - log_likelihood(scorer.negative, frames)
    assert expected > 0
    assert scorer.score(frames).llr == pytest.approx(expected, rel=1e-2)
