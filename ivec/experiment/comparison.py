"""`ivec compare`, which sets experiments beside the first, on the same sessions and folds."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from ivec.config.schema import CvSettings
from ivec.errors import IvecError
from ivec.evaluation.predictions import Scored
from ivec.experiment.choices import kept_table
from ivec.experiment.crossval import CrossValidation, check_cross_validation, make_folds, pooled
from ivec.experiment.experiment import finished, working_in
from ivec.experiment.folder import Folder
from ivec.experiment.plan import Plan, require_same_sessions
from ivec.experiment.request import Request
from ivec.experiment.results import score_split
from ivec.progress import log
from ivec.report.comparison import Comparison, compare

_WITHOUT_EFFECT = ("cv.", "augment.write_copies", "corpus.allow_pipes")


def _settings_in_effect(plan: Plan) -> dict[str, str]:
    """Return the settings that shaped the scores, as text."""
    flat = plan.settings.as_flat()
    if all(len(copies) == 1 for copies in plan.copies.values()):
        flat = {name: "-" if name.startswith("augment.") else value for name, value in flat.items()}
        flat["augment.enabled"] = False
    table = kept_table(plan.folder, flat)  # Each experiment has its own copy of one DataFrame.
    flat["corpus.path"] = f"table {table.parent.name}" if table else flat["corpus.path"] or str(plan.folder.demo)
    flat["frontend.name"] = ", ".join(spec for part in (plan, *plan.members) for spec in part.settings.frontend_specs())
    flat["training sessions"] = len(plan.sessions)
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in flat.items()
        if not name.startswith(_WITHOUT_EFFECT)
    }


def _scores(name: str, request: Request, plan: Plan, cv: CvSettings | None) -> dict[str, list[list[Scored]]]:
    """Return the scores of dev and of each repeat of the cross-validation. Only missing caches are written."""
    validation, folds = CrossValidation.of(plan), make_folds(plan.training_set, cv) if cv else []
    is_cached = all(step.done for steps in plan.steps().values() for step in steps)
    if not validation.is_done(folds):
        log.info("Cross-validating %s; --no-cv compares on dev alone", name)
        is_cached = False
    with nullcontext() if is_cached else working_in(request):
        scores = {"dev": [pooled(plan.checks.applied_to([score_split(plan, "dev")]))]} if "dev" in plan.features else {}
        if cv:
            (repeats,) = validation.run(folds)
            scores["cv"] = [pooled(plan.checks.applied_to(repeat)) for repeat in repeats]
    return scores


def comparison(requests: Sequence[Request], *, with_cv: bool) -> Comparison:
    """Every experiment is cross-validated on the first one's folds, unless that was done before."""
    paths = [request.exp.resolve() for request in requests]
    if len(set(paths)) < max(len(paths), 2):
        raise IvecError("`ivec compare` needs two or more different experiments.")
    short = len({path.name for path in paths}) == len(paths)
    named = {path.name if short else str(request.exp): request for path, request in zip(paths, requests, strict=True)}
    plans = {name: finished(Folder(request.exp)).plan for name, request in named.items()}
    first = next(iter(plans.values()))
    require_same_sessions(plans, ["dev", "train"] if with_cv else ["dev"], "Pass --no-cv to compare on dev alone.")
    for plan in plans.values() if with_cv else ():
        check_cross_validation(plan)
    cv = first.settings.cv if with_cv else None
    results = {name: _scores(name, named[name], plan, cv) for name, plan in plans.items()}

    in_effect = {name: _settings_in_effect(plan) for name, plan in plans.items()}
    differences = {}
    for setting in _settings_in_effect(first):
        values = {name: settings[setting] for name, settings in in_effect.items() if setting in settings}
        if len(values) == len(plans) and len(set(values.values())) > 1:
            differences[setting] = values
    synthetic = any(plan.data.origin.synthetic for plan in plans.values())
    return compare(results, differences, replace(first.context(), synthetic=synthetic))
