"""The systems, by the names that `--system` takes. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ivec.systems.base import System

SYSTEMS = {
    "ivector": "ivec.systems.ivector:IVectorSystem",
    "face-ivector": "ivec.systems.baselines.face_ivector:FaceIVectorSystem",
    "extractor": "ivec.systems.ivector:ExtractorSystem",
    "window-svm": "ivec.systems.baselines.svms:WindowSvmSystem",
    "session-svm": "ivec.systems.baselines.svms:SessionSvmSystem",
    "face-svm": "ivec.systems.baselines.svms:FaceSvmSystem",
    "forest": "ivec.systems.baselines.forest:ForestSystem",
    "multitask": "ivec.systems.baselines.multitask.system:MultitaskSystem",
    "embedding": "ivec.systems.embedding:EmbeddingSystem",
    "fusion": "ivec.systems.baselines.fusion:FusionSystem",
}


def system_class(name: str) -> type[System]:
    return resolve_name(SYSTEMS[name])
