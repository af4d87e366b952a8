"""The finished experiments that a fusion is made of. They are read, and never written to."""

from pathlib import Path

from ivec.errors import IvecError
from ivec.experiment.configuration import Flat, read_config
from ivec.experiment.folder import Folder, link_product
from ivec.experiment.plan import Plan
from ivec.systems.settings import Settings


def member_paths(settings: Settings, own: Folder | None = None) -> list[Path]:
    paths = list(map(Path, settings.fusion.members))
    if len(set(paths)) < max(len(paths), 2):
        raise IvecError("--system fusion needs two or more different experiments, as in --members exp/a,exp/b.")
    for folder in map(Folder, paths):
        folder.require()
        if (own and folder.path == own.path) or read_config(folder.config).get("system") == "fusion":
            raise IvecError(f"{folder.path} is itself a fusion. Name its members instead, and give a new --exp.")
    return paths


def inherited(settings: Settings) -> Flat:
    """A fusion reads the corpus as its first member does."""
    first = Folder(member_paths(settings)[0])
    shared = {
        name: value for name, value in read_config(first.config).items() if name.startswith(("corpus.", "audio."))
    }
    return shared | {"corpus.path": shared.get("corpus.path") or str(first.demo)}


def link_members(plan: Plan) -> None:
    """Their products have the keys that the fusion asks for, so nothing is trained again."""
    for member in plan.members:
        for product in member.products():
            if product.done:
                link_product(product.folder, plan.folder.store / product.key)
