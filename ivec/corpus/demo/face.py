"""A synthetic face that talks, smiles, blinks and looks about, as a tracker would describe it."""

from functools import cached_property

import numpy as np

from ivec.corpus.tables.columns import COLUMNS, FACE_RATE, rotations

_FOCAL_PIXELS, _CENTRE = 600, (320, 240)
_UNITS = {  # how much of each action unit a smile, an open jaw, raised brows and a frown bring
    "AU01": (0, 0, 2.5, 0.5), "AU02": (0, 0, 2.5, 0), "AU04": (0, 0, 0, 3), "AU05": (0, 0, 1, 0),
    "AU06": (2, 0, 0, 0), "AU09": (0, 0, 0, 0.7), "AU10": (1, 0.5, 0, 0), "AU12": (3, 0, 0, 0),
    "AU14": (1, 0, 0, 0), "AU15": (0, 0, 0, 2), "AU17": (0, 0, 0, 1), "AU20": (0.7, 0, 0, 0),
    "AU23": (0, 0, 0, 1.5), "AU25": (0.5, 3, 0, 0), "AU26": (0, 2, 0, 0), "AU28": (0, 0, 0, 1.2),
}  # fmt: skip


def _oval(x: float, y: float, width: float, height: float, points: int) -> np.ndarray:
    """Clockwise from the picture's left."""
    angles = 2 * np.pi * np.arange(points) / points
    return np.c_[x - width * np.cos(angles), y - height * np.sin(angles)]


def neutral_face() -> np.ndarray:
    """(68, 3) in millimetres: x to the picture's right, y down and z away from the camera."""
    jaw, five = np.linspace(0, np.pi, 17), np.linspace(-1, 1, 5)
    flat = np.vstack(
        [
            np.c_[-72 * np.cos(jaw), 104 * np.sin(jaw) - 28],
            *(np.c_[x + 22 * five, 7 * five**2 - 52] for x in (-34, 34)),
            np.c_[np.zeros(4), np.linspace(-32, 2, 4)],
            np.c_[14 * five, 15 - 4 * five**2],
            *(_oval(x, -29, 14, 5.5, 6) for x in (-32, 32)),
            _oval(0, 39, 27, 12, 12),
            _oval(0, 39, 20, 2.5, 8),
        ]
    )
    depth = flat[:, 0] ** 2 / 90 - 15
    depth[27:36] -= [4, 10, 16, 22, 8, 10, 12, 10, 8]
    return np.c_[flat, depth]


def _movements() -> np.ndarray:
    """(5, 68, 3): what a full smile, open jaw, raising of the brows, frown and blink add."""
    smile, jaw, brows, frown, blink = moves = np.zeros((5, 68, 3))
    smile[[48, 60], :2], smile[[54, 64], :2], smile[[40, 41, 46, 47], 1] = (-6, -5), (6, -5), -1
    jaw[[*range(5, 12), *range(55, 60), 65, 66, 67], 1] = 10
    brows[17:27, 1] = -6
    frown[[20, 21], :2], frown[[22, 23], :2], frown[[48, 54, 60, 64], 1] = (2, 3), (-2, 3), 3
    blink[[37, 38, 43, 44], 1] = 8
    return moves


def drift(rng: np.random.Generator, rows: int, columns: int, span: int) -> np.ndarray:
    """Noise of unit variance that changes over `span` rows."""
    sums = rng.standard_normal((rows + span, columns)).cumsum(axis=0)
    return (sums[span:] - sums[:-span]) / np.sqrt(span)


class Face:
    """One with more `gloom` smiles and moves less, frowns more, and looks down. Each kind of table is a property."""

    def __init__(self, rng: np.random.Generator, speaking: np.ndarray, gloom: float) -> None:
        rows, liveliness = len(speaking), np.exp(-0.25 * gloom)
        self._shape = neutral_face() * rng.normal(1, 0.02, 3) + rng.normal(0, 0.4, (68, 3))
        urges = drift(rng, rows, 4, FACE_RATE) + np.array([-0.5 - 0.6 * gloom, 0, -1 - 0.3 * gloom, 0.6 * gloom - 1])
        self._actions = np.c_[1 / (1 + np.exp(-1.5 * urges)), drift(rng, rows, 1, 4) > 1.8]
        self._actions[:, 1] = speaking * np.abs(drift(rng, rows, 1, 4)[:, 0]) * 0.4 * liveliness
        rest = rng.normal([0, 30, 600, 0.05 * gloom, 0, 0], [15, 10, 15, 0.03, 0.03, 0.02])
        self.pose = rest + liveliness * drift(rng, rows, 6, 2 * FACE_RATE) * [8, 6, 10, 0.06, 0.08, 0.04]
        self._glance = liveliness * 0.1 * drift(rng, rows, 2, FACE_RATE // 2) + [0, 0.06 * gloom]
        self._seed = int(rng.integers(2**32))

    def _jitter(self, purpose: int, shape: tuple[int, ...]) -> np.ndarray:
        """The tracker's error, which is the same whichever tables are asked for."""
        return np.random.default_rng([self._seed, purpose]).random(shape, np.float32) - 0.5

    @cached_property
    def _rotations(self) -> np.ndarray:
        return rotations(self.pose[:, 3:])

    @cached_property
    def _points(self) -> np.ndarray:
        """(rows, 3, 68) in the camera's axes."""
        shapes = (self._shape + np.tensordot(self._actions, _movements(), 1)).transpose(0, 2, 1)
        return self._rotations @ shapes + self.pose[:, :3, None] + self._jitter(0, shapes.shape)

    @property
    def landmarks3d(self) -> np.ndarray:
        return self._points.reshape(len(self.pose), -1)

    @property
    def landmarks(self) -> np.ndarray:
        pixels = _FOCAL_PIXELS * self._points[:, :2] / self._points[:, 2:] + np.array(_CENTRE)[:, None]
        return pixels.reshape(len(self.pose), -1)

    @property
    def gaze(self) -> np.ndarray:
        rows = len(self.pose)
        eyes = np.c_[self._glance, -np.ones(rows)][:, None] + 0.04 * self._jitter(1, (rows, 2, 3))
        eyes /= np.linalg.norm(eyes, axis=2, keepdims=True)
        return np.hstack([eyes @ self._rotations.transpose(0, 2, 1), eyes]).reshape(rows, -1)

    @property
    def action_units(self) -> np.ndarray:
        names = COLUMNS["action_units"]
        weights = [(*_UNITS[name[:4]], 0) if name[:4] in _UNITS else (0, 0, 0, 0, 3) for name in names]
        units = self._actions @ np.transpose(weights) + 0.6 * self._jitter(2, (len(self.pose), len(names)))
        return np.where([name.endswith("_c") for name in names], units > 1, np.clip(units, 0, 5))
