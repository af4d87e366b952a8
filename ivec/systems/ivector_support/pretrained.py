"""`--extractor`: the UBM and T of another ivec model, or of a folder that Kaldi trained."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from pathlib import Path

import msgspec

from ivec.cache import Step, digest
from ivec.config.schema import FlatSettings, Settings
from ivec.errors import IvecError
from ivec.frontends import specs
from ivec.frontends.pipeline import FeaturePipeline, is_recorded
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile
from ivec.models.aligner import Aligner
from ivec.models.extractor import Extractor
from ivec.models.transforms import FrameTransform
from ivec.screening.fingerprints import Fingerprints
from ivec.systems import model_file
from ivec.systems.registry import system_class

_KALDI_FILES = ("final.ie", "final.ubm", "final.dubm")


class PretrainedExtractor(ABC):
    path: Path
    key: str
    """A digest of the contents of its files."""
    fixed_settings: FlatSettings
    """The settings that an experiment must share with it."""
    recordings: frozenset[str] = frozenset()
    """The hashes of the recordings that it is known to have been trained on."""
    fingerprints: Fingerprints | None = None

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        return self.fixed_settings

    def check(self, settings: Settings, pipeline: FeaturePipeline) -> None:
        in_force = settings.as_flat()
        for name, value in self.fixed_settings.items():
            if in_force[name] != value:
                raise IvecError(
                    f"The extractor {self.path} has {name} = {value}, and this experiment has {in_force[name]}. "
                    f"Set it to {value}."
                )

    def caveats(self) -> list[str]:
        return []

    @abstractmethod
    def read(self, min_posterior: float) -> tuple[FrameTransform | None, Aligner, Extractor]: ...

    def transform_step(self, store: Path) -> Step[FrameTransform]:
        return Step(store, "transform", _copy_transform, self)

    def ubm_step(self, store: Path, min_posterior: float) -> Step[tuple[Aligner, list[float]]]:
        return Step(store, "ubm", _copy_ubm, self, min_posterior)

    def extractor_step(self, store: Path) -> Step[tuple[Extractor, list[float]]]:
        return Step(store, "extractor", _copy_extractor, self)


def _copy_transform(pretrained: PretrainedExtractor) -> FrameTransform:
    transform, _, _ = pretrained.read(min_posterior=1)
    return transform or FrameTransform()


def _copy_ubm(pretrained: PretrainedExtractor, min_posterior: float) -> tuple[Aligner, list[float]]:
    _, aligner, _ = pretrained.read(min_posterior)
    return aligner, []


def _copy_extractor(pretrained: PretrainedExtractor) -> tuple[Extractor, list[float]]:
    _, _, extractor = pretrained.read(min_posterior=1)
    return extractor, []


def open_extractor(name: str) -> PretrainedExtractor:
    """Open a `model.h5`, an experiment's folder, or Kaldi's `final.ie` or its folder."""
    path = Path(name).parent if name.endswith("final.ie") else Path(name)
    if (path / "final.ie").exists():
        return KaldiExtractor(path)
    return ModelExtractor(path / "model.h5" if path.is_dir() else path)


class ModelExtractor(PretrainedExtractor):
    def __init__(self, path: Path) -> None:
        settings, training = model_file.read_header(path)
        if not system_class(settings.system).embeds_ivectors:
            raise IvecError(f"{path} holds a {settings.system} system. Give --extractor a model of i-vectors.")
        if not training.recordings:
            raise IvecError(
                f"{path} does not say which recordings it was trained on. Run its experiment again with --stage 6."
            )
        self.path, self.key = path, content_digest(StoredFile(str(path)))
        self.recordings, self.fingerprints = frozenset(training.recordings), model_file.read_fingerprints(path)
        self._frontend, self._frontend_digest = settings.frontend.name, training.frontend
        stored = settings.as_flat()
        names = [f"frontend.{field.name}" for field in msgspec.structs.fields(settings.frontend)]
        names += ["audio.rate", "ubm.num_gauss", "ubm.per_class", "tv.rank"]
        if any(part.local for part in specs.parse(self._frontend)):
            names.remove("frontend.name")  # Only the user may name code or files on this machine.
        self.fixed_settings = {name: stored[name] for name in names}

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        if "frontend.name" not in self.fixed_settings and "frontend.name" not in choices:
            raise IvecError(f"{self.path} was trained with the front-end {self._frontend}. Give that with --frontend.")
        return self.fixed_settings

    def check(self, settings: Settings, pipeline: FeaturePipeline) -> None:
        super().check(settings, pipeline)
        same_kinds = _built_in_names(pipeline.settings.name) == _built_in_names(self._frontend)
        if not (same_kinds and is_recorded(pipeline.digest, self._frontend_digest)):
            raise IvecError(
                f"The extractor {self.path} was trained with the front-end {self._frontend}, and "
                f"{pipeline.settings.name} differs from it. Give the same one with --frontend."
            )

    def read(self, min_posterior: float) -> tuple[FrameTransform | None, Aligner, Extractor]:
        scorer = model_file.read_scorer(self.path)
        return (
            scorer.transform,
            Aligner(scorer.ubm, min_posterior, scorer.class_ubms, scorer.full_ubm),
            scorer.extractor,
        )


def _built_in_names(spec: str) -> list[str]:
    return [part.name if part.built_in else "" for part in specs.parse(spec)]


class KaldiExtractor(PretrainedExtractor):
    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.key = digest([content_digest(StoredFile(str(folder / name))) for name in _KALDI_FILES])

    @cached_property
    def fixed_settings(self) -> FlatSettings:  # type: ignore[override]
        gaussians, _, rank = _kaldi_shape(self.path, self.key)
        return {
            "ubm.num_gauss": gaussians,
            "ubm.per_class": False,
            "tv.rank": rank,
            "frontend.pca": 0,
            "frontend.vtln": False,
        }

    @property
    def _dims(self) -> int:
        return _kaldi_shape(self.path, self.key)[1]

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        from ivec.frontends.kaldi_recipe import extractor_settings

        return extractor_settings(self.path, self._dims, choices) | self.fixed_settings

    def check(self, settings: Settings, pipeline: FeaturePipeline) -> None:
        super().check(settings, pipeline)
        if pipeline.dims != self._dims:
            raise IvecError(
                f"{self.path} takes {self._dims} dimensions, and the front-end gives {pipeline.dims}. "
                "Put the recipe's mfcc.conf and delta_opts in that folder, and leave out --frontend and frontend.*."
            )

    def caveats(self) -> list[str]:
        return ["Kaldi's extractor does not say what it was trained on. Make sure that it was not these recordings."]

    def read(self, min_posterior: float) -> tuple[FrameTransform | None, Aligner, Extractor]:
        from ivec.io.kaldi.models import read_aligner_and_extractor

        return None, *read_aligner_and_extractor(self.path, min_posterior)


@cache
def _kaldi_shape(folder: Path, _key: str) -> tuple[int, ...]:
    """Return the Gaussians, dimensions and rank. This is cached because the file can have hundreds of megabytes."""
    from ivec.io.kaldi.models import read_extractor

    return read_extractor(folder / "final.ie").loadings.shape
