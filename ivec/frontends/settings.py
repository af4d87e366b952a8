"""The [frontend] and [augment] sections of the settings."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta


class FrontendSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str = "mfcc"
    options: dict[str, Any] = {}
    """Keyword arguments of a front-end; of joined ones, nested under each one's name."""
    deltas: Annotated[int, Meta(ge=0, le=3)] = 2
    delta_window: Annotated[int, Meta(ge=1, le=20)] = 2
    """A delta reaches this many frames to each side."""
    cmn: Literal["sliding", "session", "speaker", "none"] = "sliding"
    cmn_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 3.0
    energy_vad: bool = False
    """After normalisation, keep the frames that Kaldi's `compute-vad` would. The next four are its options."""
    vad_energy_threshold: float = 5.5
    vad_energy_mean_scale: Annotated[float, Meta(ge=0)] = 0.5
    vad_frames_context: Annotated[int, Meta(ge=0, le=1000)] = 0
    vad_proportion_threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.6
    pca: Annotated[int, Meta(ge=0, le=4096)] = 0
    """The dimensions to keep; 0 makes no projection."""
    vtln: bool = False

    def unlearned(self) -> "FrontendSettings":
        """For the key of stored features, which come before all that is learned."""
        return msgspec.structs.replace(self, pca=msgspec.UNSET, vtln=msgspec.UNSET)


class AugmentSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    enabled: bool = True
    warp: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    """One copy has each segment resampled by a factor within 1 ± this; 0 makes none."""
    noise_snrs: tuple[Annotated[float, Meta(ge=-20, le=100)], ...] = (10.0, 20.0, 30.0)
    """One copy for each, in decibels."""
    transforms: tuple[dict[str, Any], ...] = ()
    """One copy for each: an audiomentations class under `name`, and its arguments."""
    oversample: Annotated[int, Meta(ge=1, le=20)] = 1
    """The positive class has this many of each kind of copy, and its clean speech counts as often."""
    write_copies: bool = False
