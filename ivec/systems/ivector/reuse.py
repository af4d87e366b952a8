"""`--extractor`: the UBM and T of another model, or of a folder that Kaldi trained."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from ivec.errors import IvecError
from ivec.frontends import specs
from ivec.frontends.pipeline import is_recorded
from ivec.io import hdf5
from ivec.io.files import file_stamp
from ivec.systems import model_file
from ivec.systems.shape import System

if TYPE_CHECKING:
    from ivec.models.aligner import Aligner
    from ivec.models.extractor import Extractor
    from ivec.models.transforms import FrameTransform

_KALDI_FILES = ("final.ie", "final.ubm", "final.dubm")


class Parts(NamedTuple):
    transform: "FrameTransform | None"
    aligner: "Aligner"
    extractor: "Extractor"


@dataclass(frozen=True)
class Reused:
    path: Path
    settings: dict[str, Any]
    """By flat name, those that it fixes."""
    stamp: list[str]
    recordings: frozenset[str] | None = None
    """Hashes of all that it has heard. Kaldi keeps none."""
    frontend: str | None = None
    digest: str = ""

    @classmethod
    def open(cls, name: str) -> "Reused":
        path = Path(name).parent if name.endswith("final.ie") else Path(name)
        if (path / "final.ie").exists():
            size, _, rank = _kaldi_shape(path)
            fixed = {"ubm.num_gauss": size, "ubm.per_class": False, "tv.rank": rank}
            fixed |= {"frontend.pca": 0, "frontend.vtln": False}
            return cls(path, fixed, [file_stamp(str(path / file)) for file in _KALDI_FILES])
        path = path / "model.h5" if path.is_dir() else path
        with model_file.opened(path) as file:
            settings, training = model_file.header(file)
        if settings.system not in ("ivector", "face-ivector", "extractor"):
            raise IvecError(f"{path} holds a {settings.system} system. Give --extractor a model of i-vectors.")
        if not training.recordings:
            raise IvecError(
                f"{path} does not say which recordings it has heard. Write it anew: run its experiment with --stage 6."
            )
        frontend = msgspec.to_builtins(settings.frontend)
        if any(part.local for part in specs.parse(settings.frontend.name)):
            del frontend["name"]  # the user must name it
        fixed = {f"frontend.{key}": value for key, value in frontend.items()} | {
            "audio.rate": settings.audio.rate,
            "ubm.num_gauss": settings.ubm.num_gauss,
            "ubm.per_class": settings.ubm.per_class,
            "tv.rank": settings.tv.rank,
        }
        heard = frozenset(training.recordings)
        return cls(path, fixed, [file_stamp(str(path))], heard, settings.frontend.name, training.frontend)

    def require_frontend(self, chosen: Container[str]) -> None:
        if self.frontend and "frontend.name" not in self.settings and "frontend.name" not in chosen:
            raise IvecError(f"{self.path} was trained with the front-end {self.frontend}. Give that with --frontend.")

    def check(self, system: System) -> None:
        for name, value in self.settings.items():
            section, key = name.split(".")
            if (own := getattr(getattr(system.settings, section), key)) != value:
                raise IvecError(
                    f"The extractor {self.path} has {name} = {value}, and this experiment has {own}. Set it to {value}."
                )
        chain = system.chains[0]
        if self.frontend is None:
            if (dims := _kaldi_shape(self.path)[1]) != chain.dims:
                raise IvecError(
                    f"{self.path} takes {dims} dimensions, and the front-end gives {chain.dims}. "
                    "Give the features that Kaldi trained on, as with --frontend feats.scp."
                )
        elif not is_recorded(chain.digest, self.digest) or _built_in(chain.settings.name) != _built_in(self.frontend):
            raise IvecError(
                f"The extractor {self.path} was trained with the front-end {self.frontend}, and "
                f"{chain.settings.name} differs from it. Give the same one with --frontend."
            )

    def parts(self, min_posterior: float) -> Parts:
        from ivec.models.aligner import Aligner  # imports numba
        from ivec.systems.ivector.recogniser import IVectorRecogniser

        if self.frontend is None:
            return self._kaldi_parts(min_posterior)
        with model_file.opened(self.path) as file:
            model = hdf5.get(file, "recogniser", IVectorRecogniser)
        aligner = Aligner(model.ubm, min_posterior, model.class_ubms, model.full_ubm)
        return Parts(model.transform, aligner, model.extractor)

    def _kaldi_parts(self, min_posterior: float) -> Parts:
        from ivec.io.kaldi.models import read_ubm_and_extractor
        from ivec.models.aligner import Aligner
        from ivec.models.gmm import Gmm

        ubm, extractor = read_ubm_and_extractor(self.path)
        if isinstance(ubm, Gmm):
            return Parts(None, Aligner(ubm, min_posterior), extractor)
        variances = np.linalg.inv(ubm.precisions.astype(np.float64)).diagonal(axis1=1, axis2=2).copy()
        return Parts(None, Aligner(Gmm(ubm.weights, ubm.means, variances), min_posterior, full_ubm=ubm), extractor)


def _kaldi_shape(folder: Path) -> tuple[int, ...]:
    return _read_shape(folder / "final.ie", file_stamp(str(folder / "final.ie")))


@cache
def _read_shape(file: Path, _stamp: str) -> tuple[int, ...]:
    """Every fold asks, and the file can have hundreds of megabytes."""
    from ivec.io.kaldi.models import read_extractor

    return read_extractor(file).loadings.shape


def _built_in(spec: str) -> list[str]:
    return [part.name if part.built_in else "" for part in specs.parse(spec)]
