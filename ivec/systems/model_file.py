"""`model.h5`, which holds all that scoring needs. Every released format of it can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import msgspec

from ivec.config.schema import DiarizationSettings, Settings
from ivec.errors import IvecError, as_path, explaining
from ivec.frontends.pipeline import is_recorded
from ivec.frontends.registry import BUILT_IN, GROUP
from ivec.frontends.specs import Part, parse
from ivec.io import hdf5
from ivec.progress import log
from ivec.screening.fingerprints import Fingerprints
from ivec.systems.calibrator import Calibrator
from ivec.systems.model import FilePath, Model, TrainingData
from ivec.systems.registry import system_class

if TYPE_CHECKING:
    from ivec.diarization.diarizer import Diarizer

FORMAT = "ivec-model"
FORMAT_VERSION = 4
MODEL_FILE = "model.h5"
OUT_OF_DATE_FILE = "OUT_OF_DATE.txt"
"""An experiment keeps this file beside a model or results that its settings and data no longer give."""

BEFORE_FORMAT_4 = {
    "augment.reverb_seconds": (),
    "augment.mp3_kbps": (),
    "augment.share": 1.0,
    "tv.splices": 0,
    "tv.shortlist": 0,
    "tv.min_posterior": 0.0,
    "tv.posterior_covariance": "full",
    "plda.copy_weight": 1.0,
}
"""These settings are newer than formats 1 to 3, whose models were trained as with these values."""

# These names, and the field names of the stored dataclasses, are part of the format.
_SCORER, _CALIBRATOR = "recogniser", "decider"


def save(model: Model, path: Path) -> None:
    with hdf5.writing(path) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        _put_model(file, model)
        hdf5.put(file, "diarizer", model.diarizer)
        hdf5.put(file, "fingerprints", model.fingerprints)


def _put_model(group: h5py.Group, model: Model) -> None:
    hdf5.put(group, "settings", model.settings.portable().as_tree())
    hdf5.put(group, "training", model.training)
    hdf5.put(group, _SCORER, model.scorer)
    hdf5.put(group, _CALIBRATOR, model.calibrator)
    for number, member in enumerate(model.members):
        _put_model(group.create_group(f"member{number}"), member)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """Open a model file. Whatever goes wrong in reading it becomes one message."""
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
    except IvecError, PermissionError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise IvecError(
            f"{path} is truncated, damaged or not an ivec model ({error}). Copy it again, or rerun stage 6."
        ) from None


def _get_settings(group: h5py.Group) -> Settings:
    tree = hdf5.get(group, "settings", dict[str, Any])
    if group.file.attrs["format_version"] < 4:
        for name, value in BEFORE_FORMAT_4.items():
            section, key = name.split(".")
            if section in tree:
                tree[section][key] = value
    settings = msgspec.convert(tree, system_class(tree.get("system", Settings().system)).settings_class).portable()
    if group.file.attrs["format_version"] < 3:  # These models were trained without diarization.
        settings = msgspec.structs.replace(settings, diarization=DiarizationSettings(enabled=False))
    if group.file.attrs["format_version"] == 1:
        # In format 1 only mfcc was built in, so any other name was that of an installed front-end.
        newer = BUILT_IN.keys() - {"mfcc"}
        settings = settings.with_frontend_specs(lambda name: f"{GROUP}:{name}" if name in newer else name)
    return settings


def _get_model(group: h5py.Group) -> Model:
    settings = _get_settings(group)
    kind = system_class(settings.system)
    member_count = len(settings.member_experiments or ())
    return Model(
        system=kind(settings),
        training=hdf5.get(group, "training", TrainingData),
        scorer=hdf5.get(group, _SCORER, kind.scorer_class),
        calibrator=hdf5.get(group, _CALIBRATOR, Calibrator),
        members=tuple(_get_model(hdf5.child(group, f"member{number}")) for number in range(member_count)),
    )


def _get_diarizer(file: h5py.File) -> Diarizer | None:
    if "diarizer" not in file:
        return None
    from ivec.diarization.diarizer import Diarizer  # numba is slow to import.

    return hdf5.get(file, "diarizer", Diarizer)


def read_diarizer(path: Path) -> Diarizer | None:
    with _opened(path) as file:
        return _get_diarizer(file)


def _get_fingerprints(file: h5py.File) -> Fingerprints | None:
    return hdf5.get(file, "fingerprints", Fingerprints) if "fingerprints" in file else None


def read_fingerprints(path: Path) -> Fingerprints | None:
    with _opened(path) as file:
        return _get_fingerprints(file)


def read_header(path: Path) -> tuple[Settings, TrainingData]:
    with _opened(path) as file:
        return _get_settings(file), hdf5.get(file, "training", TrainingData)


def read_scorer(path: Path) -> Any:
    with _opened(path) as file:
        return _get_model(file).scorer


def load(path: FilePath, *, frontend: FilePath | None = None) -> Model:
    """Open a trained model. This reads arrays and JSON, and never runs code of the file's choosing.

    Parameters
    ----------
    path : path
        An experiment's `model.h5`.
    frontend : str, optional
        A model that was trained with your own front-end, features or folder of weights needs them again, as in
        ``"my.py:features"``. Join several with ``+``.

    Returns
    -------
    Model
        Its `score` method scores a recording.

    Raises
    ------
    IvecError
        If the file is damaged, or the front-end is not the one that the model was trained with.
    """
    if callable(frontend):
        raise IvecError('Name the front-end, as in frontend="my.py:features", so that its files can be checked.')
    path = as_path(path, "The model")
    with explaining(), _opened(path) as file:
        model = replace(_get_model(file), diarizer=_get_diarizer(file), fingerprints=_get_fingerprints(file))
    if path.name == MODEL_FILE and path.with_name(OUT_OF_DATE_FILE).exists():
        log.warning("%s is out of date: its experiment's settings or data have changed since it was trained.", path)
    specs = [spec for part in (model, *model.members) for spec in part.settings.frontend_specs()]
    stored = list(dict.fromkeys(part for spec in specs for part in parse(spec)))
    given = [part.anchored() for part in parse(str(frontend))] if frontend is not None else []
    return _with_frontends(model, path, _match_frontends(path, stored, given))


def _match_frontends(path: Path, stored: list[Part], given: list[Part]) -> dict[Part, Part]:
    """Map stored parts to those that the caller gave. Only what the caller names is imported or read."""
    matches: dict[Part, Part] = {}
    same_name_first = sorted(given, key=lambda part: part.portable() not in stored)
    for part in same_name_first:
        if part.portable() in stored:
            matches[part.portable()] = part
            continue
        alike = [other for other in stored if other.name == part.name or not (other.built_in or part.built_in)]
        unmatched = [other for other in alike if other not in matches]
        if not unmatched:
            remedy = "Give that with --frontend." if any(other.local for other in stored) else "Leave --frontend out."
            raise IvecError(f"{path} was trained with the front-end {'+'.join(map(str, stored))}, not {part}. {remedy}")
        matches[unmatched[0]] = part
    if missing := [str(part) for part in stored if part.local and part not in matches]:
        raise IvecError(f"{path} was trained with the front-end {'+'.join(missing)}. Give that with --frontend.")
    return matches


def _with_frontends(model: Model, path: Path, given: dict[Part, Part]) -> Model:
    def substitute(spec: str) -> str:
        return "+".join(str(given.get(part, part)) for part in parse(spec))

    members = tuple(_with_frontends(member, path, given) for member in model.members)
    settings = model.settings.with_frontend_specs(substitute)
    system = type(model.system)(settings, [member.system for member in members])
    if not is_recorded(system.frontend_digest, model.training.frontend):
        raise IvecError(
            f"{', '.join(settings.frontend_specs())} is not the front-end {', '.join(model.settings.frontend_specs())} "
            f"that {path} was trained with: its code or its files differ. "
            "Give the version that was used, or train again."
        )
    return replace(model, system=system, members=members)
