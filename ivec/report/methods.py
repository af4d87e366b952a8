"""A methods section, written from the settings in force and from what was evaluated."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ivec.evaluation.bootstrap import DRAWS
from ivec.evaluation.labels import counted, headline, in_prose, metric_name, printable
from ivec.evaluation.permutation import PERMUTATIONS
from ivec.metrics import TARGET_PRIOR
from ivec.report import references as works
from ivec.report.context import Context
from ivec.report.latex import latex_text
from ivec.report.references import Reference, cite, cited_in
from ivec.report.study import Study
from ivec.report.system_methods import ridge_sentence, score_phrase, system_sentences
from ivec.report.table import PROSE_WIDTH
from ivec.report.tables import is_verification

Results = Mapping[str, Mapping[str, Any]]
"""Each split's part of `metrics.json`."""
_SPLITS = {"dev": "development set", "test": "test set"}
_METRICS = {
    "auc": "the area under the ROC curve (AUC)",
    "uar": "unweighted average recall (UAR)",
    "macro_f1": "macro-averaged F1",
    "cllr": f"the log-likelihood-ratio cost Cllr {cite(works.CLLR)}",
    "rmse": "root mean squared error (RMSE)",
    "mae": "mean absolute error (MAE)",
}


@dataclass(frozen=True)
class Methods:
    """Paragraphs on the data, the system and the evaluation, and the forms in which they are written."""

    paragraphs: Sequence[str]

    @property
    def references(self) -> list[Reference]:
        return cited_in(" ".join(self.paragraphs))

    def text(self) -> str:
        """Each paragraph is one line, so that it can be pasted into a word processor."""
        return "\n\n".join([*self.paragraphs, "References", "\n".join(work.text() for work in self.references)]) + "\n"

    def latex(self) -> str:
        keys = {work.short: work.key for work in self.references}
        known = "|".join(map(re.escape, keys))

        def converted(paragraph: str) -> str:
            parts = re.split(rf" \(((?:{known})(?:; (?:{known}))*)\)", paragraph) if keys else [paragraph]
            parts[::2] = map(latex_text, parts[::2])
            parts[1::2] = [rf"~\cite{{{','.join(keys[short] for short in part.split('; '))}}}" for part in parts[1::2]]
            return textwrap.fill("".join(parts), PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)

        return (
            "\n\n".join(["% The works that this cites are in references.bib.", *map(converted, self.paragraphs)]) + "\n"
        )

    def bibtex(self) -> str:
        return "\n".join(work.bibtex() for work in self.references)


def methods_of(study: Study, results: Results, context: Context) -> Methods:
    paragraphs = [
        _data(study, context),
        [*system_sentences(study.system), *_calibration(study, results), *_adaptation(study)],
        [*_evaluation(study, results, context), _software(study, context)],
    ]
    return Methods([printable(" ".join(sentences)) for sentences in paragraphs])


def _data(study: Study, context: Context) -> Iterator[str]:
    target = context.target
    if context.official:
        yield f"The recordings were those of the DAIC-WOZ corpus {cite(works.DAIC)}."
    if context.synthetic:
        yield "The speech was synthetic."
    yield study.training_size()
    for split in (split for split in _SPLITS if split in study.splits):
        name = _SPLITS[split] if "train" in study.splits or split == "test" else "evaluation set"
        yield f"The {name} had {study.size_of(split)}."
    sessions = [session for members in study.splits.values() for session in members]
    has_scores = any(session.score is not None for session in sessions)
    names = [f"“{name}”" for name in target.class_names]
    if study.system.settings.task == "verification":
        yield "The task was speaker verification."
    elif target.is_regression:
        yield f"The task was to estimate {target.column or 'a score'}."
    elif target.cutoff is not None and has_scores and not study.system.settings.corpus.keep_labels:
        yield (
            f"The task was to tell {names[1]} ({target.score_name} of {target.cutoff:g} or more) from {names[0]}, "
            f"and to estimate {score_phrase(study.system)}."
        )
    elif len(names) == 2:
        yield f"The task was to tell {names[1]}, the positive class, from {names[0]}."
    else:
        yield f"The task was to tell {len(names)} classes apart: {in_prose(names, 'and')}."
    if study.system.settings.task == "verification" or study.is_of_embeddings:
        return
    sources = {
        "the given speaker turns": sum(part.speech_source == "turns" for part in sessions),
        "automatic speaker diarization": sum(part.speech_source == "diarized" for part in sessions),
        "energy-based voice activity detection": sum(part.needs_vad for part in sessions),
    }
    used = [
        source if count == len(sessions) else f"{source} ({counted(count, 'session')})"
        for source, count in sources.items()
        if count
    ]
    if used:
        yield f"The participant's speech was located by {in_prose(used, 'and')}."


