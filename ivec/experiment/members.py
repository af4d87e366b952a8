"""The finished experiments that a fusion combines. They are read, and never written to."""

from collections.abc import Sequence
from pathlib import Path

from ivec.cache import link_step
from ivec.config.parsing import build_settings, read_config
from ivec.config.schema import FlatSettings
from ivec.diarization.turn_files import TurnFiles
from ivec.errors import IvecError
from ivec.experiment.folder import Folder
from ivec.experiment.plan import Plan
from ivec.io import atomic


def member_folders(paths: Sequence[str], fusion: Folder) -> list[Folder]:
    if len(set(paths)) < max(len(paths), 2):
        raise IvecError("--system fusion needs two or more different experiments, as in --members exp/a,exp/b.")
    folders = [Folder(Path(path)) for path in paths]
    for folder in folders:
        folder.require()
        if folder.path == fusion.path or build_settings(read_config(folder.config)).member_experiments is not None:
            raise IvecError(f"{folder.path} is itself a fusion. Name its members instead, and give a new --exp.")
    return folders


def corpus_settings_of(member: Folder) -> FlatSettings:
    """Return how a member reads the corpus. A fusion reads it as its first member does."""
    config = read_config(member.config)
    sections = ("task", "corpus.", "audio.", "diarization.")
    settings = {name: value for name, value in config.items() if name.startswith(sections)}
    return settings | {"corpus.path": settings.get("corpus.path") or str(member.demo)}


def link_members(plan: Plan) -> None:
    """The members' steps have the keys that the fusion asks for, so nothing is trained again."""
    for member in plan.members:
        for step in member.all_steps():
            link_step(step.folder, plan.folder.store / step.key)


def adopt_turns(member: Folder, fusion: Folder) -> None:
    """Give a fusion its first member's cached diarization and corrected turns, so that both have the same sessions."""
    for step in member.diarization_store.glob("*"):
        link_step(step, fusion.diarization_store / step.name)
    for path in TurnFiles(member.diarization).edited_paths():
        if not (copy := fusion.diarization / path.name).exists() or copy.read_bytes() != path.read_bytes():
            atomic.write(copy, path.read_bytes())
