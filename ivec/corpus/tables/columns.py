"""Lists the columns of each kind of table, and finds them under the names that DAIC-WOZ and OpenFace give them."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from ivec.corpus.tables.matrices import Matrix
from ivec.errors import IvecError
from ivec.io.text_tables import simplified

VOICE_RATE, FACE_RATE = 100, 30
"""DAIC-WOZ's tables have this many rows per second."""
OPENFACE = "openface"
HEAD_BYTES = 2**16
"""No header is longer than this."""


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


TRACKING = ["frame", "timestamp", "confidence", "success"]
VOICE_COLUMNS = {
    "covarep": [
        *("F0", "VUV", "NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope", "Rd", "Rd_conf", "creak"),
        *_numbered("MCEP_", 25),
        *_numbered("HMPDM_", 25),
        *_numbered("HMPDD_", 13),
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
"""These are the column of COVAREP's voicing decision, and the columns that mean nothing where it is 0."""

_OPENFACE_HEADINGS = {
    "landmarks": r"x_?67",
    "landmarks3d": r"Z_?67",
    "pose": r"(?i:pose_Rx)",
    "gaze": r"(?i:gaze_0_x)",
    "action_units": r"(?i:AU\d\d_[rc])",
}
_OPENFACE_GAZE = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"]
_NOT_MEASURED = {"", "unnamed0", "time", "timestamp", "frame", "frametime"}


def openface_kinds(head: bytes) -> set[str]:
    """Return the kinds of face table whose columns are in an OpenFace file that begins with these bytes."""
    text = head[:HEAD_BYTES].replace(b"\0", b"").decode("latin-1")
    return {kind for kind, heading in _OPENFACE_HEADINGS.items() if re.search(rf"\b{heading}\b", text)}


def _normalised(name: str) -> str:
    """Letter case is kept only for landmarks, where it tells millimetres (X) from pixels (x)."""
    if re.fullmatch(r"[xyzXYZ]_?\d+", name):
        return name.replace("_", "")
    return simplified(name).removeprefix("pose")


def _column_indices(matrix: Matrix, names: Sequence[str]) -> list[int]:
    """Return the index of each name's column, or -1 where it has none."""
    indices_of: dict[str, list[int]] = {}
    for index, heading in enumerate(matrix.header):
        indices_of.setdefault(_normalised(heading), []).append(index)
    indices = []
    for name in names:
        index, *duplicates = indices_of.get(_normalised(name), [-1])
        if duplicates:
            raise IvecError(f"{matrix.file} has more than one column for {name}. Remove or rename one.")
        indices.append(index)
    return indices


def _select(matrix: Matrix, indices: list[int]) -> np.ndarray:
    """Columns that lie side by side, as they do in files that nobody has edited, are not copied."""
    first, end = indices[0], indices[0] + len(indices)
    if first >= 0 and indices == list(range(first, end)):
        return matrix.values[:, first:end]
    return matrix.values[:, indices]


def _require_width(matrix: Matrix, width: int, expected: int, kind: str) -> None:
    if width != expected:
        raise IvecError(
            f"{matrix.file} has {width} columns, but a {kind} table has {expected}. "
            "Give it the columns that docs/frontends.md lists, or a header that names them right above the numbers."
        )


def voice_rows(matrix: Matrix, kind: str) -> np.ndarray:
    """Return a voice table's columns: by name if its header has all the names, and otherwise in the file's order."""
    indices = _column_indices(matrix, COLUMNS[kind])
    if -1 in indices:
        indices = list(range(matrix.values.shape[1]))
        if matrix.header:
            indices = [index for index in indices if _normalised(matrix.header[index]) not in _NOT_MEASURED]
        _require_width(matrix, len(indices), len(COLUMNS[kind]), kind)
    return _select(matrix, indices)


def face_rows(matrix: Matrix, kind: str, blank: Collection[str] = ()) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's time, whether the face was tracked in it, and its values in the order of CLNF's columns.

    The columns named in `blank` are set to 0, and the file need not have them.
    """
    names = COLUMNS[kind]
    if not matrix.header:
        _require_width(matrix, matrix.values.shape[1], len(TRACKING + names), kind)
        matrix = matrix._replace(header=TRACKING + names)
    time, success, face_id, lower_case_z = _column_indices(matrix, ["timestamp", "success", "face_id", "z67"])
    if lower_case_z >= 0 and kind.startswith("landmarks"):  # Lower case means pixels, and pixels have no depth.
        raise IvecError(
            f"{matrix.file} has headings in a changed letter case: x_0 is in pixels, X_0 in mm. Restore them."
        )
    if time < 0 or success < 0:
        raise IvecError(f"{matrix.file} lacks the column timestamp or success. Use the file as the tracker wrote it.")
    tracked = matrix.values[:, success] > 0
    faces = len(np.unique(matrix.values[tracked, face_id])) if face_id >= 0 else 1
    if faces > 1:
        raise IvecError(f"{matrix.file} follows {faces} faces. Keep only the rows of the participant's face_id.")
    source = _as_clnf_gaze(matrix) if kind == "gaze" else matrix
    indices = _column_indices(source, names)
    missing = [name for name, index in zip(names, indices, strict=True) if index < 0 and name not in blank]
    if missing:
        remedy = "Use the file as the tracker wrote it."
        if kind in ("gaze", "action_units"):
            remedy = (
                "Run OpenFace again with all its outputs. Only a model that is trained with the front-end's option "
                f"blank = {missing} does without them."
            )
        raise IvecError(f"{matrix.file} lacks {len(missing)} column(s), such as {missing[0]}. {remedy}")
    values = _select(source, indices)
    if blank:
        values = np.where([name in blank for name in names], np.float32(0), values)
    return matrix.values[:, time].astype(float), tracked, values


def rotations(angles: np.ndarray) -> np.ndarray:
    """Return the matrix from the head's axes to the camera's for each row of Rx, Ry and Rz, in OpenFace's order."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("XYZ", angles).as_matrix()


def _as_clnf_gaze(matrix: Matrix) -> Matrix:
    """OpenFace's single file has the gaze only in the camera's axes; the pose gives it in the head's."""
    gaze_indices = _column_indices(matrix, _OPENFACE_GAZE)
    angle_indices = _column_indices(matrix, ["Rx", "Ry", "Rz"])
    if -1 in gaze_indices:
        return matrix
    gaze = _select(matrix, gaze_indices)
    if -1 not in angle_indices:
        angles = _select(matrix, angle_indices)
        known = np.isfinite(angles).all(axis=1, keepdims=True)
        in_head = np.einsum("nji,nej->nei", rotations(np.where(known, angles, 0)), gaze.reshape(-1, 2, 3))
        gaze = np.hstack([gaze, np.where(known, in_head.reshape(-1, 6), np.nan)], dtype=np.float32)
    return Matrix(matrix.file, COLUMNS["gaze"][: gaze.shape[1]], gaze)
