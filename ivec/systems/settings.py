"""Every setting, as the sections of one TOML file. docs/settings.md explains them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, field
from msgspec.structs import replace

from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.frontends import specs
from ivec.frontends.settings import AugmentSettings, FrontendSettings
from ivec.systems.catalogue import OWN_SECTIONS, SYSTEMS
from ivec.systems.classical.settings import ForestSettings, SummarySettings, SvmSettings
from ivec.systems.multitask.settings import MultitaskSettings

_Count = Annotated[int, Meta(ge=1)]
_Iterations = Annotated[int, Meta(ge=0, le=1000)]
_Folds = Annotated[int, Meta(ge=2, le=1000)]
_Seed = Annotated[int, Meta(ge=0, lt=2**32)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_SWITCHES = {"frontend": ("pca", "vtln"), "ubm": ("per_class",), "tv": ("extractor",)}
"""Settings that are no part of a key while they are off, so that adding one outdates no stored experiment."""
IVECTORS = "ivectors"
"""In `multitask.streams`, the splices' i-vectors."""


class SpliceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    seconds: Annotated[float, Meta(ge=0, le=1e5)] = 10.0
    """0 makes each session one splice."""
    shift: Annotated[float, Meta(ge=0.1, le=1e5)] = 5.0


class UbmSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    num_gauss: _Count = 512
    frames: _Count = 500_000
    iterations: _Iterations = 1
    min_posterior: Annotated[float, Meta(ge=1e-6, le=1)] = 0.025
    per_class: bool = False


class TvSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rank: _Count = 200
    iterations: _Iterations = 2
    frame_step: Annotated[int, Meta(ge=1, le=10)] = 1
    """Training speech is aligned at every nth frame, which then counts n times."""
    extractor: str = ""
    """A model whose UBM and T are used as they are."""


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
    regressor: Literal["ridge", "plda", "raw", "none"] = "ridge"


class FusionSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    members: tuple[str, ...] = ()
    """Finished experiments."""
    method: Literal["logistic", "vote", "confidence", "and"] = "logistic"
    draws: Annotated[int, Meta(ge=1, le=1001)] = 51
    resampled: Annotated[int, Meta(ge=1, le=1000)] = 10
    """How many of a face system's window confidences the SVMs get."""


class CvSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    folds: _Folds = 5
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 2
    seed: _Seed = 0


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    task: Literal["depression", "verification"] = "depression"
    system: Literal[
        "ivector", "face-ivector", "extractor", "window-svm", "session-svm", "face-svm", "forest", "multitask", "fusion"
    ] = "ivector"
    seed: _Seed = 0
    corpus: CorpusSettings = field(default_factory=CorpusSettings)
    audio: AudioSettings = field(default_factory=AudioSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    frontend: FrontendSettings = field(default_factory=FrontendSettings)
    splice: SpliceSettings = field(default_factory=SpliceSettings)
    ubm: UbmSettings = field(default_factory=UbmSettings)
    tv: TvSettings = field(default_factory=TvSettings)
    plda: PldaSettings = field(default_factory=PldaSettings)
    summary: SummarySettings = field(default_factory=SummarySettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    forest: ForestSettings = field(default_factory=ForestSettings)
    multitask: MultitaskSettings = field(default_factory=MultitaskSettings)
    fusion: FusionSettings = field(default_factory=FusionSettings)
    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)
    severity: SeveritySettings = field(default_factory=SeveritySettings)
    cv: CvSettings = field(default_factory=CvSettings)

    @property
    def classifies(self) -> bool:
        return self.task == "depression" and self.system != "extractor"

    @property
    def other_job(self) -> str:
        """For a message, what one that does not classify does."""
        return "verifies speakers" if self.task == "verification" else "only extracts i-vectors"

    def in_force(self) -> "Settings":
        """For encoding: without the sections of other systems."""
        others = OWN_SECTIONS - set(SYSTEMS[self.system].sections)
        left_to_members = {"augment", "frontend", "splice"} if self.system == "fusion" else set()
        return replace(self, **dict.fromkeys(others | left_to_members, UNSET))

    def identity(self) -> "Settings":
        """For keys."""
        sections = {name: switched_on(getattr(self, name), name) for name in _SWITCHES}
        return replace(self, **sections).in_force()

    def frontend_specs(self) -> list[str]:
        """Every front-end that this system reads."""
        if self.system != "multitask":
            return [] if self.system == "fusion" else [self.frontend.name]
        return [self.frontend.name if spec == IVECTORS else spec for spec in self.multitask.streams]

    def with_specs(self, change: Callable[[str], str]) -> "Settings":
        return replace(
            self,
            frontend=replace(self.frontend, name=change(self.frontend.name)),
            multitask=replace(
                self.multitask, streams=tuple(one if one == IVECTORS else change(one) for one in self.multitask.streams)
            ),
        )

    def portable(self) -> "Settings":
        """What a model carries. It is passed on, so it neither tells where files lay nor lets commands run."""
        return replace(
            self.with_specs(specs.portable),
            corpus=replace(self.corpus, path="", exclude=(), allow_pipes=False),
            tv=replace(self.tv, extractor=Path(self.tv.extractor).name),
            fusion=replace(self.fusion, members=tuple(Path(member).name for member in self.fusion.members)),
            cv=CvSettings(),
        )


def switched_on(section: Any, name: str) -> Any:
    """A section, for a key."""
    return replace(section, **{switch: UNSET for switch in _SWITCHES[name] if not getattr(section, switch)})
