"""Simulates a face that talks, smiles, blinks and looks about, as a tracker would describe it.

Landmarks are numbered as in CLNF and OpenFace. The axes are the camera's: x runs to the picture's right, y down and
z away from the camera.
"""

from functools import cached_property

import numpy as np

from ivec.corpus.tables.columns import COLUMNS, FACE_RATE, rotations

_FOCAL_PIXELS, _PICTURE_CENTRE = 600, (320, 240)
_LANDMARKS = 68
_SMILE, _OPEN_JAW, _RAISED_BROWS, _FROWN, _BLINK = _EXPRESSIONS = range(5)
# Each row says how much of an action unit the five expressions bring.
_ACTION_UNITS = {
    "AU01": (0, 0, 2.5, 0.5, 0),
    "AU02": (0, 0, 2.5, 0, 0),
    "AU04": (0, 0, 0, 3, 0),
    "AU05": (0, 0, 1, 0, 0),
    "AU06": (2, 0, 0, 0, 0),
    "AU09": (0, 0, 0, 0.7, 0),
    "AU10": (1, 0.5, 0, 0, 0),
    "AU12": (3, 0, 0, 0, 0),
    "AU14": (1, 0, 0, 0, 0),
    "AU15": (0, 0, 0, 2, 0),
    "AU17": (0, 0, 0, 1, 0),
    "AU20": (0.7, 0, 0, 0, 0),
    "AU23": (0, 0, 0, 1.5, 0),
    "AU25": (0.5, 3, 0, 0, 0),
    "AU26": (0, 2, 0, 0, 0),
    "AU28": (0, 0, 0, 1.2, 0),
    "AU45": (0, 0, 0, 0, 3),
}
_LANDMARK_STREAM, _GAZE_STREAM, _ACTION_UNIT_STREAM = range(3)


def _oval(x: float, y: float, width: float, height: float, points: int) -> np.ndarray:
    """Return points on an ellipse, clockwise from the picture's left."""
    angles = 2 * np.pi * np.arange(points) / points
    return np.column_stack([x - width * np.cos(angles), y - height * np.sin(angles)])


def neutral_face() -> np.ndarray:
    """Return the landmarks of a face at rest, in millimetres. The shape is (68, 3)."""
    jaw_angles, across = np.linspace(0, np.pi, 17), np.linspace(-1, 1, 5)
    jaw = np.column_stack([-72 * np.cos(jaw_angles), 104 * np.sin(jaw_angles) - 28])
    brows = [np.column_stack([x + 22 * across, 7 * across**2 - 52]) for x in (-34, 34)]
    nose_bridge = np.column_stack([np.zeros(4), np.linspace(-32, 2, 4)])
    nostrils = np.column_stack([14 * across, 15 - 4 * across**2])
    eyes = [_oval(x, -29, 14, 5.5, points=6) for x in (-32, 32)]
    lips = [_oval(0, 39, 27, 12, points=12), _oval(0, 39, 20, 2.5, points=8)]
    outline = np.vstack([jaw, *brows, nose_bridge, nostrils, *eyes, *lips])
    depth = outline[:, 0] ** 2 / 90 - 15
    depth[27:36] -= [4, 10, 16, 22, 8, 10, 12, 10, 8]  # The nose stands out.
    return np.column_stack([outline, depth])


def _displacements() -> np.ndarray:
    """Return how far each expression, at its fullest, moves each landmark. The shape is (5, 68, 3)."""
    left_corner, right_corner = [48, 60], [54, 64]
    upper_lids, lower_lids = [37, 38, 43, 44], [40, 41, 46, 47]
    chin, lower_lip = list(range(5, 12)), [55, 56, 57, 58, 59, 65, 66, 67]
    brows, inner_left_brow, inner_right_brow = list(range(17, 27)), [20, 21], [22, 23]
    moves = np.zeros((len(_EXPRESSIONS), _LANDMARKS, 3))
    moves[_SMILE, left_corner] = -6, -5, 0
    moves[_SMILE, right_corner] = 6, -5, 0
    moves[_SMILE, lower_lids] = 0, -1, 0
    moves[_OPEN_JAW, chin + lower_lip] = 0, 10, 0
    moves[_RAISED_BROWS, brows] = 0, -6, 0
    moves[_FROWN, inner_left_brow] = 2, 3, 0
    moves[_FROWN, inner_right_brow] = -2, 3, 0
    moves[_FROWN, left_corner + right_corner] = 0, 3, 0
    moves[_BLINK, upper_lids] = 0, 8, 0
    return moves


