"""The built-in front-ends and their traits. A front-end's module is imported only when it is built."""

from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import msgspec

from ivec.errors import IvecError, require
from ivec.frontends.base import Frontend

GROUP = "ivec.frontends"
"""Other packages name their front-ends by entry points of this group."""
FACE_TABLES = {"landmarks", "landmarks3d", "gaze", "pose", "action_units"}


class Traits(NamedTuple):
    """What the recipe needs to know about a front-end before it builds one.

    Parameters
    ----------
    target
        Its module in this package, and its class.
    summary
        Its line in `ivec frontends`.
    reads
        What it reads of a session.
    tables
        The kinds of the corpus's tables that it reads.
    extra
        A module that it needs, and the extra that installs that.
    argument
        The option that `--frontend name=value` sets. A `path` is always a file or folder, and a `model` may be one.
    spectral
        It gets deltas and sliding mean normalisation by default, and VTLN can warp it.
    joins_spectral
        Joining it to a spectral front-end leaves those defaults in force.
    slow
        It gets no augmented copies by default.
    per_utterance
        Each of its frames describes a whole utterance.
    """

    target: str
    summary: str
    reads: Literal["audio", "audio and words", "words", "files"] = "audio"
    tables: tuple[str, ...] = ()
    extra: tuple[str, str] | None = None
    argument: Literal["path", "model", "set"] | None = None
    spectral: bool = False
    joins_spectral: bool = False
    slow: bool = False
    per_utterance: bool = False

    @property
    def needs_audio(self) -> bool:
        return self.reads in ("audio", "audio and words")


def _table(target: str, summary: str, kind: str) -> Traits:
    return Traits(target, summary, reads="files", tables=(kind,))


_SMILE = ("opensmile", "opensmile")
_NEURAL = ("transformers", "neural")

USER_CODE = Traits("user.checked:CheckedFrontend", "What your own code computes")
BUILT_IN = {
    "mfcc": Traits("acoustic.mfcc:Mfcc", "13 MFCCs, equal to Kaldi's", spectral=True),
    "fbank": Traits("acoustic.mfcc:Fbank", "23 log mel energies, equal to Kaldi's", spectral=True),
    "tecc": Traits("acoustic.mfcc:Tecc", "13 Teager-energy cepstral coefficients", spectral=True),
    "prosody": Traits("acoustic.prosody:Prosody", "Pitch, voicing and energy", joins_spectral=True),
    "opensmile": Traits(
        "acoustic.smile:Descriptors", "openSMILE's descriptors; ComParE's 130", extra=_SMILE, argument="set", slow=True
    ),
    "egemaps": Traits("acoustic.smile:Egemaps", "The 88 eGeMAPS functionals of a session", extra=_SMILE, slow=True),
    "encoder": Traits(
        "neural.encoder:Encoder", "A layer of a pretrained speech encoder", extra=_NEURAL, argument="model", slow=True
    ),
    "phones": Traits(
        "acoustic.phones:Phones",
        "17 statistics of a session's phone rate and duration",
        reads="audio and words",
        extra=("pocketsphinx", "phones"),
        slow=True,
    ),
    "words": Traits(
        "neural.words:Words",
        "A sentence embedding of each utterance",
        reads="words",
        extra=_NEURAL,
        argument="model",
        per_utterance=True,
    ),
    "file": Traits(
        "user.precomputed:Precomputed", "Your features: ark, scp, HDF5 or .npy", reads="files", argument="path"
    ),
    "embedding": Traits("user.embedding:GivenEmbedding", "The vectors that --embeddings names", reads="files"),
    "covarep": _table("tables.voice:Covarep", "The corpus's 74 COVAREP descriptors", "covarep"),
    "formant": _table("tables.voice:Formant", "The corpus's 5 formants", "formant"),
    "landmarks3d": _table("tables.faces:Landmarks3d", "68 facial landmarks in three dimensions", "landmarks3d"),
    "gaze": _table("tables.faces:Gaze", "The eyes' directions", "gaze"),
    "pose": _table("tables.faces:Pose", "The head's position and rotation", "pose"),
    "action-units": _table("tables.faces:ActionUnits", "Facial action units", "action_units"),
    "geometry": _table("tables.faces:Geometry", "11 distances and 26 areas of the face", "landmarks"),
}


def build(name: str, argument: str, options: dict[str, Any], rate: int) -> Frontend:
    """Build a built-in front-end, and check its options.

    Parameters
    ----------
    name, argument
        The two sides of `--frontend name=argument`. The argument may be empty.
    options
        Its entries of `frontend.options`.
    rate
        The sample rate of the speech.
    """
    traits = BUILT_IN[name]
    if traits.extra:
        require(*traits.extra, f"The front-end {name}")
    if traits.argument in options:
        raise IvecError(f"Give the {traits.argument} of {name} with its name, as in --frontend {name}=VALUE.")
    values = {**options, "rate": rate}
    if argument:
        if not traits.argument:
            raise IvecError(f"The front-end {name} takes nothing after '='. Give it as {name} alone.")
        values[traits.argument] = argument
    frontend_class = resolve_name(f"ivec.frontends.{traits.target}")
    known = [field.name for field in fields(frontend_class) if field.name not in ("rate", traits.argument)]
    if unknown := sorted(options.keys() - known):
        remedy = f"It takes: {', '.join(known)}." if known else "It takes none: set them to {}."
        raise IvecError(f"frontend.options: {name} has no option '{unknown[0]}'. {remedy}")
    try:
        return msgspec.convert(values, frontend_class)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, IvecError):
            raise error.__cause__ from None
        problem = str(error).replace("`", "").replace("$.", "")
        raise IvecError(f"The front-end {name}: {problem}. docs/frontends.md lists its options.") from None
