"""The built-in front-ends. Each is imported only when it is used."""

from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import msgspec

from ivec.errors import IvecError, require
from ivec.frontends.base import Frontend


class BuiltIn(NamedTuple):
    target: str
    """Its module in this package, and its class."""
    summary: str
    reads: Literal["audio", "audio and words", "words", "files"] = "audio"
    tables: tuple[str, ...] = ()
    """The kinds of the corpus's tables that it needs."""
    extra: tuple[str, str] | None = None
    """A module that it needs, and the extra that brings it."""
    argument: str | None = None
    """The option that `name=value` sets."""
    spectral: bool = False
    """It gets deltas and sliding mean normalisation by default."""
    slow: bool = False
    """It gets no augmented copies by default."""


def _table(target: str, summary: str, kind: str) -> BuiltIn:
    return BuiltIn(target, summary, "files", (kind,))


_SMILE, _NEURAL = ("opensmile", "opensmile"), ("transformers", "neural")

BUILT_IN = {
    "mfcc": BuiltIn("acoustic.spectral:Mfcc", "13 MFCCs, equal to Kaldi's", spectral=True),
    "fbank": BuiltIn("acoustic.spectral:Fbank", "23 log mel energies, equal to Kaldi's", spectral=True),
    "tecc": BuiltIn("acoustic.spectral:Tecc", "13 Teager-energy cepstral coefficients", spectral=True),
    "prosody": BuiltIn("acoustic.prosody:Prosody", "Pitch, voicing and energy"),
    "opensmile": BuiltIn(
        "acoustic.smile:Descriptors", "openSMILE's descriptors; ComParE's 130", extra=_SMILE, argument="set", slow=True
    ),
    "egemaps": BuiltIn("acoustic.smile:Egemaps", "The 88 eGeMAPS functionals of a session", extra=_SMILE, slow=True),
    "encoder": BuiltIn(
        "neural.encoder:Encoder", "A layer of a pretrained speech encoder", extra=_NEURAL, argument="model", slow=True
    ),
    "phones": BuiltIn(
        "acoustic.phones:Phones",
        "17 statistics of a session's phone rate and duration",
        "audio and words",
        extra=("pocketsphinx", "phones"),
        slow=True,
    ),
    "words": BuiltIn(
        "neural.words:Words", "A sentence embedding of each utterance", "words", extra=_NEURAL, argument="model"
    ),
    "file": BuiltIn("user.precomputed:Precomputed", "Your features: ark, scp, HDF5 or .npy", "files", argument="path"),
    "covarep": _table("tables.voice:Covarep", "The corpus's 74 COVAREP descriptors", "covarep"),
    "formant": _table("tables.voice:Formant", "The corpus's 5 formants", "formant"),
    "landmarks3d": _table("tables.faces:Landmarks3d", "68 facial landmarks in three dimensions", "landmarks3d"),
    "gaze": _table("tables.faces:Gaze", "The eyes' directions", "gaze"),
    "pose": _table("tables.faces:Pose", "The head's position and rotation", "pose"),
    "action-units": _table("tables.faces:ActionUnits", "Facial action units", "action_units"),
    "geometry": _table("tables.faces:Geometry", "11 distances and 26 areas of the face", "landmarks"),
}
GROUP = "ivec.frontends"
"""Of the entry points that name other front-ends."""
FACE_TABLES = {"landmarks", "landmarks3d", "gaze", "pose", "action_units"}


def build(name: str, argument: str, options: dict[str, Any], rate: int) -> Frontend:
    entry = BUILT_IN[name]
    if entry.extra:
        require(*entry.extra, f"The front-end {name}")
    if argument and not entry.argument:
        raise IvecError(f"The front-end {name} takes nothing after '='. Give it as {name} alone.")
    if entry.argument in options:
        raise IvecError(f"Give the {entry.argument} of {name} with its name, as in --frontend {name}=VALUE.")
    kind = resolve_name(f"ivec.frontends.{entry.target}")
    known = [field.name for field in fields(kind) if field.name not in ("rate", entry.argument)]
    if unknown := sorted(options.keys() - known):
        remedy = f"It takes: {', '.join(known)}." if known else "It takes none: set them to {}."
        raise IvecError(f"frontend.options: {name} has no option '{unknown[0]}'. {remedy}")
    given = {str(entry.argument): argument} if argument else {}
    try:
        return msgspec.convert({**options, **given, "rate": rate}, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, IvecError):
            raise error.__cause__ from None
        problem = str(error).replace("`", "").replace("$.", "")
        raise IvecError(f"The front-end {name}: {problem}. docs/frontends.md lists its options.") from None