def _calibration(study: Study, results: Results) -> Iterator[str]:
    system = study.system
    settings, target = system.settings, system.settings.target

    def has(metric: str) -> bool:
        return any(result.get(metric) is not None for result in results.values())

    if not system.scores_sessions:
        if has("cllr"):
            yield (
                "The scores were calibrated by logistic regression on trials among held-out training speakers, with "
                "the back end refitted without them."
            )
        return
    regressor = settings.severity.regressor
    blends = has("rmse") and "plda" in settings.as_tree() and regressor in ("ridge", "raw") and not target.is_regression
    if blends:
        yield ridge_sentence(system)
    if system.needs_folds:
        yield (
            f"For calibration, the system was refitted without each of up to {settings.calibration.folds} folds of the "
            "training speakers, and scored that fold."
        )
        if system.trains_ivectors and not (flat := settings.as_flat())["tv.extractor"]:
            shared = "" if flat["ubm.per_class"] else "shared the UBM, and "
            start = ", from its initialisation alone" if flat["tv.splices"] and not flat["ubm.per_class"] else ""
            yield f"The folds {shared}each had their own T{start if system.embeds_ivectors else ''}."
    if settings.calibration.enabled and not target.is_regression:
        if target.is_multiclass:
            yield (
                "A multi-class logistic regression on those scores gave calibrated log-likelihoods, and the likeliest "
                "class was chosen."
            )
        else:
            inputs = "a blend of those scores and estimates" if blends else "those scores"
            yield (
                f"A logistic regression on {inputs} {cite(works.PLATT)} gave calibrated log-likelihood ratios, and a "
                f"session was called “{target.class_names[1]}” above zero."
            )
    elif not target.is_regression:
        yield "The class scores were not calibrated."
    if has("rmse") and regressor in ("ridge", "plda"):
        yield f"A linear regression on the held-out outputs gave the final estimate of {score_phrase(system)}."
    if has("coverage"):
        yield (
            "Its 90% prediction interval came from the held-out errors, as in split conformal prediction "
            f"{cite(works.CONFORMAL)}."
        )
    if system.needs_folds and not study.is_of_embeddings:
        yield "The outputs for sessions with little speech were shrunk towards the training set's average."


def _adaptation(study: Study) -> Iterator[str]:
    adaptation = study.system.settings.adaptation
    if adaptation.method != "none":
        how = {
            "mean": "by centring on their mean",
            "plda": f"by centring, and by widening the PLDA's covariances as in Kaldi {cite(works.KALDI)}",
            "coral": f"by correlation alignment {cite(works.CORAL)}",
        }[adaptation.method]
        name = _SPLITS[adaptation.split] if "train" in study.splits else "model's own corpus"
        yield f"The back end was then adapted to the unlabelled vectors of the {name}, {how}."
    if study.adapted:
        yield "The vectors were centred on the mean of the evaluated sessions, without their labels."


def _evaluation(study: Study, results: Results, context: Context) -> Iterator[str]:
    if not results:
        return
    first = next(iter(results.values()))
    if is_verification(first):
        yield from _trials(first)
        return
    if cv := results.get("cv"):
        how = f"speaker-disjoint {cv['folds']}-fold cross-validation"
        if context.group_by:
            how = f"leave-one-{context.group_by}-out cross-validation ({cv['folds']} folds, disjoint in speakers)"
        repeats = f" The metrics were averaged over {cv['repeats']} repeats." if cv["repeats"] > 1 else ""
        yield f"The training set was evaluated by {how}. Each fold repeated all training and calibration.{repeats}"
    if "train" in study.splits and (held_out := [name for split, name in _SPLITS.items() if split in results]):
        yield f"The model of the whole training set was evaluated on the {in_prose(held_out, 'and the')}."
    for split, result in results.items():
        name = (
            "cross-validation"
            if split == "cv"
            else _SPLITS.get(split, split)
            if "train" in study.splits
            else "evaluation"
        )
        if heard := len(result["heard_in_training"]):
            yield f"The metrics of the {name} leave out {counted(heard, 'session')} with a training speaker's voice."
        if refused := len(result["left_out"]):
            yield f"The metrics of the {name} leave out {counted(refused, 'session')} that the model refused to score."
    measured = [metric for metric in headline(context.target) if first.get(metric) is not None]
    if measured:
        yield f"We report {in_prose([_METRICS.get(metric) or metric_name(metric) for metric in measured], 'and')}."
    if "per_speaker" in first:
        alike = "with one true value" if context.target.is_regression else "of one class"
        yield f"Results per person pool the evidence of each speaker's sessions {alike}."
    yield (
        f"The 95% confidence intervals are percentiles of {DRAWS:,} bootstrap resamples of the speakers "
        f"{cite(works.BOOTSTRAP)}. {metric_name(first['permutation']['metric'])} was tested against chance, one-sided, "
        f"with {PERMUTATIONS:,} permutations of the true values among the speakers."
    )
    if controls := [control["name"] for control in first["controls"].values() if control["learned"]]:
        yield (
            "Paired bootstrap differences compared the system with controls that do not hear the voice: "
            f"{in_prose(controls, 'and')}."
        )
    if first["controls_learned_on"] == "scored":
        yield "The controls were learned by cross-validation on the evaluated sessions."
    if first.get("visits", {}).get("people"):
        yield (
            "Change was measured from each speaker's first visit, and test-retest reliability between the first two "
            f"visits by the intraclass correlation ICC(A,1) {cite(works.ICC)}."
        )


def _trials(result: Mapping[str, Any]) -> Iterator[str]:
    metrics = ["the equal error rate", f"the minimum detection cost at a target prior of {TARGET_PRIOR:g}"]
    if result.get("cllr") is not None:
        metrics += [_METRICS["cllr"], "its minimum"]
    trials = f"{counted(result['trials'], 'trial')} ({result['targets']:,} of them target trials)"
    yield f"We report {in_prose(metrics, 'and')}, on {trials}."


def _software(study: Study, context: Context) -> str:
    version = f" {context.versions['ivec']}" if "ivec" in context.versions else ""
    return f"All analyses were run with ivec{version}, with the random seed {study.system.settings.seed}."
