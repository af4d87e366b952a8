"""The [summary], [svm] and [forest] sections of the settings. A list is a grid, of which tuning takes one value."""

from typing import Annotated, Literal

from msgspec import Meta

from ivec.config.schema import FoldCount, Section, Settings

type _NonEmpty[Value] = Annotated[tuple[Value, ...], Meta(min_length=1)]
_Positive = Annotated[float, Meta(ge=1e-8, le=1e6)]


class SummarySettings(Section, frozen=True):
    face_set: Literal[
        "none", "FacialMarker1", "FacialMarker2", "Polyfit", "AU", "Geometrical", "VideoFeatSet1", "VideoFeatSet2"
    ] = "none"
    """Each of the paper's sets of facial features stands for a front-end and its statistics."""
    statistics: _NonEmpty[Literal["mean", "deviation", "delta", "delta2", "polyfit"]] = ("mean",)
    selected: _NonEmpty[Annotated[int, Meta(ge=0)]] = (0,)
    """How many dimensions to keep; 0 is all."""


class SvmSettings(Section, frozen=True):
    folds: FoldCount = 5
    alphas: _NonEmpty[_Positive] = (10.0, 1.0, 0.1, 0.01, 0.001, 0.0001)
    losses: _NonEmpty[Literal["log_loss", "hinge"]] = ("log_loss", "hinge")
    penalties: _NonEmpty[Literal["l2", "l1", "elasticnet"]] = ("l2", "l1")
    runs: Annotated[int, Meta(ge=1, le=10_000)] = 100
    kernels: _NonEmpty[Literal["linear", "polynomial", "rbf"]] = ("linear", "polynomial", "rbf")
    costs: _NonEmpty[_Positive] = (0.1, 1.0, 10.0, 100.0)
    gammas: _NonEmpty[Annotated[float, Meta(ge=1e-8, le=100)]] = (0.25, 1.0)
    degrees: _NonEmpty[Annotated[int, Meta(ge=1, le=5)]] = (2, 3)
    sub_sessions: Literal["both", "smaller", "none"] = "both"
    """The classes whose training sessions are cut."""


class ForestSettings(Section, frozen=True):
    folds: FoldCount = 5
    trees: _NonEmpty[Annotated[int, Meta(ge=1, le=10_000)]] = (25, 50, 100, 200)
    windows: Annotated[int, Meta(ge=0)] = 4000
    """The most windows that a tree draws; 0 is as many as there are."""
    split_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The share of the dimensions that a split tries; 0 is the square root of their number."""
    min_leaf: Annotated[int, Meta(ge=1, le=1_000_000)] = 3
    trim: Annotated[float, Meta(ge=0, lt=0.5)] = 0.1


class SummarySystemSettings(Settings, frozen=True):
    summary: SummarySettings = SummarySettings()


class SvmSystemSettings(SummarySystemSettings, frozen=True):
    svm: SvmSettings = SvmSettings()


class ForestSystemSettings(SummarySystemSettings, frozen=True):
    forest: ForestSettings = ForestSettings()
