"""The systems. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Kind(NamedTuple):
    trainer: str
    recogniser: str
    """Each a module of this package, and a class in it."""
    sections: tuple[str, ...] = ()
    """Of the settings, besides those that all systems have."""


_IVECTORS, _WINDOWS = "ivector.recogniser:IVectorRecogniser", "classical.recogniser:SummaryRecogniser"
_EXTRACTOR = ("ubm", "tv")

SYSTEMS = {
    "ivector": Kind("ivector.trainer:IVectorTrainer", _IVECTORS, (*_EXTRACTOR, "plda")),
    "face-ivector": Kind("ivector.trainer:FaceIVectorTrainer", _IVECTORS, (*_EXTRACTOR, "plda")),
    "extractor": Kind("ivector.trainer:ExtractorTrainer", _IVECTORS, _EXTRACTOR),
    "window-svm": Kind("classical.trainers:WindowSvmTrainer", _WINDOWS, ("summary", "svm")),
    "session-svm": Kind("classical.trainers:SessionSvmTrainer", _WINDOWS, ("summary", "svm")),
    "face-svm": Kind("classical.trainers:FaceSvmTrainer", _WINDOWS, ("summary", "svm")),
    "forest": Kind("classical.trainers:ForestTrainer", _WINDOWS, ("summary", "forest")),
    "multitask": Kind(
        "multitask.trainer:MultitaskTrainer", "multitask.recogniser:MultitaskRecogniser", (*_EXTRACTOR, "multitask")
    ),
    "fusion": Kind("fusion.trainer:FusionTrainer", "fusion.recogniser:Fusion", ("fusion",)),
}
OWN_SECTIONS = {section for kind in SYSTEMS.values() for section in kind.sections}


def resolve(target: str) -> Any:
    return resolve_name(f"ivec.systems.{target}")
