"""Stage 7: the scores, the metrics and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ivec.cache import Step, digest, step_folder
from ivec.corpus.problems import Problem, say_once
from ivec.errors import IvecError
from ivec.evaluation.checks import Checks
from ivec.evaluation.labels import split_name
from ivec.evaluation.predictions import Round, Scored, has_truth
from ivec.experiment.crossval import cross_validate, pooled
from ivec.experiment.describing import described
from ivec.experiment.plan import Plan
from ivec.experiment.publishing import CV_FILES, RESULT_FILES, Publication, write_all
from ivec.frontends.copies import ORIGINAL
from ivec.io import atomic
from ivec.io.kaldi.trials import write_scores
from ivec.models.verification import FEWEST_SPEAKERS
from ivec.report.context import Context

Rounds = Sequence[Sequence[Round]]
"""A split's scores, by repeat and fold. Dev and test have one of each."""


def results_publication(plan: Plan, *, evaluate_test: bool = False) -> Publication:
    """Test and cross-validation are shown when they are asked for, and from then on until the model is replaced."""
    if evaluate_test and (not plan.system.scores_sessions or "test" not in plan.features):
        raise IvecError("--evaluate-test was given, but the corpus has no test split to score. Leave the option out.")
    folder, store = plan.folder, plan.folder.store
    if not plan.system.needs_labels:
        step = Step(store, "results", write_extractor_summary, plan)
    elif plan.data.trials:
        step = Step(store, "results", write_trial_results, plan)
    else:
        with_test = evaluate_test or (folder.results / "test.csv").exists()
        splits = [split for split in (("dev", "test") if with_test else ("dev",)) if split in plan.features]
        with_cv = "dev" not in plan.features or cv_publication(plan).done or (folder.results / "cv.csv").exists()
        step = Step(store, "results", write_session_results, plan, splits, with_cv)
    return Publication(folder, "score", step, plan.scores_key, RESULT_FILES)


def score_split(plan: Plan, split: str) -> Round:
    sessions = plan.data.splits[split]
    return Round.of(plan.sessions, sessions, plan.training.score(plan.features[split], sessions))


def write_session_results(plan: Plan, splits: Sequence[str], with_cv: bool) -> None:
    rounds: dict[str, Rounds] = {split: [[score_split(plan, split)]] for split in splits}
    if with_cv:
        rounds["cv"] = cross_validate(plan)
    mapped = [] if splits else score_split(plan, "train").scored
    folder, context = step_folder(), described(plan, plan.context(trained=True), splits)
    write_results(rounds, context, plan.checks, folder / "results", folder / "report.html", mapped=mapped)


