"""The [summary], [svm] and [forest] sections of the settings. A list is a grid, of which tuning takes one value."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

_Value = TypeVar("_Value")
_Some = Annotated[tuple[_Value, ...], Meta(min_length=1)]
_Positive = Annotated[float, Meta(ge=1e-8, le=1e6)]
_Folds = Annotated[int, Meta(ge=2, le=1000)]


class SummarySettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    face_set: Literal[
        "none", "FacialMarker1", "FacialMarker2", "Polyfit", "AU", "Geometrical", "VideoFeatSet1", "VideoFeatSet2"
    ] = "none"
    """It stands for a front-end and its statistics."""
    statistics: _Some[Literal["mean", "deviation", "delta", "delta2", "polyfit"]] = ("mean",)
    selected: _Some[Annotated[int, Meta(ge=0)]] = (0,)
    """How many dimensions to keep; 0 is all."""


class SvmSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    folds: _Folds = 5
    alphas: _Some[_Positive] = (10.0, 1.0, 0.1, 0.01, 0.001, 0.0001)
    losses: _Some[Literal["log_loss", "hinge"]] = ("log_loss", "hinge")
    penalties: _Some[Literal["l2", "l1", "elasticnet"]] = ("l2", "l1")
    runs: Annotated[int, Meta(ge=1, le=10_000)] = 100
    kernels: _Some[Literal["linear", "polynomial", "rbf"]] = ("linear", "polynomial", "rbf")
    costs: _Some[_Positive] = (0.1, 1.0, 10.0, 100.0)
    gammas: _Some[Annotated[float, Meta(ge=1e-8, le=100)]] = (0.25, 1.0)
    degrees: _Some[Annotated[int, Meta(ge=1, le=5)]] = (2, 3)
    sub_sessions: Literal["both", "smaller", "none"] = "both"
    """The classes whose training sessions are cut."""


class ForestSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    folds: _Folds = 5
    trees: _Some[Annotated[int, Meta(ge=1, le=10_000)]] = (25, 50, 100, 200)
    windows: Annotated[int, Meta(ge=0)] = 4000
    """The most that a tree draws; 0 is as many as there are."""
    split_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """Of the dimensions, that a split tries; 0 is the square root of their number."""
    min_leaf: Annotated[int, Meta(ge=1, le=1_000_000)] = 3
    trim: Annotated[float, Meta(ge=0, lt=0.5)] = 0.1
