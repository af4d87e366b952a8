"""The [multitask] section of the settings."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ivec.models.network.options import NetworkOptions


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
    """The frames that are pooled into a step; 0 takes single frames, as far apart as the authors did."""
    standardise: Literal["training", "session"] = "training"
    units: Annotated[int, Meta(ge=0, le=4096)] = 0
    """Of every LSTM; 0 is the authors' size for each stream."""
    folds: Annotated[int, Meta(ge=2, le=1000)] = 3
    """Of the training speakers, on which encoders and epochs are chosen."""
    seeds: Annotated[int, Meta(ge=1, le=100)] = 3

    @property
    def network(self) -> NetworkOptions:
        options = {name: getattr(self, name) for name in NetworkOptions.__struct_fields__}
        return msgspec.convert(options, NetworkOptions)
