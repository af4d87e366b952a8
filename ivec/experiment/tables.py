"""Giving sessions the feature tables that a system reads, or refusing it and naming the systems that would run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ivec.config.resolve import build_system
from ivec.corpus.daic.layout import table_name
from ivec.corpus.session import Session
from ivec.corpus.tables.feature_files import attach_tables
from ivec.errors import IvecError, UnavailableError, listed
from ivec.experiment.folder import DEMO, MARKER, Folder
from ivec.frontends.registry import BUILT_IN, FACE_TABLES
from ivec.progress import log
from ivec.systems.base import System
from ivec.systems.registry import SYSTEMS

Splits = Mapping[str, Sequence[Session]]
_PROBED_SESSIONS = 3


def with_tables(splits: dict[str, list[Session]], system: System, folder: Folder) -> dict[str, list[Session]]:
    kinds = [kind for pipeline in system.pipelines for kind in pipeline.tables]
    if not kinds:
        return splits
    corpus = Path(system.settings.corpus.path or folder.demo)
    is_demo = corpus.name == DEMO and (corpus.parent / MARKER).exists()
    # Another experiment's demo corpus is left as it is, so its tables go into this experiment's folder.
    roots = [corpus, folder.demo] if is_demo and corpus != folder.demo else [corpus]
    attached = _attach(splits, kinds, roots)
    if is_demo and (lacking := [kind for kind in kinds if _sessions_without(kind, attached, list(attached))]):
        from ivec.corpus.demo.tables import write_demo_tables

        log.info("Making the demo corpus's synthetic tables in %s: %s", folder.demo, ", ".join(lacking))
        write_demo_tables(corpus, lacking, folder.demo)
        attached = _attach(splits, kinds, roots)
    for pipeline in system.pipelines:
        for kind in pipeline.tables:
            if not any(kind in session.tables for session in attached["train"]):
                openface = " An NNN_OpenFace.csv with the same measures would do." if kind in FACE_TABLES else ""
                raise UnavailableError(
                    f"{corpus} has no {table_name(kind)} files.",
                    f"--system {system.settings.system} reads them for {pipeline.settings.name}.{openface} "
                    f"These would run on it: {_alternatives(attached['train'], roots)}.",
                )
    require_tables(attached, system, ["train", "dev"])
    return attached


def require_tables(splits: Splits, system: System, wanted: Sequence[str]) -> None:
    for kind in (kind for pipeline in system.pipelines if not pipeline.optional for kind in pipeline.tables):
        if names := _sessions_without(kind, splits, wanted):
            raise IvecError(
                f"{len(names)} session(s) have no {table_name(kind)}: {listed(names)}. "
                "Download them again, or leave them out with --exclude."
            )


def _attach(splits: Splits, kinds: Sequence[str], roots: Sequence[Path]) -> dict[str, list[Session]]:
    attached = iter(attach_tables([session for sessions in splits.values() for session in sessions], kinds, roots))
    return {split: [next(attached) for _ in sessions] for split, sessions in splits.items()}


def _sessions_without(kind: str, splits: Splits, wanted: Sequence[str]) -> list[str]:
    return [session.name for split in wanted for session in splits.get(split, ()) if kind not in session.tables]


def _alternatives(sessions: Sequence[Session], roots: Sequence[Path]) -> str:
    """Return the options of each classifier that can run with the tables that the corpus has."""
    every_kind = [kind for entry in BUILT_IN.values() for kind in entry.tables]
    probed = attach_tables(sessions[:_PROBED_SESSIONS], every_kind, roots)
    present = {kind for session in probed for kind in session.tables}
    alternatives = []
    for name in SYSTEMS:
        system = build_system({"system": name} | build_system({"system": name}).defaults({}))
        options = system.options_for_tables(present) if system.scores_sessions and system.pipelines else None
        if options is not None:
            extra = f" (with the {system.extra} extra)" if system.extra else ""
            alternatives.append(f"--system {name} {options}".strip() + extra)
    return "; ".join(alternatives)
