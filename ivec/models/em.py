"""The loop of expectation-maximisation (EM), which logs its objective and can resume after an interruption."""

import time
from collections.abc import Callable
from pathlib import Path

from ivec.io import hdf5
from ivec.progress import log, track


def run_em[Model](
    title: str,
    model_class: type[Model],
    initialise: Callable[[], Model],
    iterate: Callable[[Model, int], tuple[Model, float]],
    iterations: int,
    checkpoint: Path | None = None,
) -> tuple[Model, list[float]]:
    """Initialise a model and improve it by EM.

    Parameters
    ----------
    title : str
        The name of the model in the progress bar and the log.
    model_class : type
        The dataclass that the checkpoint holds.
    initialise : callable
        Returns the first model.
    iterate : callable
        Takes a model and the iteration's number from 0. Returns the next model and the given one's objective.
    iterations : int
    checkpoint : Path, optional
        The model is saved in this file between iterations, and a later call resumes from there.

    Returns
    -------
    model
    objectives : list of float
        The objective before each iteration.
    """
    objectives: list[float] = []
    model = None
    if checkpoint and checkpoint.exists():
        with hdf5.reading(checkpoint) as file:
            model, objectives = hdf5.get(file, "content", model_class), hdf5.get(file, "objectives", list[float])
        log.info("%s: going on after iteration %d", title, len(objectives))
    remaining = range(-1 if model is None else len(objectives), iterations)  # Step -1 is the initialisation.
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
