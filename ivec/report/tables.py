"""The tables of one experiment's results, which the terminal and the page share."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ivec.evaluation.labels import (
    ABSENT,
    CLASSES_NOTE,
    GENDERS,
    INTERVALS_NOTE,
    METRIC_NAMES,
    SEVERITY_NAMES,
    counted,
    headline,
    metric_name,
    number,
    percent,
    split_name,
    with_interval,
)
from ivec.evaluation.predictions import PER_CLASS_METRICS, class_keys
from ivec.io.text_tables import simplified
from ivec.metrics import TARGET_PRIOR
from ivec.report.context import Context, DiarizedSession
from ivec.report.table import Table, prose, terminal_text

SplitResult = Mapping[str, Any]
"""One split of `metrics.json`, as `evaluate` or `evaluate_trials` returns it."""

RULE_NAMES = {"summed_llr": "llr > 0, uncalibrated", "majority_vote": "majority vote of splices"}
MOST_SUBGROUPS_IN_TERMINAL, MOST_CLASSES_IN_TABLE = 24, 12
LONGEST_HEADINGS = 70
STRATA_NOTE = (
    "Within strata, sessions are compared only with others of the same subgroup. If the result falls to chance there, "
    "that column explains it."
)
RELIABILITY_NOTE = (
    "The ICC (intraclass correlation) says how well the estimates at a person's first two visits agree. It says "
    "nothing of accuracy: a system that only recognises the voice can be perfectly reliable."
)
PEOPLE_NOTE = (
    "Results per person pool the evidence of a speaker's sessions that share one true class or value, so a speaker "
    "can count several times. The headings give the numbers of such pools, and of the speakers of each gender."
)
VISITS_NOTE = (
    'Change is counted from each person\'s first visit. "No change" is compared with the estimated change, and "own '
    "first visit\", which repeats the first visit's true value, with the estimate at the later visits."
)
PUBLISHED_CAVEATS = (
    "Nasir et al. used the labels of 2016, which were reissued in 2017. Their figures fit 7 positive speakers in "
    "dev, where today's files have 12, so their F1 cannot be compared directly with an F1 on today's labels.",
    "Qureshi et al. scored 33 of the 35 dev sessions, and their code picks the training epoch on dev.",
)


def diarization_table(context: Context, most: int = 15) -> Table:
    """Return the median of each figure, and then the diarized sessions with the least sure first."""

    def cells(*figures: float | None) -> list[str]:
        seconds, separation, turns, roles = figures
        return [number(seconds, 0), number(separation, 1), number(turns), number(roles)]

    def sureness(row: DiarizedSession) -> tuple[bool, float]:
        return row.outcome != "unclear", min(row.turn_confidence or 1, row.role_confidence or 1)

    known = [[figure for figure in column if figure is not None] for column in zip(*context.diarized, strict=True)]
    medians = [statistics.median(column) if column else None for column in known[4:]]
    rows = [[f"median of {len(context.diarized)}", ABSENT, ABSENT, ABSENT, *cells(*medians)]] if known else []
    for row in sorted(context.diarized, key=sureness)[:most]:
        rows.append([row.session, row.split, row.outcome, number(row.voices, 0), *cells(*row[4:])])
    header = ["session", "split", "roles", "voices", "participant's seconds", "separation (d′)"]
    return Table([*header, "confidence in turns", "confidence in roles"], rows)


def summary_text(metrics: Mapping[str, SplitResult], context: Context) -> str:
    """Return what the terminal shows after a run.

    Parameters
    ----------
    metrics : mapping
        Each split's result from `evaluate` or `evaluate_trials`, by the split's name.
    context : Context
        It gives the names of the classes, and the notes.
    """
    blocks: list[str] = []
    for split, result in metrics.items():
        blocks.extend(_split_blocks(split, result, context))
    if context.official and any("auc" in result for result in metrics.values()):
        blocks += [published_table(context).text(), prose(PUBLISHED_CAVEATS)]
    if context.notes:
        blocks.append("Notes:\n" + prose(context.notes, bullet="- "))
    return terminal_text(blocks, context)


def _split_blocks(split: str, result: SplitResult, context: Context) -> Iterator[str]:
    warning = " (synthetic speech)" if context.synthetic else ""
    yield prose([f"== {split_name(split)}{warning}: {sample_size(result, context)}"])
    if is_verification(result):
        yield trial_table(result).text()
        return
    yield metric_table(result).text()
    yield class_table(result, context).text()
    if 2 < len(context.target.class_names) <= MOST_CLASSES_IN_TABLE:
        yield confusion_table(result).text()
    subgroups = subgroup_table(result, context)
    if len(subgroups.rows) > MOST_SUBGROUPS_IN_TERMINAL:  # The report has them all.
        subgroups = subgroup_table(result, context, [context.group_by])
    yield subgroups.text()
    yield strata_table(result).text()
    yield visit_table(result).text()
    yield visit_control_table(result).text()
    yield rule_table(result).text()
    yield control_table(result).text()
    yield severity_table(result).text()
    yield attention_table(result).text()
    notes = [INTERVALS_NOTE]
    if "severity_classes" in result:
        notes.append(CLASSES_NOTE)
    yield prose([*notes, *result["verdict"]])


def is_verification(result: SplitResult) -> bool:
    return "eer" in result


def sample_size(result: SplitResult, context: Context) -> str:
    """Say how many sessions and speakers, or how many trials, a result rests on."""
    if is_verification(result):
        return f"{counted(result['trials'], 'trial')}, {result['targets']:,} of them target"
    text = f"{counted(result['sessions'], 'session')} of {counted(result['speakers'], 'speaker')}"
    names = context.target.class_names
    if len(names) == 2:
        text += f", {result['speakers_by_class'][1]:,} {names[1]}"
    else:
        text += f", {len(names)} classes" if names else f", predicting {context.target.score_name}"
    if result["folds"] > 1 and context.group_by:
        text += f"; each of {result['folds']} folds holds out one {context.group_by}"
    elif result["folds"] > 1:
        text += f"; {counted(result['repeats'], 'repeat')} of {result['folds']} folds"
    return text


def metric_table(result: SplitResult) -> Table:
    """Tabulate every metric, for all sessions, for each person's pooled sessions, and for each gender."""
    groups = {"all": result}
    if people := result.get("per_speaker"):
        pools = "person"
        if people["sessions"] > people["speakers"]:
            pools += " and class" if result["classes"] else " and value"
        groups = {"per session": result, f"per {pools} ({people['sessions']})": people}
    for gender, group in result["by_gender"].items():
        groups[f"{GENDERS[gender]} ({group['speakers']})"] = group
    rows = []
    for metric, name in METRIC_NAMES.items():
        rows.append([name, *(with_interval(group, metric) for group in groups.values())])
    return Table(["metric", *groups], rows).without_blanks()


