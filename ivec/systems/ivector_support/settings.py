"""The [ubm], [tv] and [plda] sections of the settings. docs/settings.md explains them."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta
from msgspec.structs import replace

from ivec.config.schema import Section, Settings, absolute

_Count = Annotated[int, Meta(ge=1)]
_Iterations = Annotated[int, Meta(ge=0, le=1000)]


class UbmSettings(Section, frozen=True):
    num_gauss: _Count = 512
    frames: _Count = 500_000
    iterations: _Iterations = 1
    min_posterior: Annotated[float, Meta(ge=1e-6, le=1)] = 0.025
    per_class: bool = False


class Shortcuts(NamedTuple):
    """The settings of [tv] that make the alignment of training speech quicker. These defaults take no shortcut."""

    frame_step: int = 1
    shortlist: int = 0
    min_posterior: float = 0.0


class TvSettings(Section, frozen=True):
    rank: _Count = 200
    iterations: _Iterations = 1
    splices: Annotated[int, Meta(ge=0)] = 3000
    """T is trained on an even sample of so many splices, or of eight for each dimension if that is more. 0 is all."""
    frame_step: Annotated[int, Meta(ge=1, le=10)] = 1
    """Training speech is aligned at every nth frame, which then counts n times."""
    shortlist: Annotated[int, Meta(ge=0)] = 0
    """A frame of training speech is scored by only so many Gaussians, which are likely in its region. 0 is all."""
    min_posterior: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """Training speech is pruned at this, where it exceeds `ubm.min_posterior`."""
    posterior_covariance: Literal["full", "diagonal"] = "full"
    extractor: str = ""
    """The path of a model whose UBM and T are used as they are."""

    @property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts(self.frame_step, self.shortlist, self.min_posterior)


class PldaSettings(Section, frozen=True):
    iterations: _Iterations = 10
    rank: Annotated[int, Meta(ge=0)] = 0
    """0 keeps as many directions as the class means span."""
    smoothing: Annotated[float, Meta(ge=0, le=1)] = 0.4
    copy_weight: Annotated[float, Meta(ge=1, le=100)] = 2.0
    """The back end counts the differences between a session's copies this many times, and so learns to ignore them."""
    speaker_aware: bool = False
    scoring: Literal["plda", "cosine"] = "plda"


class IVectorSettings(Settings, frozen=True):
    ubm: UbmSettings = UbmSettings()
    tv: TvSettings = TvSettings()
    plda: PldaSettings = PldaSettings()

    path_settings = Settings.path_settings | {"tv.extractor": absolute}

    def portable(self) -> Self:
        return replace(super().portable(), tv=replace(self.tv, extractor=Path(self.tv.extractor).name))


class ExtractorSettings(IVectorSettings, frozen=True):
    unused_sections = ("plda",)