def write_results(
    rounds: Mapping[str, Rounds],
    context: Context,
    checks: Checks,
    folder: Path,
    page: Path,
    *,
    mapped: Sequence[Scored] = (),
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Write the CSV files of each split, the report's page, the terminal's summary and `metrics.json`.

    `mapped` are training sessions for the report's map, where no split supplies any. `extra` goes into the metrics.
    """
    from ivec.evaluation.evaluate import evaluate
    from ivec.report.page import report_files  # matplotlib is slow to import
    from ivec.report.rows import person_rows, results_csv, session_rows

    scored, metrics, notes = {}, {}, []
    for split, repeats in rounds.items():
        refusals = {name: reason for fold in repeats[0] for name, reason in fold.refusals.items()}
        reasons = say_once([Problem(reason, name) for name, reason in refusals.items()], refusals)
        if not (rows := pooled(repeats[0])):
            raise IvecError("\n".join([f"The model accepts no session of {split}:", *(f"- {why}" for why in reasons)]))
        notes += [f"Left out of {split_name(split)}: {reason}" for reason in reasons]
        if counted := pooled(checks.applied_to(repeats[0])):
            metrics[split] = evaluate(repeats, context.target, checks)
        elif any(has_truth(row.session) for row in rows):
            notes.append(f"Every voice of {split} is also in the training set, so it was scored and not evaluated.")
        else:
            notes.append(f"{split} has no labels, so it was scored and not evaluated.")
        scored[split] = counted or rows
        atomic.write(folder / f"{split}.csv", results_csv(session_rows(repeats[0], context.target), context))
        if len(people := person_rows(repeats[0], context.target)) < len(rows):
            atomic.write(folder / f"{split}_speakers.csv", results_csv(people, context))
    context = replace(context, notes=[*context.notes, *notes])
    write_all(page.parent, report_files(metrics, scored, context, training=mapped))
    _write_metrics(folder, metrics, context, extra or {})


def _write_metrics(folder: Path, metrics: dict[str, Any], context: Context, extra: Mapping[str, Any]) -> None:
    from ivec.report.paper import paper_files
    from ivec.report.tables import summary_text

    write_all(folder, paper_files(metrics, context))
    atomic.write(folder / "summary.txt", summary_text(metrics, context))
    atomic.write_json(
        folder / "metrics.json", {**metrics, **extra, "synthetic": context.synthetic, "notes": context.notes}
    )


def write_extractor_summary(plan: Plan) -> None:
    hours = sum(entry.seconds for entry in plan.features["train"].entries if entry.copy == ORIGINAL) / 3600
    settings = plan.settings.as_flat()
    atomic.write(
        step_folder() / "results" / "summary.txt",
        f"An extractor of {settings['ubm.num_gauss']} Gaussians and rank {settings['tv.rank']}, trained on "
        f"{hours:.2f} h of speech in {len(plan.sessions)} sessions. Give its model.h5 to --extractor.",
    )


def write_trial_results(plan: Plan) -> None:
    from ivec.report.page import verification_files  # matplotlib is slow to import
    from ivec.report.verification import evaluate_trials

    trials, results = plan.data.trials, step_folder() / "results"
    assert trials
    scored = plan.training.training.score_trials(plan.features["dev"], trials)
    context, answered, llrs = (
        described(plan, plan.context(trained=True), ["dev"]),
        trials.answers >= 0,
        scored.calibrated,
    )
    write_scores(results / "scores", trials, scored.raw)
    if llrs is not None:
        write_scores(results / "calibrated_scores", trials, llrs)
        llrs = llrs[answered]
    elif plan.settings.trial_folds:
        lack = f"fewer than {FEWEST_SPEAKERS} training speakers have two utterances or more"
        context = replace(context, notes=[*context.notes, f"The scores are not calibrated, since {lack}."])
    targets, scores = trials.answers[answered], scored.raw[answered]
    metrics = evaluate_trials(targets, scores, llrs)
    if metrics["eer"] is not None:
        files = verification_files(metrics, targets, scores, context, llrs)
        write_all(step_folder(), files | {"results/det.png": files["figures/det.png"]})
    _write_metrics(
        results, {"dev": metrics}, context, {name: metrics[name] for name in ("eer", "min_dcf", "cllr", "min_cllr")}
    )


@dataclass(frozen=True)
class TrainingSide:
    """A plan as an input of cross-validation, whose key leaves out dev and test."""

    plan: Plan

    @property
    def key(self) -> str:
        return digest(self.plan.training.key, self.plan.settings.cv, self.plan.facts("train"))


def cv_step(plan: Plan, extra: Mapping[str, Any] | None = None) -> Step[None]:
    return Step(plan.folder.store, "cv", write_cv_results, TrainingSide(plan), extra)


def cv_publication(plan: Plan) -> Publication:
    basis = digest(plan.training.key, plan.facts("train"))
    return Publication(plan.folder, "cv", cv_step(plan), basis, CV_FILES)


def write_cv_results(side: TrainingSide, extra: Mapping[str, Any] | None) -> None:
    folder, plan = step_folder() / "cv", side.plan
    rounds, context = {"cv": cross_validate(plan)}, described(plan, plan.context(), [])
    write_results(rounds, context, plan.checks, folder, folder / "report.html", extra=extra)
