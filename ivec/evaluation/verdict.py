"""The verdict, which says in plain sentences what the result of one split amounts to."""

from collections.abc import Iterator, Mapping
from typing import Any

from ivec.errors import listed
from ivec.evaluation.controls import RECORDING
from ivec.evaluation.labels import in_prose, metric_name, number, p_value_text
from ivec.evaluation.permutation import beats_chance

FEW_SPEAKERS = 10
"""With fewer speakers than this in a class, bootstrap intervals tend to be too narrow."""
MOST_HEARD_SHARE = 0.2
"""If more of a split's voices than this are found in training, others have probably been missed."""

Result = Mapping[str, Any]


def is_sound(result: Result) -> bool:
    """Return whether the system beats chance, and no leak or recording condition that ivec sees accounts for that."""
    return beats_chance(result["permutation"]) and not _recording_explains(result) and not _leaks_widely(result)


def is_convincing(result: Result) -> bool:
    """Return whether the result is sound, and beats every control that it could be compared with."""
    return result["sound"] and not _control_names(result, beaten=False)


def verdict(result: Result) -> list[str]:
    """Return sentences about anything that voids the result, about chance and the controls, and then any caveats."""
    return [*_faults(result), _against_chance(result), *_against_controls(result), *_caveats(result)]


def _recording_explains(result: Result) -> bool:
    return result["controls"].get(RECORDING, {}).get("explains", False)


def _leaks_widely(result: Result) -> bool:
    heard = len(result["heard_in_training"])
    return result["voices_recur"] or (heard > 2 and heard > MOST_HEARD_SHARE * (heard + result["sessions"]))


def _faults(result: Result) -> Iterator[str]:
    metric = result["permutation"]["metric"]
    if _recording_explains(result):
        yield (
            "The recording conditions can account for this result: the background, bandwidth and reverberation alone "
            f"give {metric_name(metric)} {number(result['controls'][RECORDING][metric])}. The system may hear the room "
            "or the equipment, and not the voice."
        )
    if _leaks_widely(result):
        yield (
            "So many voices were found under several names that others have probably been missed, which would inflate "
            "the result. Name each person in a speaker column, and keep them in one split."
        )


def _against_chance(result: Result) -> str:
    metric, p_value = result["permutation"]["metric"], result["permutation"]["p_value"]
    if p_value is None:
        needs = "scores that differ" if metric == "pearson" else "labelled sessions of more than one class"
        return f"The system cannot be tested against chance: that needs {needs}."
    outcome = "beats" if beats_chance(result["permutation"]) else "does not beat"
    evidence = f"{metric_name(metric)} {number(result[metric])}, permutation {p_value_text(p_value)}"
    return f"The system {outcome} chance ({evidence})."


def _control_names(result: Result, *, beaten: bool) -> list[str]:
    """A control that could not be compared is neither beaten nor unbeaten."""
    controls = [control for control in result["controls"].values() if control["beaten"] is beaten]
    return [f"{control['name']} ({metric_name(control['judged_by'])})" for control in controls]


def _against_controls(result: Result) -> Iterator[str]:
    controls = result["controls"]
    if unbeaten := _control_names(result, beaten=False):
        yield f"It does not clearly beat {in_prose(unbeaten, 'or')}."
    if beaten := _control_names(result, beaten=True):
        yield f"It beats {in_prose(beaten, 'and')}."
    if explaining := [control["name"] for key, control in controls.items() if control["explains"] and key != RECORDING]:
        yield f"The result could be explained by {in_prose(explaining, 'or')}."
    if unlearned := [control["name"] for control in controls.values() if not control["learned"]]:
        yield f"It was not compared with {in_prose(unlearned, 'or')}, whose held-out values training has not seen."


def _caveats(result: Result) -> Iterator[str]:
    visits = result.get("visits", {})
    if "problem" in visits:
        yield f"Change between visits was not measured. {visits['problem']}"
    elif visits.get("controls") and visits["controls"]["no_change"]["beaten"] is not None:
        outcome = "better" if visits["controls"]["no_change"]["beaten"] else "no better"
        yield f"It follows change within a person {outcome} than assuming no change."
    if result["cllr"] is not None and result["cllr"] >= 1:
        yield f"Its probabilities are no better than the prior alone (Cllr {result['cllr']:.2f})."
    by_class = result["speakers_by_class"]
    if 0 < (fewest := min(by_class, default=result["speakers"])) < FEW_SPEAKERS:
        who = "There are only {} speakers"
        if by_class:
            who = f"The {'smaller' if len(by_class) == 2 else 'smallest'} class has only {{}} of the speakers"
        yield f"{who.format(fewest)}, so the intervals may be too narrow."
    if result["controls_learned_on"] == "scored":
        yield "The controls were learned by cross-validation on these sessions, not on the training set."
    if heard := result["heard_in_training"]:
        pairs = listed([f"{name} (like {other})" for name, other in heard.items()])
        yield f"The metrics leave out {len(heard)} session(s) whose voice is also in the training set: {pairs}."
    if left_out := result["left_out"]:
        yield f"The model refused {len(left_out)} session(s), as the notes explain: {listed(left_out)}."
    yield from result["warnings"]
