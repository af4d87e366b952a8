"""Which source of a setting wins, and that an experiment remembers the user's choices as such."""

import tomllib

import pytest
from recipe.driver import ivec, plan_of

from ivec.config.resolve import resolve_config


@pytest.mark.parametrize(
    ("choices", "has_trials", "name", "expected"),
    [
        # The schema's default, and then the task's.
        ({}, False, "splice.seconds", 10),
        ({}, True, "splice.seconds", 0),
        ({}, True, "augment.enabled", False),
        # The front-end's default overrides the schema's.
        ({}, False, "frontend.cmn", "sliding"),
        ({"frontend.name": "prosody"}, False, "frontend.cmn", "none"),
        ({"frontend.name": "egemaps"}, False, "augment.enabled", False),
        # The system's default overrides the front-end's.
        ({"frontend.name": "mfcc"}, False, "frontend.deltas", 2),
        ({"frontend.name": "mfcc", "system": "window-svm"}, False, "frontend.deltas", 0),
        ({"system": "window-svm"}, False, "frontend.name", "covarep+formant"),
        # The user's choice overrides each of them, even where it equals the schema's default.
        ({"splice.seconds": 10}, True, "splice.seconds", 10),
        ({"frontend.name": "prosody", "frontend.cmn": "sliding"}, False, "frontend.cmn", "sliding"),
        ({"frontend.name": "mfcc", "system": "window-svm"}, False, "frontend.name", "mfcc"),
        ({"frontend.deltas": 2, "system": "window-svm"}, False, "frontend.deltas", 2),
        ({"ubm.num_gauss": 512}, False, "ubm.num_gauss", 512),
    ],
)
def test_the_order_of_the_sources(trained, choices, has_trials, name, expected):
    assert resolve_config(choices, plan_of(trained).sessions, has_trials=has_trials).as_flat()[name] == expected


def test_the_corpus_shrinks_a_model_unless_an_extractor_fixes_its_size(trained):
    sessions = plan_of(trained).sessions
    assert resolve_config({}, sessions).ubm.num_gauss == 8  # Each has 15 s of the demo's three minutes.
    settings = resolve_config({"tv.extractor": str(trained / "model.h5")}, sessions)
    assert (settings.ubm.num_gauss, settings.tv.rank) == (16, 8)


def test_a_choice_that_equals_the_default_survives_a_change_of_system(corpus, tmp_path):
    ivec("prepare", "--corpus", corpus, "--exp", tmp_path / "a", "--frontend=mfcc")
    ivec("prepare", "--from", tmp_path / "a", "--exp", tmp_path / "b", "--system=window-svm")
    frontend = tomllib.loads((tmp_path / "b/config.toml").read_text())["frontend"]
    assert (frontend["name"], frontend["deltas"]) == ("mfcc", 0)
