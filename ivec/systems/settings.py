"""Every setting, as the sections of one TOML file. docs/settings.md explains them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.frontends.settings import AugmentSettings, FrontendSettings

_Count = Annotated[int, Meta(ge=1)]
_Iterations = Annotated[int, Meta(ge=0, le=1000)]
_Folds = Annotated[int, Meta(ge=2, le=1000)]
_Seed = Annotated[int, Meta(ge=0, lt=2**32)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class SpliceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    seconds: Annotated[float, Meta(ge=0, le=1e5)] = 10.0
    """0 makes each session one splice."""
    shift: Annotated[float, Meta(ge=0.1, le=1e5)] = 5.0


class UbmSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    num_gauss: _Count = 512
    frames: _Count = 500_000
    iterations: _Iterations = 1
    min_posterior: Annotated[float, Meta(ge=1e-6, le=1)] = 0.025


class TvSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rank: _Count = 200
    iterations: _Iterations = 2
    frame_step: Annotated[int, Meta(ge=1, le=10)] = 1
    """Training speech is aligned at every nth frame, which then counts n times."""


class PldaSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    iterations: _Iterations = 10
    rank: Annotated[int, Meta(ge=0)] = 0
    """0 is as many directions as the classes span."""
    smoothing: _Share = 0.4
    speaker_aware: bool = False
    scoring: Literal["plda", "cosine"] = "plda"


class CalibrationSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    enabled: bool = True
    folds: _Folds = 5


class SeveritySettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    regressor: Literal["ridge", "plda", "none"] = "ridge"


class CvSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    folds: _Folds = 5
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 2
    seed: _Seed = 0


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    task: Literal["depression", "verification"] = "depression"
    system: Literal["ivector"] = "ivector"
    seed: _Seed = 0
    corpus: CorpusSettings = field(default_factory=CorpusSettings)
    audio: AudioSettings = field(default_factory=AudioSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    frontend: FrontendSettings = field(default_factory=FrontendSettings)
    splice: SpliceSettings = field(default_factory=SpliceSettings)
    ubm: UbmSettings = field(default_factory=UbmSettings)
    tv: TvSettings = field(default_factory=TvSettings)
    plda: PldaSettings = field(default_factory=PldaSettings)
    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)
    severity: SeveritySettings = field(default_factory=SeveritySettings)
    cv: CvSettings = field(default_factory=CvSettings)

    def portable(self) -> "Settings":
        """What a model carries. It is passed on, so it neither tells where files lay nor lets commands run."""
        corpus = msgspec.structs.replace(self.corpus, path="", exclude=(), allow_pipes=False)
        frontend = msgspec.structs.replace(self.frontend, name=self.frontend.name.rpartition("/")[2])
        return msgspec.structs.replace(self, corpus=corpus, frontend=frontend, cv=CvSettings())
