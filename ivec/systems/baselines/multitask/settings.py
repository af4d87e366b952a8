"""The [multitask] section of the settings."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ivec.config.schema import FoldCount
from ivec.frontends import specs
from ivec.models.network.options import NetworkOptions
from ivec.systems.ivector_support.settings import ExtractorSettings

IVECTORS = "ivectors"
"""In `multitask.streams`, this stands for the splices' i-vectors."""


class MultitaskSettings(NetworkOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    streams: Annotated[tuple[str, ...], Meta(min_length=1)] = (
        "pose",
        "gaze",
        "action-units",
        "covarep",
        "formant",
        "words",
    )
    """Each is a front-end, as `--frontend` takes it, or `ivectors`."""
    step_seconds: Annotated[float, Meta(ge=0, le=600)] = 1.0
    """The frames of this much time are pooled into one time step; 0 takes single frames, as the authors did."""
    standardise: Literal["training", "session"] = "training"
    units: Annotated[int, Meta(ge=0, le=4096)] = 0
    """The size of every LSTM; 0 is the authors' size for each stream."""
    folds: FoldCount = 3
    """The folds of the training speakers on which encoders and epochs are chosen."""
    seeds: Annotated[int, Meta(ge=1, le=100)] = 3

    @property
    def network(self) -> NetworkOptions:
        options = {name: getattr(self, name) for name in NetworkOptions.__struct_fields__}
        return msgspec.convert(options, NetworkOptions)


class MultitaskSystemSettings(ExtractorSettings, frozen=True):
    multitask: MultitaskSettings = MultitaskSettings()

    path_settings = ExtractorSettings.path_settings | {
        "multitask.streams": lambda streams: [specs.anchored(spec) for spec in streams]
    }

    def frontend_specs(self) -> list[str]:
        return [self.frontend.name if spec == IVECTORS else spec for spec in self.multitask.streams]

    def with_frontend_specs(self, change: Callable[[str], str]) -> Self:
        streams = tuple(spec if spec == IVECTORS else change(spec) for spec in self.multitask.streams)
        return replace(super().with_frontend_specs(change), multitask=replace(self.multitask, streams=streams))
