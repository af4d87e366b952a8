"""Stage 7: scores, metrics and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ivec import cache
from ivec.errors import IvecError
from ivec.evaluation.predictions import Round, Scored, has_truth
from ivec.experiment.crossval import cross_validate, pooled
from ivec.experiment.outputs import Output
from ivec.experiment.plan import Plan
from ivec.frontends.copies import ORIGINAL
from ivec.io import atomic
from ivec.report.context import Context
from ivec.systems.verification import score_trials

Rounds = Sequence[Sequence[Round]]


def results_output(plan: Plan, evaluate_test: bool) -> Output:
    """Test is scored only when asked for, and its results then stay for as long as they hold."""
    if evaluate_test and (not plan.settings.classifies or "test" not in plan.features):
        raise IvecError("--evaluate-test was given, but the corpus has no test split to score. Leave the option out.")
    if "test" in plan.features:
        with_test = _output(plan, ("dev", "test"))
        if evaluate_test or with_test.done or plan.folder.state.tested == _test_scores(plan):
            return with_test
    return _output(plan, ("dev",))


def _test_scores(plan: Plan) -> str:
    return cache.digest(plan.training.product.key, plan.features["test"].product.key)


def _output(plan: Plan, wanted: Sequence[str]) -> Output:
    splits = [split for split in wanted if split in plan.features]
    features = [plan.features[split].product.key for split in splits]
    inputs = plan.training.product.key, plan.settings.identity(), features, plan.data.origin.notes
    if plan.settings.system == "extractor":
        return Output(plan.folder, "score", cache.digest(inputs), lambda: _write_extractor_summary(plan))
    if plan.data.trials:
        key = cache.digest(inputs, [one.speaker for one in plan.data.splits["dev"]], plan.data.trials)
        return Output(plan.folder, "score", key, lambda: _write_trials(plan))
    key = cache.digest(inputs, facts(plan, ["train", *splits]), _shows_cv(plan))
    return Output(plan.folder, "score", key, lambda: _write_sessions(plan, splits))


def facts(plan: Plan, splits: Sequence[str]) -> object:
    """All that metrics and controls read of the sessions."""
    return [
        (one.name, one.speaker, one.label, one.score, one.gender, dict(one.extras), one.speech_source)
        for split in splits
        for one in plan.data.splits[split]
    ]


def _shows_cv(plan: Plan) -> bool:
    """A study without a dev split is judged by cross-validation. Others show it once `ivec cv` has run."""
    return "dev" not in plan.features or cv_output(plan).done


def score_split(plan: Plan, split: str) -> list[Scored]:
    sessions = plan.data.splits[split]
    return [Scored(*pair) for pair in zip(sessions, plan.training.score(plan.features[split], sessions), strict=True)]


def _write_sessions(plan: Plan, splits: Sequence[str]) -> None:
    rounds: dict[str, Rounds] = {split: [[Round(plan.sessions, score_split(plan, split))]] for split in splits}
    if _shows_cv(plan):
        rounds["cv"] = cross_validate(plan)
    if "test" in splits:
        with plan.folder.changing_state() as state:
            state.tested = _test_scores(plan)
    mapped = [] if splits else score_split(plan, "train")
    write_results(
        rounds, plan.context(trained=True), plan.folder.results, plan.folder.path / "report.html", mapped=mapped
    )


def write_results(
    rounds: Mapping[str, Rounds],
    context: Context,
    folder: Path,
    page: Path,
    *,
    mapped: Sequence[Scored] = (),
    extra: Mapping[str, Any] | None = None,
) -> None:
    """A CSV file for each split, the page, the terminal's summary and, last of all, `metrics.json`."""
    from ivec.evaluation.evaluate import evaluate
    from ivec.report.page import report_html  # matplotlib is slow to import
    from ivec.report.tables import results_csv

    scored = {split: pooled(repeats[0]) for split, repeats in rounds.items()}
    unlabelled = [split for split, rows in scored.items() if not any(has_truth(row.session) for row in rows)]
    metrics = {split: evaluate(repeats) for split, repeats in rounds.items() if split not in unlabelled}
    context = replace(
        context,
        notes=[
            *context.notes,
            *(f"{split} has no labels, so it was scored and not evaluated." for split in unlabelled),
        ],
    )
    for split, rows in scored.items():
        atomic.write(folder / f"{split}.csv", results_csv([row.score for row in rows]))
    atomic.write(page, report_html(metrics, scored, context, training=mapped))
    _write_metrics(folder, metrics, context, extra or {})


def _write_metrics(folder: Path, metrics: dict[str, Any], context: Context, extra: Mapping[str, Any]) -> None:
    from ivec.report.tables import summary_text

    atomic.write(folder / "summary.txt", summary_text(metrics, context))
    atomic.write_json(
        folder / "metrics.json", {**metrics, **extra, "synthetic": context.synthetic, "notes": context.notes}
    )


def _write_extractor_summary(plan: Plan) -> None:
    hours = sum(item.seconds for item in plan.features["train"].items if item.copy == ORIGINAL) / 3600
    atomic.write(
        plan.folder.results / "summary.txt",
        f"An extractor of {plan.settings.ubm.num_gauss} Gaussians and rank {plan.settings.tv.rank}, trained on "
        f"{hours:.2f} h of speech in {len(plan.sessions)} sessions. Give its model.h5 to --extractor.",
    )


def _write_trials(plan: Plan) -> None:
    from ivec.report.page import verification_html  # matplotlib is slow to import
    from ivec.report.verification import det_plot, evaluate_trials

    trials = plan.data.trials
    scores = score_trials(plan.training, plan.features["dev"], trials)
    lines = (f"{trial.enrol} {trial.test} {score:.6f}\n" for trial, score in zip(trials, scores, strict=True))
    atomic.write(plan.folder.results / "scores", "".join(lines))
    answered = [index for index, trial in enumerate(trials) if trial.target is not None]
    targets, scores = [bool(trials[index].target) for index in answered], scores[answered]
    result, context = evaluate_trials(targets, scores), plan.context(trained=True)
    if result["eer"] is not None:
        atomic.write(plan.folder.results / "det.png", det_plot(targets, scores, context))
        atomic.write(plan.folder.path / "report.html", verification_html(result, targets, scores, context))
    _write_metrics(plan.folder.results, {"dev": result}, context, {"eer": result["eer"], "min_dcf": result["min_dcf"]})


def cv_output(plan: Plan, extra: Mapping[str, Any] | None = None) -> Output:
    key = cache.digest(plan.training.product.key, plan.settings.cv, facts(plan, ["train"]))
    folder = plan.folder.path / "cv"
    return Output(
        plan.folder,
        "cv",
        key,
        lambda: write_results(
            {"cv": cross_validate(plan)}, plan.context(), folder, folder / "report.html", extra=extra
        ),
    )
