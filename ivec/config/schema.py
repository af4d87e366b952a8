"""The settings that every system has, as the sections of one TOML file. docs/settings.md explains them.

A system that has settings of its own declares them beside its code, in a subclass of `Settings`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.target import Target, Task
from ivec.frontends import specs
from ivec.frontends.settings import AugmentSettings, FrontendSettings

FlatSettings = dict[str, Any]
"""Values by the names that users write, such as `tv.rank`."""
FoldCount = Annotated[int, Meta(ge=2, le=1000)]
_Seed = Annotated[int, Meta(ge=0, lt=2**32)]


def absolute(paths: Any) -> Any:
    """Resolve a path, or each path of a list. An empty one stays empty."""
    if isinstance(paths, list | tuple):
        return [absolute(path) for path in paths]
    return str(Path(str(paths)).resolve()) if paths else paths


def _with_absolute_paths(transforms: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {option: absolute(value) if option.endswith("_path") else value for option, value in transform.items()}
        for transform in transforms
    ]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of the TOML file."""


class DiarizationSettings(Section, frozen=True):
    enabled: bool = True
    speakers: Annotated[int, Meta(ge=0, le=8)] = 0
    """The number of people in every recording. With 0, it is decided for each."""
    interviewers: tuple[str, ...] = ()
    """Recordings in which only an interviewer is heard."""
    store_profiles: bool = True
    """Whether `model.h5` holds the profiles of the interviewers' voices."""


class SpliceSettings(Section, frozen=True):
    seconds: Annotated[float, Meta(ge=0, le=1e5)] = 10.0
    """0 makes each session one splice."""
    shift: Annotated[float, Meta(ge=0.1, le=1e5)] = 5.0


class CalibrationSettings(Section, frozen=True):
    enabled: bool = True
    folds: FoldCount = 5


class AdaptationSettings(Section, frozen=True):
    method: Literal["none", "mean", "plda", "coral"] = "none"
    split: Literal["dev", "test"] = "dev"
    """The back end is adapted to the vectors of this split. Its labels and speakers are not read."""
    within_scale: Annotated[float, Meta(ge=0, le=10)] = 0.3
    between_scale: Annotated[float, Meta(ge=0, le=10)] = 0.7
    regularisation: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0


class SeveritySettings(Section, frozen=True):
    regressor: Literal["ridge", "plda", "raw", "none"] = "ridge"


class CvSettings(Section, frozen=True):
    folds: FoldCount = 5
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 2
    seed: _Seed = 0
    group_by: str = ""
    """With a column's name, each fold holds out one of its values, such as one site."""


class Settings(Section, frozen=True):
    task: Task = "depression"
    system: str = "ivector"
    seed: _Seed = 0
    corpus: CorpusSettings = CorpusSettings()
    audio: AudioSettings = AudioSettings()
    diarization: DiarizationSettings = DiarizationSettings()
    augment: AugmentSettings = AugmentSettings()
    frontend: FrontendSettings = FrontendSettings()
    splice: SpliceSettings = SpliceSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    severity: SeveritySettings = SeveritySettings()
    cv: CvSettings = CvSettings()

    unused_sections: ClassVar[tuple[str, ...]] = ()
    """The sections above that a system has no use for."""

    takes_embeddings: ClassVar[bool] = False
    """Whether the system can read `corpus.embeddings`."""

    path_settings: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "corpus.embeddings": absolute,
        "frontend.name": specs.anchored,
        "diarization.interviewers": absolute,
        "augment.transforms": _with_absolute_paths,
    }
    """For each setting that can name files, what makes its paths absolute, so that they hold from any folder."""

    @property
    def estimates_severity(self) -> bool:
        """Whether the back end has a regression of its own from a session's vector to its score."""
        return self.task != "verification" and self.severity.regressor in ("ridge", "raw")

    @property
    def trial_folds(self) -> int:
        """The number of folds that calibrate verification scores, or 0 if there is no such calibration."""
        return self.calibration.folds if self.task == "verification" and self.calibration.enabled else 0

    @property
    def target(self) -> Target:
        return self.corpus.target_of(self.task)

    def as_tree(self) -> dict[str, Any]:
        """Return the settings in force as plain values, by section."""
        tree = msgspec.to_builtins(self)
        return {name: value for name, value in tree.items() if name not in self.unused_sections}

    def as_flat(self) -> FlatSettings:
        flat: FlatSettings = {}
        for name, value in self.as_tree().items():
            if isinstance(value, dict):
                flat |= {f"{name}.{key}": inner for key, inner in value.items()}
            else:
                flat[name] = value
        return flat

    @property
    def member_experiments(self) -> tuple[str, ...] | None:
        """The folders of the finished experiments that the system combines, or None if it is no such system."""
        return None

    def frontend_specs(self) -> list[str]:
        """Return every front-end that the system reads, as `--frontend` spells it."""
        return [self.frontend.name]

    def with_frontend_specs(self, change: Callable[[str], str]) -> Self:
        return replace(self, frontend=replace(self.frontend, name=change(self.frontend.name)))

    def portable(self) -> Self:
        """Return what a model file carries. Models are passed on, so it names no path and lets no command run."""
        return replace(
            self.with_frontend_specs(specs.portable),
            corpus=replace(self.corpus, path="", embeddings=(), exclude=(), allow_pipes=False),
            diarization=replace(self.diarization, interviewers=()),
            cv=CvSettings(),
        )
