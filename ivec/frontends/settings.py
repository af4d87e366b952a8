"""The [frontend] and [augment] sections of the settings."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta


class FrontendSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which front-end runs, and what is done to its frames."""

    name: str = "mfcc"
    options: dict[str, Any] = {}
    """These are the front-end's keyword arguments. For joined front-ends, they are nested under each one's name."""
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
    """A PCA keeps this many dimensions. With 0 there is no PCA."""
    vtln: bool = False


class AugmentSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which altered copies of each training session are made."""

    enabled: bool = True
    warp: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    """One copy has each segment resampled by a factor within 1 ± this. With 0 there is no such copy."""
    noise_snrs: tuple[Annotated[float, Meta(ge=-20, le=100)], ...] = (10.0, 20.0, 30.0)
    """A noisy copy is made at each of these signal-to-noise ratios, in decibels."""
    reverb_seconds: tuple[Annotated[float, Meta(ge=0.05, le=5)], ...] = (0.7, 1.2)
    """A copy is made in a simulated room for each of these, which is the longest that its reverberation time can be."""
    mp3_kbps: tuple[Annotated[int, Meta(ge=8, le=160)], ...] = (24,)
    """A copy is compressed as MP3 at each of these bit rates."""
    share: Annotated[float, Meta(gt=0, le=1)] = 0.1
    """A copy holds this share of a session's speech, but at least 20 s. Below 1, a short clip gets only one copy."""
    transforms: tuple[dict[str, Any], ...] = ()
    """A copy is made with each of these, which has an audiomentations class under `name`, and its arguments."""
    oversample: Annotated[int, Meta(ge=1, le=20)] = 1
    """The positive class has this many of each kind of copy, and its clean speech counts as often."""
    write_copies: bool = False
