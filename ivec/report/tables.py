"""The tables of one experiment's results, which the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ivec.evaluation.labels import (
    ABSENT,
    BRACKETS,
    CLASSES_NOTE,
    GENDERS,
    METRIC_NAMES,
    SEVERITY_NAMES,
    counted,
    metric_name,
    number,
    percent,
    split_name,
    with_interval,
)
from ivec.metrics import TARGET_PRIOR
from ivec.report.context import Context
from ivec.report.table import Table, csv_text, prose, terminal_text
from ivec.systems.scores import FIELDS, SessionScore

Result = Mapping[str, Any]

RULE_NAMES = {"summed_llr": "llr > 0, uncalibrated", "majority_vote": "majority vote of splices"}
PUBLISHED = Table(
    ["published system", "split", "F1 depressed", "F1 not depressed", "RMSE", "MAE"],
    [
        ["Nasir et al. 2016, i-vectors", "dev", "0.57", "0.89", "6.73", "5.82"],
        ["Nasir et al. 2016, i-vectors", "test", "0.48", "0.85", ABSENT, ABSENT],
        ["Qureshi et al. 2019, multimodal", "dev", ABSENT, ABSENT, "4.24", "3.29"],
    ],
)
PUBLISHED_CAVEATS = (
    "Nasir et al. used the labels of 2016, which were reissued in 2017. Their figures fit 7 depressed speakers in "
    "dev, where today's files have 12, so their F1 cannot be compared directly with an F1 on today's labels.",
    "Qureshi et al. scored 33 of the 35 dev sessions, and their code picks the training epoch on dev.",
)


def results_csv(scores: Sequence[SessionScore], *, synthetic: bool = False) -> str:
    """Return a row for each session. Synthetic speech, and only that, gets a last column that says so."""
    marker = {"synthetic": True} if synthetic else {}
    return csv_text([*FIELDS, *marker], ([*score.row().values(), *marker.values()] for score in scores))


def summary_text(metrics: Mapping[str, Result], context: Context) -> str:
    """What the terminal shows for each split's `evaluate` or `evaluate_trials` result."""
    blocks = [block for split, result in metrics.items() for block in _split_blocks(split, result, context)]
    if context.official and any("auc" in result for result in metrics.values()):
        blocks += [PUBLISHED.text(), prose(PUBLISHED_CAVEATS)]
    if context.notes:
        blocks.append("Notes:\n" + prose(context.notes, bullet="- "))
    return terminal_text(blocks, context)


def _split_blocks(split: str, result: Result, context: Context) -> Iterator[str]:
    heading = f"== {split_name(split)}{' (synthetic speech)' if context.synthetic else ''}: "
    yield prose([heading + sample_size(result, context)])
    if "eer" in result:
        yield trial_table(result).text()
        return
    for table in (metric_table(result), class_table(result, context), rule_table(result), control_table(result)):
        yield table.text()
    yield from (severity_table(result).text(), attention_table(result).text())
    yield prose([BRACKETS, *[CLASSES_NOTE] * ("severity_classes" in result), *result["verdict"]])


def sample_size(result: Result, context: Context) -> str:
    if "eer" in result:
        return f"{counted(result['trials'], 'trial')}, {result['targets']:,} of them target"
    text = f"{counted(result['sessions'], 'session')} of {counted(result['speakers'], 'speaker')}"
    text += f", {result['speakers_by_class'][1]:,} {context.class_names[1]}"
    if result["folds"] > 1:
        text += f"; {counted(result['repeats'], 'repeat')} of {result['folds']} folds"
    return text


def metric_table(result: Result) -> Table:
    groups = {"all": result} | {
        f"{GENDERS[gender]} ({own['speakers']})": own for gender, own in result["by_gender"].items()
    }
    rows = [[name, *(with_interval(own, key) for own in groups.values())] for key, name in METRIC_NAMES.items()]
    return Table(["metric", *groups], rows).without_blanks()


def class_table(result: Result, context: Context) -> Table:
    rows = [
        [name, *(with_interval(result, f"{metric}_{key}") for metric in ("f1", "precision", "recall"))]
        for key, name in zip(("not_depressed", "depressed"), context.class_names, strict=True)
    ]
    return Table(["class", "F1", "precision", "recall"], rows[::-1]).without_blanks()


def rule_table(result: Result) -> Table:
    shown = ("auc", "macro_f1")
    rows = [[RULE_NAMES[key], *(with_interval(own, name) for name in shown)] for key, own in result["rules"].items()]
    return Table(["decision rule", *map(metric_name, shown)], rows).without_blanks()


def control_table(result: Result) -> Table:
    rows = [
        [
            control["name"],
            metric_name(metric := control["judged_by"]),
            number(control.get(metric)),
            number(result[metric]),
            with_interval(control["difference"], metric, sign="+"),
            {True: "yes", False: "no", None: ABSENT}[control["beaten"]],
        ]
        for control in result["controls"].values()
        if control.get(control["judged_by"]) is not None
    ]
    return Table(["control", "metric", "its figure", "system", "difference", "beaten"], rows)


def severity_table(result: Result) -> Table:
    """Of a system that gives severity classes: the saved model, its seeds each alone, and a constant."""
    if not (classes := result.get("severity_classes")):
        return Table([], [])
    seeds, constant = result.get("seeds", {}), result["controls"].get("training_mean", {}) | classes["majority_class"]

    def spread(key: str) -> str:
        own = seeds.get(key, {})
        return number(own.get("mean")) + ("" if own.get("sd") is None else f" ± {number(own['sd'])}")

    rows = [
        [name, with_interval(classes if key in classes else result, key), spread(key), number(constant.get(key))]
        for key, name in SEVERITY_NAMES.items()
    ]
    header = [
        f"severity, {len(classes['edges']) + 1} classes",
        "system",
        f"mean ± sd of {counted(seeds.get('count', 0), 'seed')}",
    ]
    return Table([*header, "constant answer"], rows).without_blanks()


def attention_table(result: Result) -> Table:
    rows = [[name, number(share)] for name, share in result.get("attention", {}).items()]
    return Table(["stream", "mean attention"], rows)


def trial_table(result: Result) -> Table:
    rows = [
        ["equal error rate", percent(result["eer"])],
        [f"minDCF (target prior {TARGET_PRIOR})", number(result["min_dcf"], 3)],
    ]
    return Table(["metric", "value"], rows)
