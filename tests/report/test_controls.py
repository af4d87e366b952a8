import numpy as np
import pytest
from report.made_up_scores import held_out, in_folds, made_up, with_scores, with_sessions

from ivec.corpus.session import Segment
from ivec.evaluation.evaluate import evaluate

pytestmark = pytest.mark.filterwarnings("error")


def test_a_good_system_beats_chance_and_every_control():
    result = evaluate(held_out(made_up(90, separation=3)))
    beaten = {key for key, control in result["controls"].items() if control["beaten"]}
    assert beaten == {"majority_class", "everybody_positive", "training_mean", "gender", "speech_amount"}
    assert result["verdict"][0].startswith("The system beats chance")


def test_a_useless_system_is_called_so():
    result = evaluate(held_out(made_up(separation=-0.5)))
    verdict = " ".join(result["verdict"])
    assert "does not beat chance" in verdict
    assert "does not clearly beat the majority class" in verdict
    assert "no better than the prior" in verdict


def test_constant_controls_follow_their_formulas():
    rows, training = made_up(36), made_up(20, seed=5, prefix="t")
    controls = evaluate(held_out(rows, training))["controls"]
    assert controls["everybody_positive"]["f1_depressed"] == pytest.approx(0.5)
    assert controls["majority_class"]["accuracy"] == pytest.approx(2 / 3)
    errors = np.array([row.session.score for row in rows]) - np.mean([row.session.score for row in training])
    assert controls["training_mean"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("key", "confound"),
    [
        ("gender", {"gender": lambda row: "mf"[row.session.label]}),
        ("speech_amount", {"segments": lambda row: (Segment(0, 50), Segment(60, 200 - row.session.score))}),
        ("column:site", {"extras": lambda row: {"site": ["north", "south"][row.session.label]}}),
        # The middle code is the positive one, which no straight line finds.
        ("column:site", {"extras": lambda row: {"site": "213"[int(row.session.name[1:]) % 3]}}),
        ("column:age", {"extras": lambda row: {"age": f"{20 + row.session.score:.0f},{row.session.name[1:]}"}}),
    ],
)
def test_a_confound_is_not_beaten(key, confound):
    result = evaluate([in_folds(with_sessions(made_up(), **confound))])
    control = result["controls"][key]
    assert control["auc"] > 0.98
    assert control["beaten"] is False
    assert control["name"] in result["verdict"][1]


def test_gaps_leave_a_column_numeric():
    rows = with_sessions(made_up(), extras=lambda row: {"age": f"{row.session.score:.0f}.{row.session.name[1:]}"})
    rows[:3] = [with_sessions([row], extras={"age": gap})[0] for row, gap in zip(rows, ("", "inf", "?"), strict=False)]
    assert evaluate([in_folds(rows)])["controls"]["column:age"]["auc"] > 0.98


def test_controls_learn_from_training_sessions_only():
    training = with_sessions(made_up(prefix="t"), gender=lambda row: "mf"[row.session.label])
    reversed_in_dev = with_sessions(made_up(), gender=lambda row: "fm"[row.session.label])
    result = evaluate(held_out(with_scores(reversed_in_dev, calibrated_llr=0.0), training))
    assert result["controls"]["gender"]["auc"] == 0
    assert result["controls"]["gender"]["beaten"] is False, "a system at chance beats no ranking"


def test_pooled_folds_give_no_auc_to_a_constant():
    rows = with_sessions(
        made_up(), segments=(Segment(0, 0.1),), extras=lambda row: {"id": row.session.name, "arm": "a"}
    )
    controls = evaluate([in_folds(rows)])["controls"]
    assert [controls[key]["auc"] for key in ("majority_class", "column:id")] == [0.5] * 2
    assert controls["column:id"]["beaten"] is None and "speech_amount" not in controls
    assert "auc" not in controls["training_mean"]
    assert "column:arm" not in controls


def test_without_training_sessions_the_split_teaches_the_controls():
    result = evaluate(held_out(with_sessions(made_up(), gender=lambda row: "mf"[row.session.label]), training=[]))
    assert result["controls"]["gender"]["auc"] == 1
    assert "cross-validation on these sessions" in result["verdict"][-1]
