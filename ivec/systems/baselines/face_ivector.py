"""The i-vector system on the geometry of the face in place of MFCCs (Nasir et al., section 7.2)."""

from ivec.config.schema import FlatSettings
from ivec.systems.base import face_frontends
from ivec.systems.ivector import IVectorSystem


class FaceIVectorSystem(IVectorSystem):
    verifies_speakers = False

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        return {"frontend.name": "geometry", "frontend.deltas": 1}

    def other_frontend(self, tables: set[str]) -> str | None:
        return face_frontends(tables)
