"""`model.h5`: all that scoring needs, in one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import h5py

from ivec.errors import IvecError
from ivec.frontends.pipeline import is_recorded
from ivec.frontends.registry import BUILT_IN, GROUP
from ivec.frontends.specs import Part, parse
from ivec.io import hdf5
from ivec.systems.catalogue import SYSTEMS, resolve
from ivec.systems.decision import Calibrator
from ivec.systems.model import Model, TrainingData
from ivec.systems.settings import Settings
from ivec.systems.shape import System

FORMAT = "ivec-model"
FORMAT_VERSION = 2


def save(model: Model, path: Path) -> None:
    with hdf5.writing(path) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        _put(file, model)


def _put(group: h5py.Group, model: Model) -> None:
    hdf5.put(group, "settings", model.settings.portable().in_force())
    for name in ("training", "recogniser", "decider"):
        hdf5.put(group, name, getattr(model, name))
    for number, member in enumerate(model.members):
        _put(group.create_group(f"member{number}"), member)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Whatever goes wrong in reading it becomes one message."""
    if not path.is_file():
        raise IvecError(f"{path} is not a file. Give the model.h5 that stage 6 wrote into the experiment folder.")
    try:
        with hdf5.reading(path) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise IvecError(f"{path} is an HDF5 file, but not an ivec model. Give an experiment's model.h5.")
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise IvecError(
                    f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade ivec."
                )
            yield file
    except (IvecError, PermissionError):
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise IvecError(
            f"{path} is truncated, damaged or not an ivec model ({error}). Copy it again, or rerun stage 6."
        ) from None


def header(group: h5py.Group) -> tuple[Settings, TrainingData]:
    settings = hdf5.get(group, "settings", Settings).portable()
    if group.file.attrs["format_version"] == 1:  # only mfcc was built in, so any other name was an entry point's
        settings = settings.with_specs(lambda name: f"{GROUP}:{name}" if name in BUILT_IN.keys() - {"mfcc"} else name)
    return settings, hdf5.get(group, "training", TrainingData)


def _get(group: h5py.Group) -> Model:
    settings, training = header(group)
    count = len(settings.fusion.members) if settings.system == "fusion" else 0
    members = tuple(_get(hdf5.child(group, f"member{number}")) for number in range(count))
    recogniser = hdf5.get(group, "recogniser", resolve(SYSTEMS[settings.system].recogniser))
    return Model(System(settings), training, recogniser, hdf5.get(group, "decider", Calibrator), members)


def load(path: str | PathLike[str], *, frontend: str | PathLike[str] | None = None) -> Model:
    """Open a `model.h5`. This reads arrays and JSON, and never runs code of the file's choosing.

    A model that was trained with your own front-end, features or folder of weights needs them again as `frontend`,
    such as "my.py:features". Join several with `+`.
    """
    if callable(frontend):
        raise IvecError('Name the front-end, as in frontend="my.py:features", so that its files can be checked.')
    path = Path(path)
    with opened(path) as file:
        model = _get(file)
    specs = [spec for one in (model, *model.members) for spec in one.settings.frontend_specs()]
    stored = list(dict.fromkeys(part for spec in specs for part in parse(spec)))
    given = [part.anchored() for part in parse(str(frontend))] if frontend is not None else []
    return _with_frontends(model, path, _matched(path, stored, given))


def _matched(path: Path, stored: list[Part], given: list[Part]) -> dict[Part, Part]:
    """What stands in for each stored part. Only what the caller names is imported or read, never what the file does."""
    found: dict[Part, Part] = {}
    for part in sorted(given, key=lambda part: part.portable() not in stored):
        alike = [one for one in stored if one.name == part.name or not (one.built_in or part.built_in)]
        free = [part.portable()] if part.portable() in stored else [one for one in alike if one not in found]
        if not free:
            names = "+".join(map(str, stored))
            remedy = "Give that with --frontend." if any(one.local for one in stored) else "Leave --frontend out."
            raise IvecError(f"{path} was trained with the front-end {names}, not {part}. {remedy}")
        found[free[0]] = part
    if missing := [str(part) for part in stored if part.local and part not in found]:
        raise IvecError(f"{path} was trained with the front-end {'+'.join(missing)}. Give that with --frontend.")
    return found


def _with_frontends(model: Model, path: Path, given: dict[Part, Part]) -> Model:
    members = tuple(_with_frontends(member, path, given) for member in model.members)
    settings = model.settings.with_specs(lambda spec: "+".join(str(given.get(part, part)) for part in parse(spec)))
    system = System(settings, tuple(member.system for member in members))
    if not is_recorded(system.digest, model.training.frontend):
        raise IvecError(
            f"{', '.join(settings.frontend_specs())} is not the front-end {', '.join(model.settings.frontend_specs())} "
            f"that {path} was trained with: its code or its files differ. "
            "Give the version that was used, or train again."
        )
    return replace(model, system=system, members=members)
