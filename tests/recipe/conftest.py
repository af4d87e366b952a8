import shutil

import pytest
from recipe.driver import train

from ivec.corpus.demo.corpus import write_demo_corpus


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Read only."""
    folder = tmp_path_factory.mktemp("shared") / "corpus"
    write_demo_corpus(folder, train=18, dev=6, test=4, seconds=12, overlap=2)
    return folder


@pytest.fixture(scope="session")
def trained(corpus):
    """Read only."""
    train(corpus, corpus.with_name("trained"))
    return corpus.with_name("trained")


@pytest.fixture
def exp(trained, tmp_path):
    """A finished experiment to change."""
    return shutil.copytree(trained, tmp_path / "exp")