def class_table(result: SplitResult, context: Context) -> Table:
    """Tabulate the F1, precision and recall of each class."""
    names = context.target.class_names
    rows = [
        [name, *(with_interval(result, f"{metric}_{key}") for metric in PER_CLASS_METRICS)]
        for name, key in zip(names, class_keys(len(names)), strict=True)
    ]
    return Table(["class", "F1", "precision", "recall"], rows[::-1] if len(names) == 2 else rows).without_blanks()


def confusion_table(result: SplitResult) -> Table:
    """Tabulate how often the sessions of each class were given each class. Long names are numbered."""
    names = headings = result["classes"]
    if sum(map(len, names)) > LONGEST_HEADINGS:
        headings = [str(place) for place in range(1, len(names) + 1)]
        names = [f"{place}: {name}" for place, name in zip(headings, names, strict=True)]
    rows = [[name, *map(str, counts)] for name, counts in zip(names, result["confusion"], strict=True)]
    return Table(["true \\ predicted", *headings], rows)


def subgroup_table(result: SplitResult, context: Context, columns: Sequence[str] | None = None) -> Table:
    """Tabulate the main metrics in each subgroup of these columns, or of all."""
    metrics = headline(context.target)
    rows = [
        [f"{column}: {name}", str(group["speakers"]), *(with_interval(group, metric) for metric in metrics)]
        for column, groups in result["by_column"].items()
        if columns is None or simplified(column) in map(simplified, columns)
        for name, group in groups.items()
    ]
    return Table(["subgroup", "speakers", *map(metric_name, metrics)], rows).without_blanks()


def held_out_groups(result: SplitResult, context: Context) -> Mapping[str, SplitResult]:
    """Return the result of each site, or other group, that a cross-validation held out in turn."""
    if result.get("folds", 1) == 1:
        return {}
    by_column = {"gender": {GENDERS[key]: group for key, group in result["by_gender"].items()}, **result["by_column"]}
    return {simplified(column): groups for column, groups in by_column.items()}.get(simplified(context.group_by), {})


def training_table(context: Context) -> Table:
    """Tabulate each model's objective, as it was measured in its first and its last pass over the data."""
    rows = [
        [model, str(len(curve)), number(curve[0], 3), number(curve[-1] if len(curve) > 1 else None, 3)]
        for model, curve in context.curves.items()
        if len(curve) > 0
    ]
    return Table(["model", "passes", "objective in the first", "in the last"], rows).without_blanks()


def strata_table(result: SplitResult) -> Table:
    """Set the result within the strata of each column beside that of all sessions together."""
    rows = []
    for column, within in result["within_strata"].items():
        (metric,) = within["intervals"]
        rows.append([column, metric_name(metric), with_interval(within, metric), number(result[metric])])
    return Table(["strata of", "metric", "within strata", "overall"], rows)


