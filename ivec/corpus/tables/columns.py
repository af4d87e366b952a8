"""The columns of each kind of table, and finding them under the names that DAIC-WOZ and OpenFace give them."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from ivec.corpus.tables.matrices import Matrix
from ivec.errors import IvecError
from ivec.io.text_tables import simplified

VOICE_RATE, FACE_RATE = 100, 30
"""Rows per second in DAIC-WOZ."""
OPENFACE = "openface"
HEAD_BYTES = 2**16
"""Enough for any header."""


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


TRACKING = ["frame", "timestamp", "confidence", "success"]
VOICE_COLUMNS = {
    "covarep": [
        *("F0", "VUV", "NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope", "Rd", "Rd_conf", "creak"),
        *(*_numbered("MCEP_", 25), *_numbered("HMPDM_", 25), *_numbered("HMPDD_", 13)),
    ],
    "formant": ["F1", "F2", "F3", "F4", "F5"],
}
FACE_COLUMNS = {
    "landmarks": [name for axis in "xy" for name in _numbered(axis, 68)],
    "landmarks3d": [name for axis in "XYZ" for name in _numbered(axis, 68)],
    "pose": ["Tx", "Ty", "Tz", "Rx", "Ry", "Rz"],
    "gaze": [f"{axis}_{eye}" for eye in ("0", "1", "h0", "h1") for axis in "xyz"],
    "action_units": [
        *(f"AU{unit:02d}_r" for unit in (1, 2, 4, 5, 6, 9, 10, 12, 14, 15, 17, 20, 25, 26)),
        *(f"AU{unit:02d}_c" for unit in (4, 12, 15, 23, 28, 45)),
    ],
}
COLUMNS = VOICE_COLUMNS | FACE_COLUMNS
VUV, VOICED_ONLY = 1, [0, *range(2, 9)]
"""COVAREP's voicing decision, and the columns that mean nothing where it is 0."""

_OPENFACE_SIGNS = {
    "landmarks": r"x_?67",
    "landmarks3d": r"Z_?67",
    "pose": r"(?i:pose_Rx)",
    "gaze": r"(?i:gaze_0_x)",
    "action_units": r"(?i:AU\d\d_[rc])",
}
_OPENFACE_GAZE = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"]
_NOT_MEASURED = {"", "unnamed0", "time", "timestamp", "frame", "frametime"}


def openface_kinds(head: bytes) -> set[str]:
    """Those whose columns OpenFace wrote into a file that begins so."""
    text = head[:HEAD_BYTES].replace(b"\0", b"").decode("latin-1")
    return {kind for kind, sign in _OPENFACE_SIGNS.items() if re.search(rf"\b{sign}\b", text)}


def _key(name: str) -> str:
    """Letter case tells a landmark in millimetres from one in pixels, and nothing else."""
    if re.fullmatch(r"[xyzXYZ]_?\d+", name):
        return name.replace("_", "")
    return simplified(name).removeprefix("pose")


def _places(matrix: Matrix, names: Sequence[str]) -> list[int]:
    """The column of each name, or -1."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(matrix.header):
        places.setdefault(_key(name), []).append(place)
    found = [places.get(_key(name), [-1]) for name in names]
    if repeated := [name for name, own in zip(names, found, strict=True) if len(own) > 1]:
        raise IvecError(f"{matrix.file} has more than one column for {repeated[0]}. Remove or rename one.")
    return [own[0] for own in found]


def _take(matrix: Matrix, places: list[int]) -> np.ndarray:
    """A view where the columns lie side by side, as they do in files that nobody has edited."""
    first, end = places[0], places[0] + len(places)
    return matrix.values[:, first:end] if first >= 0 and places == [*range(first, end)] else matrix.values[:, places]


def _require_width(matrix: Matrix, found: int, wanted: int, kind: str) -> None:
    if found != wanted:
        raise IvecError(
            f"{matrix.file} has {found} columns, but a {kind} table has {wanted}. "
            "Give it the columns that docs/tables.md lists, or a header that names them right above the numbers."
        )


def voice_rows(matrix: Matrix, kind: str) -> np.ndarray:
    """By name where a header has all the names, and otherwise in the file's order."""
    places = _places(matrix, COLUMNS[kind])
    if -1 in places:
        width = matrix.values.shape[1]
        places = [at for at in range(width) if not matrix.header or _key(matrix.header[at]) not in _NOT_MEASURED]
        _require_width(matrix, len(places), len(COLUMNS[kind]), kind)
    return _take(matrix, places)


def face_rows(matrix: Matrix, kind: str, blank: Collection[str] = ()) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's time, whether it was tracked, and CLNF's columns. Those in `blank` are 0, and need not exist."""
    names = COLUMNS[kind]
    if not matrix.header:
        _require_width(matrix, matrix.values.shape[1], len(TRACKING + names), kind)
        matrix = matrix._replace(header=TRACKING + names)
    time, success, face, depth = _places(matrix, ["timestamp", "success", "face_id", "z67"])
    if depth >= 0 and kind.startswith("landmarks"):  # pixels have no depth
        raise IvecError(
            f"{matrix.file} has headings in a changed letter case: x_0 is in pixels, X_0 in mm. Restore them."
        )
    if min(time, success) < 0:
        raise IvecError(f"{matrix.file} lacks the column timestamp or success. Use the file as the tracker wrote it.")
    tracked = matrix.values[:, success] > 0
    if face >= 0 and len(faces := np.unique(matrix.values[tracked, face])) > 1:
        raise IvecError(f"{matrix.file} follows {len(faces)} faces. Keep only the rows of the participant's face_id.")
    source = _as_clnf_gaze(matrix) if kind == "gaze" else matrix
    places = _places(source, names)
    if lacking := [name for name, place in zip(names, places, strict=True) if place < 0 and name not in blank]:
        remedy = "Use the file as the tracker wrote it"
        if kind in ("gaze", "action_units"):
            remedy = f"Run OpenFace with all its outputs, or train with the front-end's option blank = {lacking}"
        raise IvecError(f"{matrix.file} lacks {len(lacking)} column(s), such as {lacking[0]}. {remedy}.")
    values = _take(source, places)
    if blank:
        values = np.where([name in blank for name in names], np.float32(0), values)
    return matrix.values[:, time].astype(float), tracked, values


def rotations(angles: np.ndarray) -> np.ndarray:
    """From the head's axes to the camera's, for each row of Rx, Ry and Rz. OpenFace multiplies in that order."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("XYZ", angles).as_matrix()


def _as_clnf_gaze(matrix: Matrix) -> Matrix:
    """OpenFace's single file has the gaze only in the camera's axes; the pose gives it in the head's."""
    places, angles = _places(matrix, _OPENFACE_GAZE), _places(matrix, COLUMNS["pose"][3:])
    if -1 in places:
        return matrix
    gaze = _take(matrix, places)
    if -1 not in angles:
        turns = _take(matrix, angles)
        known = np.isfinite(turns).all(axis=1, keepdims=True)
        in_head = np.einsum("nji,nej->nei", rotations(np.where(known, turns, 0)), gaze.reshape(-1, 2, 3))
        gaze = np.hstack([gaze, np.where(known, in_head.reshape(-1, 6), np.nan)], dtype=np.float32)
    return Matrix(matrix.file, COLUMNS["gaze"][: gaze.shape[1]], gaze)
