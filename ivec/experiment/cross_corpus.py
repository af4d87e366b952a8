"""`ivec evaluate`: a trained model on another corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ivec import cache
from ivec.audio.source import AudioSource
from ivec.config.parsing import build_settings, to_toml
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.discover import read_corpus
from ivec.corpus.leakage import hash_recordings
from ivec.corpus.session import Session
from ivec.corpus.speech import holds_sustained_sounds
from ivec.corpus.tables.feature_files import attach_tables
from ivec.diarization.interviewers import with_clips
from ivec.diarization.study import diarize_all
from ivec.diarization.training import train_diarizer
from ivec.diarization.turn_files import TurnFiles
from ivec.errors import IvecError, listed
from ivec.evaluation.checks import Checks
from ivec.evaluation.predictions import Round
from ivec.experiment.data import Splits, write_turns
from ivec.experiment.describing import study_of_evaluation
from ivec.experiment.diarizing import Attribution, attribute
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.plan import versions
from ivec.experiment.publishing import RESULT_FILES, install_files
from ivec.experiment.results import write_results
from ivec.io import atomic
from ivec.models.folds import speaker_weights
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.report.context import Context
from ivec.screening.screen import screen
from ivec.systems.calibration import Scores
from ivec.systems.model import Model
from ivec.systems.model_file import load
from ivec.systems.people import RawRow

if TYPE_CHECKING:
    from ivec.systems.ivector import IVectorScorer

FEWEST_SPEAKERS_TO_ADAPT = 5
_MARKER = ".ivec-evaluation"

Refusals = dict[str, dict[str, str]]
"""Why sessions are left out, by split and name."""


def _adapted(model: Model, channel: int | str | None, sessions: Sequence[Session]) -> Model:
    """Centre the i-vectors on the new corpus. No label is read."""

    def mean_ivector(session: Session) -> np.ndarray | None:
        try:
            return scorer.raw_ivectors(model.compute_features(session, channel, []).streams[0].frames).mean(axis=0)
        except IvecError:  # Scoring will say why.
            return None

    scorer = cast("IVectorScorer", model.scorer)
    found = track(thread_map(mean_ivector, sessions), "Adaptation", len(sessions))
    accepted = [(session, mean) for session, mean in zip(sessions, found, strict=True) if mean is not None]
    speakers = [session.speaker for session, _ in accepted]
    if len(set(speakers)) < FEWEST_SPEAKERS_TO_ADAPT:
        raise IvecError(
            f"--adapt needs usable audio of {FEWEST_SPEAKERS_TO_ADAPT} speakers or more, and there are "
            f"{len(set(speakers))}. With fewer it would remove their own traits. Leave it out."
        )
    normaliser = scorer.normaliser.adapted(np.array([mean for _, mean in accepted]), speaker_weights(speakers))
    return replace(model, scorer=replace(scorer, normaliser=normaliser))


def _score(model: Model, channel: int | str | None, sessions: Sequence[Session], refusals: Mapping[str, str]) -> Round:
    """Score what `score-session` would accept. `refusals` are of sessions that were left out before."""

    def attempt(session: Session) -> RawRow | str:
        try:
            return model.raw_row(session, channel)
        except IvecError as error:
            return str(error)

    outcomes = list(track(thread_map(attempt, sessions), "Sessions", len(sessions)))
    rows = [outcome for outcome in outcomes if isinstance(outcome, RawRow)]
    refused = {session.name: why for session, why in zip(sessions, outcomes, strict=True) if isinstance(why, str)}
    calibrator = model.calibrator
    scores = Scores([calibrator.apply(*row) for row in rows], calibrator.apply_to_people(rows), {**refusals, **refused})
    return Round.of([], sessions, scores)


def _check_unheard(model: Model, path: Path, hashes: Mapping[str, str], copies: Sequence[str] = ()) -> None:
    known = set(model.training.recordings)
    if overlap := {*copies, *(name for name, value in hashes.items() if value in known)}:
        raise IvecError(
            f"{path} was trained on {len(overlap)} of these recordings, so their scores would be inflated: "
            f"{listed(overlap)}. Leave them out with --exclude, or choose other splits with --split."
        )


def _find_participants(model: Model, settings: Settings, splits: Splits, out: Path) -> tuple[Attribution, Refusals]:
    """Diarize the sessions that have no speaker turns, or leave them out, as `score-session` would.

    No interviewer is learned from the corpus. Only a model that holds no diarizer gets one from its unlabelled audio.
    """
    clips, channel = [AudioSource(path) for path in settings.diarization.interviewers], settings.audio.channel
    wanted: list[Session] = []
    refusals: Refusals = {split: {} for split in splits}
    for split, sessions in splits.items():
        for session in (session for session in sessions if session.speech_source == "unattributed"):
            try:
                if model.diarizes(session, enabled=settings.diarization.enabled, has_clips=bool(clips)):
                    wanted.append(session)
            except IvecError as error:
                refusals[split][session.name] = str(error)
    splits = {
        split: [part for part in sessions if part.name not in refusals[split]] for split, sessions in splits.items()
    }
    if not wanted:
        return Attribution(splits), refusals
    recordings = [session.audio for session in wanted]
    diarizer = with_clips(model.diarizer or train_diarizer(recordings, channel), clips)
    found = diarize_all(diarizer, recordings, channel, settings.diarization.speakers)
    by_name = {session.name: diarization for session, diarization in zip(wanted, found, strict=True)}
    attribution = attribute(splits, diarizer, by_name, TurnFiles(out / "diarization"))
    if model.diarizer is None:
        attribution.notes.append("The model holds no diarizer, so one was learned from this corpus's unlabelled audio.")
    return attribution, refusals


def _subject(model: Path, corpus: str) -> str:
    return cache.digest(str(model.resolve()), corpus)


def default_folder(model: Path, corpus: str) -> Path:
    out = Path("exp", f"evaluate-{Path(corpus).stem}")
    if (out / _MARKER).exists() and (out / _MARKER).read_text() not in ("", _subject(model, corpus)):
        raise IvecError(f"{out} holds the results of another model or corpus. Name a folder with --out.")
    return out


def evaluate_model(
    path: Path,
    changes: FlatSettings,
    out: Path,
    splits: Sequence[str],
    *,
    all_speech: bool,
    frontend: str | None,
    adapt: bool = False,
) -> str:
    """Write the results and the report, and return the summary. Train and dev, both unseen, are pooled."""
    if fixed := [name for name in changes if not name.startswith(("corpus.", "diarization.", "audio.channel"))]:
        raise IvecError(
            f"{listed(fixed)}: the model fixes these. Only corpus.*, diarization.* and audio.channel can be set here."
        )
    refuse_unless_ours(out, _MARKER, changes["corpus.path"])
    model = load(path, frontend=frontend)
    model.check_scores_sessions()
    settings = build_settings(model.settings.as_flat() | changes)
    if adapt and not model.system.verifies_speakers:
        raise IvecError(f"--adapt centres i-vectors, which {model.settings.system} does not score. Leave it out.")
    if len(settings.target.class_names) != len(model.settings.target.class_names):
        raise IvecError("corpus.class_names must give a name to each of the model's classes, in the model's order.")
    corpus = read_corpus(settings.corpus, settings.audio, task=settings.task)
    pooled = [split for split in ("train", "dev") if split in splits and split in corpus.splits]
    groups = {
        "dev": [session for split in pooled for session in corpus.splits[split]],
        "test": corpus.splits.get("test", []) if "test" in splits else [],
    }
    groups = {name: sessions for name, sessions in groups.items() if sessions}
    if not groups:
        raise IvecError(f"{settings.corpus.path} has no sessions in {' or '.join(splits)}. Choose with --split.")
    _check_unheard(model, path, hash_recordings([*groups.get("dev", ()), *groups.get("test", ())]))
    try:
        attribution, refusals = (
            (Attribution(groups), {}) if all_speech else _find_participants(model, settings, groups, out)
        )
    finally:
        if (out / "diarization").exists():  # A refusal may have written turns, and the next attempt must find them.
            (out / _MARKER).touch()
    # The hashes of diarized sessions now ignore a study's channel, as they did in training.
    sustained = holds_sustained_sounds(next(iter(attribution.splits.values())), settings.audio)
    screening = screen(attribution.splits, settings.audio, sustained=sustained, trained_on=model.fingerprints)
    _check_unheard(model, path, screening.hashes, screening.known_recordings)
    checks = Checks.of(screening, attribution.splits, settings.target)
    groups, channel, notes = attribution.splits, changes.get("audio.channel"), [*corpus.notes, *attribution.notes]
    if kinds := model.system.tables:
        groups = {name: attach_tables(part, kinds, [Path(settings.corpus.path)]) for name, part in groups.items()}
    if adapt:
        model = _adapted(model, channel, [session for sessions in groups.values() for session in sessions])
        notes.append(
            "The back end was adapted to this corpus: its i-vectors were centred on the mean of all these sessions, "
            "without their labels. That assumes a mix of people like that of the training set."
        )
    model = replace(model, calibrator=model.calibrator.with_class_names(settings.target.class_names))
    rounds = {name: [[_score(model, channel, part, refusals.get(name, {}))]] for name, part in groups.items()}

    if len(pooled) > 1:
        notes.append("The model has heard neither train nor dev, so both stand under dev.")
    context = Context(
        title=f"{path.resolve().parent.name} on {Path(settings.corpus.path).name}",
        target=settings.target,
        synthetic=corpus.synthetic or model.training.synthetic,
        notes=notes,
        diarized=attribution.rows,
        settings_toml=to_toml(settings),
        versions=versions(),
        study=study_of_evaluation(model, groups, rounds, adapted=adapt),
    )
    atomic.write(out / _MARKER, _subject(path, settings.corpus.path))
    write_turns(out / "diarization", attribution.rttms, attribution.rows)
    with atomic.staging(out) as staged:
        write_results(rounds, context, checks, staged / "results", staged / "report.html", extra={"adapted": adapt})
        install_files(staged, out, RESULT_FILES)
    return (out / "results" / "summary.txt").read_text(encoding="utf-8")
