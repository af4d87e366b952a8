"""EM that goes on from its last finished iteration."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ivec import hdf5
from ivec.progress import log, track

Model = TypeVar("Model")
FILE = "model.h5"


def run_em(
    folder: Path,
    title: str,
    kind: type[Model],
    start: Callable[[], Model],
    iterate: Callable[[Model, int], tuple[Model, float]],
    iterations: int,
) -> list[float]:
    """Leaves the model in the folder's FILE, and returns the objective before each iteration."""
    path, model, curve = folder / FILE, None, []
    if path.exists():
        with hdf5.reading(path) as file:
            model, curve = hdf5.get(file, "content", kind), hdf5.get(file, "curve", list[float])
        log.info("%s: going on after iteration %d", title, len(curve))
    steps = range(-1 if model is None else len(curve), iterations)
    for iteration in track(steps, title, len(steps)):
        started = time.perf_counter()
        if model is None:
            model, outcome = start(), "start"
        else:
            model, objective = iterate(model, iteration)
            curve.append(objective)
            outcome = f"iteration {iteration + 1}, objective {objective:.5f} per frame"
        hdf5.save(path, model, curve=curve)
        log.debug("%s: %s, %.3f s", title, outcome, time.perf_counter() - started)
    return curve
