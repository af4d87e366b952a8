"""What a study's table says is to be predicted, and the order of its visits."""

import pytest
from corpus.builders import bare_session

from ivec.config.target_defaults import with_target_defaults
from ivec.corpus.visits import visits_by_person
from ivec.errors import IvecError


def defaults(tmp_path, heading, cells, **choices):
    lines = [f"session;audio;{heading}", *(f"s{row};a.wav;{cell}" for row, cell in enumerate(cells))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    target = {} if heading == "label" else {"corpus.target": heading}
    found = with_target_defaults({"corpus.path": str(tmp_path / "t.csv"), **target, **choices})
    return found.get("task", "depression"), found.get("corpus.class_names")


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("label", ["0", "1", "yes", "Depressed"] * 3, ("depression", None)),
        ("label", ["0", "1"] * 5 + ["l"], ("depression", None)),
        ("label", ["0", "1", "2.0", "10"] * 3, ("classification", ("0", "1", "2", "10"))),
        (
            "label",
            ["sad", "Sad", "sad", "low mood", "Low_Mood", "low mood", "NA", "glad"],
            ("classification", ("glad", "low mood", "sad")),
        ),
        ("label", ["ALS", "control"] * 3, ("classification", ("control", "ALS"))),
        ("label", ["B+", "B-", "none"] * 3, ("classification", ("B+", "B-", "none"))),
        ("ptsd", ["0", "1", ""], ("classification", ("no ptsd", "ptsd"))),
        ("age", ["18,5", "20", "31", "45", "NA", "60", "77"], ("regression", ())),
    ],
)
def test_the_task_and_the_classes_follow_the_table(tmp_path, heading, cells, expected):
    assert defaults(tmp_path, heading, cells) == expected


def test_a_cutoff_makes_two_classes_in_the_studys_words(tmp_path):
    found = defaults(tmp_path, "gad7", range(12), **{"corpus.cutoff": 8})
    assert found == ("depression", ("gad7 below 8", "gad7 8 or more"))


def in_order(cells):
    sessions = [bare_session(cell, speaker="ann", extras={"visit": cell}) for cell in cells]
    (visits,) = visits_by_person(sessions[::-1], "visit")
    return [visit[0].name for visit in visits]


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "10", "11.5"],
        ["V2", "v 3", "V10"],
        ["Baseline", "week 2", "Week 12", "follow-up"],
        ["pre", "post"],
        ["2025-12-30", "2026-01-02 10:30:00"],
        ["30/01/2026", "02/03/2026"],
        ["1/30/26", "3/2/26"],
        ["01.02.2025", "01.02.2026"],
    ],
)
def test_visits_are_put_in_order(cells):
    assert in_order(cells) == cells


@pytest.mark.parametrize("cells", [["03/04/2026", "04/03/2026"], ["spring", "autumn"], ["week 6", "month 1"]])
def test_an_unclear_order_of_visits_is_named(cells):
    with pytest.raises(IvecError, match=r"day or the month|order of the visits"):
        in_order(cells)