def smooth_noise(rng: np.random.Generator, rows: int, columns: int, span: int) -> np.ndarray:
    """Return a moving average of white noise over `span` rows, scaled to unit variance."""
    sums = rng.standard_normal((rows + span, columns)).cumsum(axis=0)
    return (sums[span:] - sums[:-span]) / np.sqrt(span)


class Face:
    """Simulates one face over an interview. Each kind of face table is an attribute, with a row per frame.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of the face's shape and movements.
    speaking : ndarray of shape (frames,)
        Whether the person speaks in each frame.
    severity : float
        With a higher value the face smiles and moves less, frowns more, and looks down. The average is 0.
    """

    def __init__(self, rng: np.random.Generator, speaking: np.ndarray, severity: float) -> None:
        rows, liveliness = len(speaking), np.exp(-0.25 * severity)
        self._shape = neutral_face() * rng.normal(1, 0.02, 3) + rng.normal(0, 0.4, (_LANDMARKS, 3))

        # Each expression has an intensity between 0 and about 1 in each frame.
        biases = np.array([-0.5 - 0.6 * severity, 0, -1 - 0.3 * severity, 0.6 * severity - 1])
        logits = 1.5 * (smooth_noise(rng, rows, columns=len(biases), span=FACE_RATE) + biases)
        blinks = smooth_noise(rng, rows, columns=1, span=4) > 1.8
        self._expressions = np.hstack([1 / (1 + np.exp(-logits)), blinks])
        syllables = np.abs(smooth_noise(rng, rows, columns=1, span=4)[:, 0])
        self._expressions[:, _OPEN_JAW] = speaking * syllables * 0.4 * liveliness

        # A pose is three coordinates in millimetres, and then three angles in radians.
        resting_pose = rng.normal([0, 30, 600, 0.05 * severity, 0, 0], [15, 10, 15, 0.03, 0.03, 0.02])
        sway = liveliness * smooth_noise(rng, rows, columns=6, span=2 * FACE_RATE) * [8, 6, 10, 0.06, 0.08, 0.04]
        self.pose = resting_pose + sway

        glances = liveliness * 0.1 * smooth_noise(rng, rows, columns=2, span=FACE_RATE // 2)
        self._gaze_offsets = glances + np.array([0, 0.06 * severity])
        self._seed = int(rng.integers(2**32))

    def _tracking_error(self, stream: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return uniform noise between -0.5 and 0.5, which is the same whichever tables are asked for."""
        return np.random.default_rng([self._seed, stream]).random(shape, np.float32) - 0.5

    @cached_property
    def _rotations(self) -> np.ndarray:
        return rotations(self.pose[:, 3:])

    @cached_property
    def _points(self) -> np.ndarray:
        """Return the landmarks in the camera's axes. The shape is (frames, 3, 68)."""
        shapes = (self._shape + np.tensordot(self._expressions, _displacements(), 1)).transpose(0, 2, 1)
        head_position = self.pose[:, :3, None]
        return self._rotations @ shapes + head_position + self._tracking_error(_LANDMARK_STREAM, shapes.shape)

    @property
    def landmarks3d(self) -> np.ndarray:
        return self._points.reshape(len(self.pose), -1)

    @property
    def landmarks(self) -> np.ndarray:
        pixels = _FOCAL_PIXELS * self._points[:, :2] / self._points[:, 2:] + np.array(_PICTURE_CENTRE)[:, None]
        return pixels.reshape(len(self.pose), -1)

    @property
    def gaze(self) -> np.ndarray:
        """Return a unit vector for each eye, first in the camera's axes and then in the head's."""
        rows = len(self.pose)
        direction = np.column_stack([self._gaze_offsets, -np.ones(rows)])
        in_head = direction[:, None] + 0.04 * self._tracking_error(_GAZE_STREAM, (rows, 2, 3))
        in_head /= np.linalg.norm(in_head, axis=2, keepdims=True)
        in_camera = in_head @ self._rotations.transpose(0, 2, 1)
        return np.hstack([in_camera, in_head]).reshape(rows, -1)

    @property
    def action_units(self) -> np.ndarray:
        """Return an intensity from 0 to 5 for a column that ends in _r, and 0 or 1 for one that ends in _c."""
        names = COLUMNS["action_units"]
        weights = np.transpose([_ACTION_UNITS[name[:4]] for name in names])
        error = 0.6 * self._tracking_error(_ACTION_UNIT_STREAM, (len(self.pose), len(names)))
        intensities = self._expressions @ weights + error
        is_binary = [name.endswith("_c") for name in names]
        return np.where(is_binary, intensities > 1, np.clip(intensities, 0, 5))
