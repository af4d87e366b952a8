"""`ivec evaluate`: a trained model on another corpus."""

from collections.abc import Sequence
from pathlib import Path

from ivec import cache
from ivec.config.parsing import build_settings, to_toml
from ivec.config.schema import FlatSettings
from ivec.corpus.discover import read_corpus
from ivec.corpus.leakage import hash_recordings
from ivec.corpus.session import Session
from ivec.corpus.tables.feature_files import attach_tables
from ivec.errors import IvecError, listed
from ivec.evaluation.predictions import Round, Scored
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


def _check_scorable(model: Model, path: Path, sessions: Sequence[Session], *, all_speech: bool) -> None:
    known = set(model.training.recordings)
    if overlap := [name for name, value in hash_recordings(sessions).items() if value in known]:
        raise IvecError(
            f"{path} was trained on {len(overlap)} of these recordings, so their scores would be inflated: "
            f"{listed(overlap)}. Leave them out with --exclude, or choose other splits with --split."
        )
    without_turns = [session.name for session in sessions if session.speech_source != "turns"]
    if without_turns and model.training.speech_source == "turns" and not all_speech:
        raise IvecError(
            f"{len(without_turns)} session(s) have no transcript with speaker turns, and this model was trained on "
            f"the participant's turns: {listed(without_turns)}. Add their transcripts to the corpus, or pass "
            "--all-speech if nobody else is heard."
        )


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
    if fixed := [name for name in changes if not name.startswith("corpus.") and name != "audio.channel"]:
        raise IvecError(f"{listed(fixed)}: the model fixes these. Only corpus.* and audio.channel can be set here.")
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
    _check_scorable(model, path, [*groups.get("dev", ()), *groups.get("test", ())], all_speech=all_speech)
    rounds = {}
    for name, sessions in groups.items():
        if kinds := model.system.tables:
            sessions = attach_tables(sessions, kinds, [Path(settings.corpus.path)])
        rounds[name] = [[Round([], _score(model, changes.get("audio.channel"), sessions))]]

    notes = list(corpus.notes)
    if len(pooled) > 1:
        notes.append("The model has heard neither train nor dev, so both stand under dev.")
    context = Context(
        title=f"{path.resolve().parent.name} on {Path(settings.corpus.path).name}",
        class_names=settings.corpus.class_names,
        score_range=settings.corpus.score_range,
        synthetic=corpus.synthetic or model.training.synthetic,
        notes=notes,
        settings_toml=to_toml(settings),
        versions=versions(),
    )
    atomic.write(out / _MARKER, _subject(path, settings.corpus.path))
    with atomic.staging(out) as staged:
        write_results(rounds, context, staged / "results", staged / "report.html")
        install_files(staged, out, RESULT_FILES)
    return (out / "results" / "summary.txt").read_text(encoding="utf-8")
