"""`ivec evaluate`: a trained model on another corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ivec import cache
from ivec.corpus.discover import read_corpus
from ivec.corpus.session import Session
from ivec.corpus.tables.feature_files import attach_tables
from ivec.errors import IvecError, listed
from ivec.evaluation.predictions import Round, Scored
from ivec.experiment.configuration import Flat, build, flatten, to_toml
from ivec.experiment.data import hash_recordings
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.plan import versions
from ivec.experiment.results import write_results
from ivec.io import atomic
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.report.context import Context
from ivec.systems.model import Model
from ivec.systems.model_file import load

_MARKER = ".ivec-evaluation"
_FILES = ("results/metrics.json", "results/summary.txt", "results/dev.csv", "results/test.csv", "report.html")


def _score(model: Model, channel: dict[str, Any], sessions: Sequence[Session]) -> list[Scored]:
    def attempt(session: Session) -> Scored | str:
        try:
            return Scored(session, model.decide(session, model.listen(session, channel, [])))
        except IvecError as error:
            return f"- {session.name}: {error}"

    outcomes = list(track(thread_map(attempt, sessions), "Sessions", len(sessions)))
    problems = [one for one in outcomes if isinstance(one, str)]
    if problems:
        raise IvecError("\n".join(["Some sessions cannot be scored. Mend them, or name them in --exclude:", *problems]))
    return [one for one in outcomes if isinstance(one, Scored)]


def _subject(model: Path, corpus: str) -> str:
    return cache.digest(str(model.resolve()), corpus)


def default_folder(model: Path, corpus: str) -> Path:
    out = Path("exp", f"evaluate-{Path(corpus).stem}")
    if (out / _MARKER).exists() and (out / _MARKER).read_text() not in ("", _subject(model, corpus)):
        raise IvecError(f"{out} holds the results of another model or corpus. Name a folder with --out.")
    return out


def evaluate_model(
    path: Path, changes: Flat, out: Path, splits: Sequence[str], *, all_speech: bool, frontend: str | None
) -> str:
    """Writes the results and the report, and returns the summary. Train and dev, both unseen, are pooled."""
    if fixed := [name for name in changes if not name.startswith("corpus.") and name != "audio.channel"]:
        raise IvecError(f"{listed(fixed)}: the model fixes these. Only corpus.* and audio.channel can be set here.")
    refuse_unless_ours(out, _MARKER, changes["corpus.path"])
    model = load(path, frontend=frontend)
    settings = build(flatten(model.settings) | changes)
    corpus = read_corpus(settings.corpus, settings.audio)
    groups = {"dev": [one for split in ("train", "dev") if split in splits for one in corpus.splits.get(split, ())]}
    groups["test"] = corpus.splits.get("test", []) if "test" in splits else []
    sessions = [session for own in groups.values() for session in own]
    if not sessions:
        raise IvecError(f"{settings.corpus.path} has no sessions in {' or '.join(splits)}. Choose with --split.")
    known = set(model.training.recordings)
    if heard := [name for name, value in hash_recordings(sessions).items() if value in known]:
        raise IvecError(
            f"{path} was trained on {len(heard)} of these recordings, so their scores would be inflated: "
            f"{listed(heard)}. Leave them out with --exclude, or choose other splits with --split."
        )
    for session in sessions:
        model.check_source(session, all_speech)
    if kinds := model.system.tables:
        groups = {name: attach_tables(own, kinds, [Path(settings.corpus.path)]) for name, own in groups.items()}
    channel = {"channel": changes["audio.channel"]} if "audio.channel" in changes else {}
    rounds = {name: [[Round([], _score(model, channel, own))]] for name, own in groups.items() if own}
    pooling = "train" in splits and "train" in corpus.splits and "dev" in splits and "dev" in corpus.splits
    context = Context(
        title=f"{path.resolve().parent.name} on {Path(settings.corpus.path).name}",
        class_names=settings.corpus.class_names,
        score_range=settings.corpus.score_range,
        synthetic=corpus.synthetic or model.training.synthetic,
        notes=[*corpus.notes, *["The model has heard neither train nor dev, so both stand under dev."] * pooling],
        settings_toml=to_toml(settings),
        versions=versions(),
    )
    atomic.write(out / _MARKER, _subject(path, settings.corpus.path))
    for name in _FILES:
        atomic.remove(out / name)
    write_results(rounds, context, out / "results", out / "report.html")
    return (out / "results" / "summary.txt").read_text(encoding="utf-8")
