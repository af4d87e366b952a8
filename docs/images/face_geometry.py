"""Draws face-geometry.png on the demo corpus's synthetic face: python docs/images/face_geometry.py"""

from pathlib import Path

import matplotlib.pyplot as plt

from ivec.corpus.demo.face import neutral_face
from ivec.frontends.tables.face_geometry import AREAS, DISTANCES, OUTLINE, WIDTH

FEATURES = [range(17), range(17, 22), range(22, 27), range(27, 31), range(31, 36)]
FEATURES += [[*range(first, end), first] for first, end in ((36, 42), (42, 48), (48, 60), (60, 68))]
# Where a number would hide another, or lie outside its area.
LABEL_AT = {5: (-14, 39), 6: (0.5, 46), 7: (0.5, 34), 8: (0, 62), 34: (-8, 31.5), 35: (0, 39), 36: (8, 46.5)}


def main() -> None:
    points = neutral_face()[:, :2]
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
    for axes, title in ((left, "Distances, over the dashed width"), (right, "Areas, over the outline's mean area")):
        axes.plot(*points.T, ".", color="0.35", markersize=3)
        axes.set(title=title, aspect="equal", ylim=(80, -58))
        axes.axis("off")
    for feature in FEATURES:
        left.plot(*points[list(feature)].T, color="0.75", linewidth=1, zorder=0)
    left.plot(*points[list(WIDTH)].T, "--", color="0.4", linewidth=0.8)
    right.fill(*points[list(OUTLINE)].T, fill=False, linewidth=1.5)
    for column, corners in enumerate([*DISTANCES.values(), *AREAS.values()]):
        own = points[list(corners)]
        place = LABEL_AT.get(column, own.mean(axis=0))
        if len(own) == 2:
            left.plot(*own.T, color=f"C{column}", linewidth={6: 8, 7: 4}.get(column, 2), solid_capstyle="butt")
            left.text(*place, f" {column}", color=f"C{column}", va="bottom", weight="bold")
        else:
            colour = plt.get_cmap("Set3")((column - len(DISTANCES)) // 2 % 12 if column < 33 else column % 4)
            right.fill(*own.T, facecolor=colour, edgecolor="0.4", linewidth=0.6, zorder=0)
            right.text(*place, str(column), ha="center", va="center", size=8)
    figure.savefig(Path(__file__).with_name("face-geometry.png"), dpi=90)


if __name__ == "__main__":
    main()
