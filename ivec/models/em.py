"""The loop of expectation-maximisation, which logs its objective and goes on from its last finished iteration."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ivec.io import hdf5
from ivec.progress import log, track

Model = TypeVar("Model")


def run_em(
    title: str,
    kind: type[Model],
    initialise: Callable[[], Model],
    iterate: Callable[[Model, int], tuple[Model, float]],
    iterations: int,
    checkpoint: Path | None = None,
) -> tuple[Model, list[float]]:
    """Return the trained model, and the objective before each iteration.

    With `checkpoint`, the model is saved in that file between iterations, and a later call goes on from there.
    """
    objectives: list[float] = []
    model = None
    if checkpoint and checkpoint.exists():
        with hdf5.reading(checkpoint) as file:
            model, objectives = hdf5.get(file, "content", kind), hdf5.get(file, "objectives", list[float])
        log.info("%s: going on after iteration %d", title, len(objectives))
    remaining = range(-1 if model is None else len(objectives), iterations)  # -1 is the initialisation
    for iteration in track(remaining, title, len(remaining)):
        started = time.perf_counter()
        if model is None:
            model, outcome = initialise(), "start"
        else:
            model, objective = iterate(model, iteration)
            objectives.append(objective)
            outcome = f"iteration {iteration + 1}, objective {objective:.5f} per frame"
        if checkpoint and iteration + 1 < iterations:
            hdf5.save(checkpoint, model, objectives=objectives)
        log.debug("%s: %s, %.3f s", title, outcome, time.perf_counter() - started)
    assert model is not None
    return model, objectives
