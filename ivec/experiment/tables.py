"""Giving sessions the tables that a system reads, or refusing it with the systems that would run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ivec.corpus.daic.layout import table_name
from ivec.corpus.session import Session
from ivec.corpus.tables.feature_files import attach_tables
from ivec.errors import IvecError, UnavailableError, listed
from ivec.experiment.configuration import build
from ivec.experiment.folder import DEMO, MARKER, Folder
from ivec.frontends.registry import BUILT_IN, FACE_TABLES
from ivec.progress import log
from ivec.systems.catalogue import SYSTEMS
from ivec.systems.shape import System

Splits = Mapping[str, Sequence[Session]]
_PROBED_SESSIONS = 3
_EXTRAS = {"session-svm": "opensmile", "multitask": "neural"}
_ANY_FRONTEND, _ANY_FACE = ("window-svm", "forest"), ("face-svm", "face-ivector")


def _attached(splits: Splits, kinds: Sequence[str], roots: Sequence[Path]) -> dict[str, list[Session]]:
    found = iter(attach_tables([session for own in splits.values() for session in own], kinds, roots))
    return {split: [next(found) for _ in own] for split, own in splits.items()}


def with_tables(splits: dict[str, list[Session]], system: System, folder: Folder) -> dict[str, list[Session]]:
    kinds = [kind for chain in system.chains for kind in chain.tables]
    if not kinds:
        return splits
    corpus = Path(system.settings.corpus.path or folder.demo)
    is_demo = corpus.name == DEMO and (corpus.parent / MARKER).exists()
    # Another experiment's demo corpus is left as it is: its tables go into this one's folder.
    roots = list(dict.fromkeys([corpus, *[folder.demo] * is_demo]))
    found = _attached(splits, kinds, roots)
    if is_demo and (lacking := [kind for kind in kinds if _lacking(found, kind, list(found))]):
        from ivec.corpus.demo.tables import write_demo_tables

        log.info("Making the demo corpus's synthetic tables in %s: %s", folder.demo, ", ".join(lacking))
        write_demo_tables(corpus, lacking, folder.demo)
        found = _attached(splits, kinds, roots)
    for chain in system.chains:
        for kind in chain.tables:
            if len(_lacking(found, kind, ["train"])) == len(found["train"]):
                single = " An NNN_OpenFace.csv with the same measures would do." if kind in FACE_TABLES else ""
                raise UnavailableError(
                    f"{corpus} has no {table_name(kind)} files.",
                    f"--system {system.settings.system} reads them for {chain.settings.name}.{single} "
                    f"These would run on it: {_alternatives(found['train'], roots)}.",
                )
    require_tables(found, system, ["train", "dev"])
    return found


def require_tables(splits: Splits, system: System, wanted: Sequence[str]) -> None:
    for kind in (kind for chain in system.chains if not chain.optional for kind in chain.tables):
        if names := _lacking(splits, kind, wanted):
            raise IvecError(
                f"{len(names)} session(s) have no {table_name(kind)}: {listed(names)}. "
                "Download them again, or leave them out with --exclude."
            )


def _lacking(splits: Splits, kind: str, wanted: Sequence[str]) -> list[str]:
    return [session.name for split in wanted for session in splits.get(split, ()) if kind not in session.tables]


def _alternatives(sessions: Sequence[Session], roots: Sequence[Path]) -> str:
    every_kind = [kind for entry in BUILT_IN.values() for kind in entry.tables]
    present = {kind for one in attach_tables(sessions[:_PROBED_SESSIONS], every_kind, roots) for kind in one.tables}
    faces = "+".join(name for name, entry in BUILT_IN.items() if present & FACE_TABLES & set(entry.tables))
    options = []
    for name in (name for name in SYSTEMS if name not in ("extractor", "fusion")):
        usual = build({"system": name})
        system = System(build({"system": name} | System(usual).trainer.defaults(usual, ())))
        extra = f" (with the {_EXTRAS[name]} extra)" if name in _EXTRAS else ""
        readable = [chain.settings.name for chain in system.chains if present.issuperset(chain.tables)]
        if len(readable) == len(system.chains):
            options.append(f"--system {name}{extra}")
        elif name in _ANY_FRONTEND:
            options.append(f"--system {name} --frontend tecc")
        elif name in _ANY_FACE and faces:
            options.append(f"--system {name} --frontend {faces}")
        elif name == "multitask":
            options.append(f"--system {name} --set multitask.streams={','.join([*readable, 'ivectors'])}{extra}")
    return "; ".join(options)
