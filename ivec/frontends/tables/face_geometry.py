"""Distances and areas of a face, after section 5.4 of Nasir et al. The choice of points is this project's.

Landmarks are numbered from 0 as in OpenFace. Right and left are the person's own.
"""

import numpy as np

_BLOCK = 2048  # This many frames stay in the processor's cache.

WIDTH = (0, 16)
OUTLINE = (*range(17), *range(26, 16, -1))

DISTANCES = {
    "right brow to eye": (19, 37),
    "left brow to eye": (24, 44),
    "between the brows": (21, 22),
    "right eye's opening": (37, 41),
    "left eye's opening": (44, 46),
    "mouth's width": (48, 54),
    "mouth's opening": (62, 66),
    "lips' height": (51, 57),
    "nose to chin": (33, 8),
    "right eye to mouth": (36, 48),
    "left eye to mouth": (45, 54),
}
_PAIRED = {
    "outer lid": ((17, 18, 19, 37, 36), (26, 25, 24, 44, 45)),
    "inner lid": ((19, 20, 21, 39, 38, 37), (24, 23, 22, 42, 43, 44)),
    "eye": ((36, 37, 38, 39, 40, 41), (45, 44, 43, 42, 47, 46)),
    "temple": ((0, 17, 36, 2, 1), (16, 26, 45, 14, 15)),
    "side of the nose": ((39, 27, 28, 29, 30, 31), (42, 27, 28, 29, 30, 35)),
    "under the eye": ((36, 41, 40, 39, 31), (45, 46, 47, 42, 35)),
    "upper cheek": ((2, 36, 31), (14, 45, 35)),
    "lower cheek": ((2, 31, 48, 4, 3), (14, 35, 54, 12, 13)),
    "jaw": ((4, 48, 6, 5), (12, 54, 10, 11)),
    "chin": ((48, 59, 58, 57, 8, 7, 6), (54, 55, 56, 57, 8, 9, 10)),
    "above the lip": ((31, 32, 33, 51, 50, 49, 48), (35, 34, 33, 51, 52, 53, 54)),
}


def _paired_areas() -> dict[str, tuple[int, ...]]:
    areas: dict[str, tuple[int, ...]] = {}
    for name, (right, left) in _PAIRED.items():
        areas[f"{name}, right"] = right
        areas[f"{name}, left"] = left
    return areas


AREAS = {
    **_paired_areas(),
    "between the eyes": (21, 22, 42, 27, 39),
    "upper lip": (*range(48, 55), *range(64, 59, -1)),
    "open mouth": tuple(range(60, 68)),
    "lower lip": (48, 60, 67, 66, 65, 64, *range(54, 60)),
}


def geometry(landmarks: np.ndarray) -> np.ndarray:
    """Return the distances over each frame's face width, and then the areas over the mean face area.

    Parameters
    ----------
    landmarks
        For each frame, the 68 x coordinates and then the 68 y coordinates.
    """
    columns = np.concatenate([_measure(landmarks[row : row + _BLOCK]) for row in range(0, len(landmarks), _BLOCK)])
    columns[:, len(DISTANCES) :] /= columns[:, -1].mean()
    return columns[:, :-1].astype(np.float32)


def _measure(landmarks: np.ndarray) -> np.ndarray:
    """Return the distances over the width, the areas, and last the outline's area."""
    x, y = np.ascontiguousarray(landmarks.T, float).reshape(2, -1, len(landmarks))

    def distance(first: int, second: int) -> np.ndarray:
        return np.hypot(x[first] - x[second], y[first] - y[second])

    def area(corners: tuple[int, ...]) -> np.ndarray:
        edges = zip(corners, (*corners[1:], corners[0]), strict=True)
        return np.abs(sum(x[first] * y[second] - x[second] * y[first] for first, second in edges)) / 2

    width = distance(*WIDTH)
    distances = [distance(*ends) / width for ends in DISTANCES.values()]
    areas = [area(corners) for corners in AREAS.values()]
    return np.transpose([*distances, *areas, area(OUTLINE)])
