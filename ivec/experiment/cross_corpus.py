"""`ivec evaluate`: a trained model on another corpus."""

from collections.abc import Sequence
from pathlib import Path

from ivec import cache
from ivec.audio.source import AudioSource
from ivec.config.parsing import build_settings, to_toml
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.discover import read_corpus
from ivec.corpus.leakage import hash_recordings
from ivec.corpus.session import Session
from ivec.corpus.tables.feature_files import attach_tables
from ivec.diarization.interviewers import with_clips
from ivec.diarization.study import diarize_all
from ivec.diarization.training import train_diarizer
from ivec.diarization.turn_files import TurnFiles
from ivec.errors import IvecError, listed
from ivec.evaluation.predictions import Round, Scored
from ivec.experiment.data import Splits, write_turns
from ivec.experiment.diarizing import Attribution, attribute, needs_diarizing
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.plan import versions
from ivec.experiment.publishing import RESULT_FILES, install_files
from ivec.experiment.results import write_results
from ivec.io import atomic
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.report.context import Context
from ivec.systems.model import Model
from ivec.systems.model_file import load

_MARKER = ".ivec-evaluation"


def _score(model: Model, channel: int | str | None, sessions: Sequence[Session]) -> list[Scored]:
    def attempt(session: Session) -> Scored | str:
        try:
            return Scored(session, model.score_features(session, model.compute_features(session, channel, [])))
        except IvecError as error:
            return f"- {session.name}: {error}"

    outcomes = list(track(thread_map(attempt, sessions), "Sessions", len(sessions)))
    problems = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if problems:
        raise IvecError("\n".join(["Some sessions cannot be scored. Mend them, or name them in --exclude:", *problems]))
    return [outcome for outcome in outcomes if isinstance(outcome, Scored)]


def _check_unheard(model: Model, path: Path, sessions: Sequence[Session]) -> None:
    known = set(model.training.recordings)
    if overlap := [name for name, value in hash_recordings(sessions).items() if value in known]:
        raise IvecError(
            f"{path} was trained on {len(overlap)} of these recordings, so their scores would be inflated: "
            f"{listed(overlap)}. Leave them out with --exclude, or choose other splits with --split."
        )


def _find_participants(model: Model, settings: Settings, splits: Splits, out: Path) -> Attribution:
    """Diarize the sessions that have no speaker turns, as `score-session` would.

    No interviewer is learned from the corpus. Only a model that holds no diarizer gets one from its unlabelled audio.
    """
    sessions = [session for sessions in splits.values() for session in sessions]
    without_turns = [session for session in sessions if session.speech_source == "unattributed"]
    clips, channel = [AudioSource(path) for path in settings.diarization.interviewers], settings.audio.channel
    wanted = [session for session in without_turns if needs_diarizing(session)]
    if not (settings.diarization.enabled or clips):
        wanted = [session for session in wanted if session.chosen_voice]
    whole = sorted({session.name for session in without_turns} - {session.name for session in wanted})
    if whole and model.training.speech_source == "turns":
        raise IvecError(
            f"{len(whole)} session(s) have no transcript with speaker turns and are not diarized, and this model was "
            f"trained on the participant's turns: {listed(whole)}. Add their transcripts to the corpus, or pass "
            "--all-speech if nobody else is heard."
        )
    if not wanted:
        return Attribution(splits)
    recordings = [session.audio for session in wanted]
    diarizer = with_clips(model.diarizer or train_diarizer(recordings, channel), clips)
    found = diarize_all(diarizer, recordings, channel, settings.diarization.speakers)
    by_name = {session.name: diarization for session, diarization in zip(wanted, found, strict=True)}
    return attribute(splits, diarizer, by_name, TurnFiles(out / "diarization"))


def _subject(model: Path, corpus: str) -> str:
    return cache.digest(str(model.resolve()), corpus)


def default_folder(model: Path, corpus: str) -> Path:
    out = Path("exp", f"evaluate-{Path(corpus).stem}")
    if (out / _MARKER).exists() and (out / _MARKER).read_text() not in ("", _subject(model, corpus)):
        raise IvecError(f"{out} holds the results of another model or corpus. Name a folder with --out.")
    return out


def evaluate_model(
    path: Path, changes: FlatSettings, out: Path, splits: Sequence[str], *, all_speech: bool, frontend: str | None
) -> str:
    """Write the results and the report, and return the summary. Train and dev, both unseen, are pooled."""
    if fixed := [name for name in changes if not name.startswith(("corpus.", "diarization.", "audio.channel"))]:
        raise IvecError(
            f"{listed(fixed)}: the model fixes these. Only corpus.*, diarization.* and audio.channel can be set here."
        )
    refuse_unless_ours(out, _MARKER, changes["corpus.path"])
    model = load(path, frontend=frontend)
    model.check_classifies()
    settings = build_settings(model.settings.as_flat() | changes)
    corpus = read_corpus(settings.corpus, settings.audio)
    pooled = [split for split in ("train", "dev") if split in splits and split in corpus.splits]
    groups = {
        "dev": [session for split in pooled for session in corpus.splits[split]],
        "test": corpus.splits.get("test", []) if "test" in splits else [],
    }
    groups = {name: sessions for name, sessions in groups.items() if sessions}
    if not groups:
        raise IvecError(f"{settings.corpus.path} has no sessions in {' or '.join(splits)}. Choose with --split.")
    _check_unheard(model, path, [*groups.get("dev", ()), *groups.get("test", ())])
    try:
        attribution = Attribution(groups) if all_speech else _find_participants(model, settings, groups, out)
    finally:
        if (out / "diarization").exists():  # A refusal may have written turns, and the next attempt must find them.
            (out / _MARKER).touch()
    diarized = [
        part for sessions in attribution.splits.values() for part in sessions if part.speech_source == "diarized"
    ]
    _check_unheard(model, path, diarized)  # Their hashes now ignore a study's channel, as they did in training.
    rounds = {}
    for name, sessions in attribution.splits.items():
        if kinds := model.system.tables:
            sessions = attach_tables(sessions, kinds, [Path(settings.corpus.path)])
        rounds[name] = [[Round([], _score(model, changes.get("audio.channel"), sessions))]]

    notes = [*corpus.notes, *attribution.notes]
    if len(pooled) > 1:
        notes.append("The model has heard neither train nor dev, so both stand under dev.")
    context = Context(
        title=f"{path.resolve().parent.name} on {Path(settings.corpus.path).name}",
        class_names=settings.corpus.class_names,
        score_range=settings.corpus.score_range,
        synthetic=corpus.synthetic or model.training.synthetic,
        notes=notes,
        diarized=attribution.rows,
        settings_toml=to_toml(settings),
        versions=versions(),
    )
    atomic.write(out / _MARKER, _subject(path, settings.corpus.path))
    write_turns(out / "diarization", attribution.rttms, attribution.rows)
    with atomic.staging(out) as staged:
        write_results(rounds, context, staged / "results", staged / "report.html")
        install_files(staged, out, RESULT_FILES)
    return (out / "results" / "summary.txt").read_text(encoding="utf-8")
