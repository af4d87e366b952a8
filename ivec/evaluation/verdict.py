"""The verdict, which says in plain sentences what the result of one split amounts to."""

from collections.abc import Mapping
from typing import Any

from ivec.evaluation.labels import in_prose, metric_name, p_value_text
from ivec.evaluation.permutation import beats_chance

FEW_SPEAKERS = 10
"""With fewer speakers than this in a class, bootstrap intervals tend to be too narrow."""


def is_convincing(result: Mapping[str, Any]) -> bool:
    """Return whether the system beats chance, and every control that it could be compared with."""
    return beats_chance(result["permutation"]) and not _control_names(result, beaten=False)


def verdict(result: Mapping[str, Any]) -> list[str]:
    """Return a sentence about chance, followed by any about the controls, the calibration and the sample's size."""
    sentences = [_against_chance(result)]
    if unbeaten := _control_names(result, beaten=False):
        sentences.append(f"It does not clearly beat {in_prose(unbeaten, 'or')}.")
    if beaten := _control_names(result, beaten=True):
        sentences.append(f"It beats {in_prose(beaten, 'and')}.")
    if result["cllr"] is not None and result["cllr"] >= 1:
        sentences.append(f"Its probabilities are no better than the prior alone (Cllr {result['cllr']:.2f}).")
    fewest = min(result["speakers_by_class"])
    if 0 < fewest < FEW_SPEAKERS:
        sentences.append(f"The smaller class has only {fewest} of the speakers, so the intervals may be too narrow.")
    if result["controls_learned_on"] == "scored":
        sentences.append("The controls were learned by cross-validation on these sessions, not on the training set.")
    return sentences


def _control_names(result: Mapping[str, Any], *, beaten: bool) -> list[str]:
    """A control that could not be compared is neither beaten nor unbeaten."""
    controls = [control for control in result["controls"].values() if control["beaten"] is beaten]
    return [f"{control['name']} ({metric_name(control['judged_by'])})" for control in controls]


def _against_chance(result: Mapping[str, Any]) -> str:
    if result["auc"] is None:
        return "The system cannot be tested against chance: that needs labelled sessions of both classes."
    outcome = "beats" if beats_chance(result["permutation"]) else "does not beat"
    evidence = f"AUC {result['auc']:.2f}, permutation {p_value_text(result['permutation']['p_value'])}"
    return f"The system {outcome} chance ({evidence})."
