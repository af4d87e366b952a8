"""`ivec compare`."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ivec.errors import IvecError
from ivec.evaluation.predictions import Scored
from ivec.experiment.configuration import flatten
from ivec.experiment.crossval import CrossValidation, make_folds, pooled
from ivec.experiment.plan import Plan, require_same_sessions
from ivec.experiment.request import Request
from ivec.experiment.results import score_split
from ivec.experiment.run import finished, working_in
from ivec.progress import log
from ivec.report.comparison import Comparison, compare


def _in_effect(plan: Plan) -> dict[str, str]:
    """The settings that shaped the scores, as text."""
    flat = flatten(plan.settings.in_force())
    ignored = ("cv.", "augment.write_copies", "corpus.allow_pipes")
    if all(len(copies) == 1 for copies in plan.copies.values()):
        flat = {name: "-" if name.startswith("augment.") else value for name, value in flat.items()} | {
            "augment.enabled": False
        }
    flat["corpus.path"] = flat["corpus.path"] or str(plan.folder.demo)
    flat["frontend.name"] = ", ".join(spec for one in (plan, *plan.members) for spec in one.settings.frontend_specs())
    flat["training sessions"] = len(plan.sessions)
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in flat.items()
        if not name.startswith(ignored)
    }


def comparison(requests: Sequence[Request], *, with_cv: bool) -> Comparison:
    """Every experiment is cross-validated on the first one's folds, unless that was done before."""
    paths = [request.exp.resolve() for request in requests]
    if len(set(paths)) < max(len(paths), 2):
        raise IvecError("`ivec compare` needs two or more different experiments.")
    short = len({path.name for path in paths}) == len(paths)
    named = {path.name if short else str(request.exp): request for path, request in zip(paths, requests, strict=True)}
    plans = {name: finished(request.exp) for name, request in named.items()}
    first = next(iter(plans.values()))
    require_same_sessions(plans, ["dev", *["train"] * with_cv], "Pass --no-cv to compare on dev alone.")
    results: dict[str, dict[str, list[list[Scored]]]] = {}
    for name, plan in plans.items():
        results[name] = {"dev": [score_split(plan, "dev")]} if "dev" in plan.features else {}
        if with_cv:
            folds, validation = (
                make_folds(plan.sessions, plan.recordings, first.settings.cv),
                CrossValidation.of(plan),
            )
            if not validation.is_done(folds):
                log.info("Cross-validating %s; --no-cv compares on dev alone", name)
                with working_in(named[name]):
                    validation.run(folds)
            results[name]["cv"] = [pooled(repeat) for repeat in validation.run(folds)[0]]
    effects = {name: _in_effect(plan) for name, plan in plans.items()}
    shared = [setting for setting in _in_effect(first) if all(setting in own for own in effects.values())]
    values = {setting: {name: own[setting] for name, own in effects.items()} for setting in shared}
    differences = {setting: own for setting, own in values.items() if len(set(own.values())) > 1}
    synthetic = any(plan.data.origin.synthetic for plan in plans.values())
    return compare(results, differences, replace(first.context(), synthetic=synthetic))