def visit_table(result: SplitResult) -> Table:
    """Tabulate how well change is followed, and how well estimates agree between a person's first two visits."""
    visits = result.get("visits", {})
    names = {
        "change_pearson": "Pearson's r of the change",
        "icc": "test-retest ICC",
        "icc_stable": "test-retest ICC where the truth is unchanged",
        "icc_of_truth": "test-retest ICC of the truth",
    }
    rows = [[name, with_interval(visits, metric)] for metric, name in names.items()]
    return Table([f"visits of {counted(visits.get('people', 0), 'returning speaker')}", "value"], rows).without_blanks()


def visit_control_table(result: SplitResult) -> Table:
    visits = result.get("visits", {})
    rows = [
        [key.replace("_", " "), *_comparison(control, visits[control["system"]], "rmse")]
        for key, control in visits.get("controls", {}).items()
    ]
    return Table(["control for change", *_COMPARISON_HEADER], rows)


_COMPARISON_HEADER = ("metric", "control's value", "system", "difference", "beaten")


def _comparison(control: SplitResult, system: float | None, metric: str) -> list[str]:
    difference = with_interval(control["difference"], metric, sign="+")
    beaten = {True: "yes", False: "no", None: ABSENT}[control["beaten"]]
    return [metric_name(metric), number(control[metric]), number(system), difference, beaten]


def rule_table(result: SplitResult) -> Table:
    """Tabulate what the other decision rules would have reached."""
    metrics = ("auc", "macro_f1")
    rows = []
    for rule, rule_result in result["rules"].items():
        rows.append([RULE_NAMES[rule], *(with_interval(rule_result, metric) for metric in metrics)])
    return Table(["decision rule", *map(metric_name, metrics)], rows).without_blanks()


def control_table(result: SplitResult) -> Table:
    """Set the system against each control, on the metric that the control is judged by."""
    rows = []
    for control in result["controls"].values():
        metric = control["judged_by"]
        if control.get(metric) is not None and control["learned"]:
            explains = "it can" if control["explains"] else ABSENT
            rows.append([control["name"], *_comparison(control, result[metric], metric), explains])
    return Table(["control", *_COMPARISON_HEADER, "explains the result"], rows).without_blanks()


def severity_table(result: SplitResult) -> Table:
    """Set an ensemble beside its single seeds and a constant. It is empty for a system without severity classes."""
    classes = result.get("severity_classes")
    if not classes:
        return Table([], [])
    seeds = result.get("seeds", {})
    rows = []
    for metric, name in SEVERITY_NAMES.items():
        if metric in classes:
            system, constant = classes, classes["majority_class"]
        else:
            system, constant = result, result["controls"].get("training_mean", {})
        spread = _mean_and_deviation(seeds.get(metric, {}))
        rows.append([name, with_interval(system, metric), spread, number(constant.get(metric))])
    header = [
        f"severity, {len(classes['edges']) + 1} classes",
        "system",
        f"mean ± sd of {counted(seeds.get('count', 0), 'seed')}",
        "constant answer",
    ]
    return Table(header, rows).without_blanks()


def _mean_and_deviation(spread: Mapping[str, Any]) -> str:
    mean = number(spread.get("mean"))
    return mean if spread.get("sd") is None else f"{mean} ± {number(spread['sd'])}"


def attention_table(result: SplitResult) -> Table:
    """Tabulate each stream's mean share of the attention. It is empty for a system without attention."""
    rows = [[stream, number(share)] for stream, share in result.get("attention", {}).items()]
    return Table(["stream", "mean attention"], rows)


_TRIAL_COSTS = {"cllr": "Cllr", "min_cllr": "minimum Cllr", "raw_cllr": "Cllr before calibration"}


def trial_table(result: SplitResult) -> Table:
    """Tabulate the error rates of verification trials."""
    rows = [
        ["equal error rate", percent(result["eer"])],
        [f"minDCF (target prior {TARGET_PRIOR})", number(result["min_dcf"], digits=3)],
        *([name, number(result[key], digits=3)] for key, name in _TRIAL_COSTS.items() if result.get(key) is not None),
    ]
    return Table(["metric", "value"], rows)


def published_table(context: Context) -> Table:
    """Quote the two papers' results on DAIC-WOZ. `PUBLISHED_CAVEATS` says how far they can be compared."""
    negative, positive = context.target.class_names
    rows = [
        ["Nasir et al. 2016, i-vectors", "dev", "0.57", "0.89", "6.73", "5.82"],
        ["Nasir et al. 2016, i-vectors", "test", "0.48", "0.85", ABSENT, ABSENT],
        ["Qureshi et al. 2019, multimodal", "dev", ABSENT, ABSENT, "4.24", "3.29"],
    ]
    return Table(["published system", "split", f"F1 {positive}", f"F1 {negative}", "RMSE", "MAE"], rows)
