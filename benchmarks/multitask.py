"""How fast the multitask network trains, on synthetic arrays of DAIC-WOZ's size: 107 interviews of 7 to 33 minutes.

    python benchmarks/multitask.py [--full [--device cuda]]

The plain LSTM is PyTorch's, with the same sizes, batch and optimiser, on sessions padded to the authors' lengths.
Both sides train a single-task encoder, and both flush denormals.
"""

import argparse
import math
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import nn

from ivec import parallel
from ivec.models.network.learning import Split
from ivec.models.network.prediction import Predictor
from ivec.models.network.training import NetworkTrainer
from ivec.parallel.devices import device, on_device, one_thread
from ivec.systems.baselines.multitask.settings import MultitaskSystemSettings
from ivec.systems.baselines.multitask.streams import PUBLISHED_SIZES, input_streams

SESSIONS, CPU = 107, torch.device("cpu")
STREAMS = {  # dimensions, and the steps that the authors pad to
    "pose": (6, 6500),
    "gaze": (12, 6500),
    "action-units": (20, 6500),
    "covarep": (74, 22_000),
    "formant": (5, 20_000),
    "words": (384, 400),
}
SETTINGS = MultitaskSystemSettings(system="multitask")
ROWS = np.arange(SESSIONS)
rng = np.random.default_rng(0)
SCORES = np.clip(rng.gamma(1.5, 4.5, SESSIONS), 0, 24).round()
MINUTES = np.clip(rng.gamma(12, 16 / 12, SESSIONS), 7, 33)


def authors_steps(name):
    dims, longest = STREAMS[name]
    noise = rng.standard_normal((longest, dims), np.float32)
    return [noise[: round(longest * minutes / 33)] for minutes in MINUTES]


def default_steps(stream):
    """Pool all the frames that the authors' steps are picked from. Each speaker has a mean, which the score shifts."""
    dims, longest = STREAMS[stream.spec]
    stepper, direction = stream.stepper(SETTINGS.multitask), rng.normal(size=dims) / np.sqrt(dims)
    longest *= round(PUBLISHED_SIZES[stream.spec].seconds * stepper.frames) or 1
    noise, sessions = rng.standard_normal((2 * longest, dims), np.float32), []
    for minutes, signal in zip(MINUTES, (SCORES - SCORES.mean()) / SCORES.std(), strict=True):
        level = (0.5 * rng.normal(size=dims) + 0.5 * signal * direction).astype(np.float32)
        sessions.append(stepper(noise[rng.integers(longest) :][: round(longest * minutes / 33)] + level))
    return sessions


def trainer(streams, options, rows=ROWS, folder=Path()):
    selected = [[sessions[row] for row in rows] for sessions in streams]
    return NetworkTrainer(selected, SCORES[rows], (0, 24), options, seed=0, device=device(), folder=folder)


def our_epoch(name, sessions, options):
    split = Split(ROWS, ROWS[:0])
    encoder = trainer([sessions], options).encoder_trainer(0, PUBLISHED_SIZES[name].units, "single-task", split, [0])

    def epoch():
        with one_thread(CPU):
            encoder.train_epoch(1)

    return epoch


def plain_epoch(name, sessions):
    (dims, longest), units = STREAMS[name], PUBLISHED_SIZES[name].units
    layers = nn.ModuleList(nn.LSTM(*pair) for pair in zip([dims, *units], units, strict=False))
    head = nn.Sequential(nn.Linear(units[-1], 32), nn.ReLU(), nn.Linear(32, 1))
    optimiser = torch.optim.Adam([*layers.parameters(), *head.parameters()], fused=True)

    def epoch():
        for rows in np.array_split(ROWS, math.ceil(SESSIONS / SETTINGS.multitask.batch)):
            values = torch.zeros(longest, len(rows), dims)
            for place, row in enumerate(rows):
                values[-len(sessions[row]) :, place] = torch.from_numpy(sessions[row])
            for layer in layers:
                values = layer(values)[0]
            optimiser.zero_grad()
            nn.functional.mse_loss(head(values[-1])[:, 0], torch.from_numpy(SCORES[rows]).float()).backward()
            optimiser.step()

    return epoch


def seconds(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def side_by_side(epochs):
    list(parallel.thread_map(lambda epoch: epoch(), epochs))


def show(title, plain, same, default):
    print(
        f"{title:<24}{plain:>8.2f}{same:>9.2f} ({plain / same:4.1f}x){default:>9.2f} ({plain / default:5.1f}x)",
        flush=True,
    )


def epochs():
    options, work, alone = SETTINGS.multitask.network, [], []
    print(f"{'Seconds an epoch':<24}{'plain':>8}{'same lengths':>17}{'default steps':>18}")
    for stream in input_streams(SETTINGS):
        name, sessions = stream.spec, authors_steps(stream.spec)
        same = our_epoch(name, sessions, replace(options, max_chunks=0))
        work.append((plain_epoch(name, sessions), same, our_epoch(name, default_steps(stream), options)))
        work[-1][2]()  # This warms PyTorch up, whose first use of an LSTM is slow.
        with one_thread(CPU):
            alone.append([seconds(work[-1][0], time.process_time)])
        alone[-1] += [seconds(epoch, time.process_time) for epoch in work[-1][1:]]
        show(name, *alone[-1])
    show("in all, CPU of one core", *np.sum(alone, axis=0))
    # The plain LSTM has PyTorch's threads; ours run side by side, the longest first.
    plain, *ours = zip(*(work[place] for place in np.argsort(np.array(alone)[:, 1])[::-1]), strict=True)
    together = [seconds(partial(side_by_side, variant)) for variant in ours]
    torch.set_num_threads(parallel.allowed_cores())
    torch.set_flush_denormal(True)
    show(f"in all, wall on {parallel.allowed_cores()} cores", sum(map(seconds, plain)), *together)
    torch.set_flush_denormal(False)


def full():
    """Time stage 6: the choice of forms and epochs, the ensemble, and the calibration folds with their scores."""
    started, cpu, options = time.perf_counter(), time.process_time(), SETTINGS.multitask

    def reached(step):
        print(f"{step}: {time.perf_counter() - started:.0f} s, {time.process_time() - cpu:.0f} s of CPU", flush=True)

    streams = list(map(default_steps, input_streams(SETTINGS)))
    reached("Frames made and pooled")
    with tempfile.TemporaryDirectory() as scratch:
        splits = [
            Split(ROWS[ROWS % options.folds != fold], ROWS[fold :: options.folds]) for fold in range(options.folds)
        ]
        units = [stream.units(options) for stream in input_streams(SETTINGS)]
        architecture = trainer(streams, options.network, folder=Path(scratch, "architecture")).choose(units, splits)
        reached("Forms and epochs chosen")
        for name, form, choice in zip(STREAMS, architecture.forms, architecture.encoders, strict=True):
            print(f"  {name}: {form}, {choice.epochs} of {len(choice.skills)} epochs, RMSE {choice.figure:.2f}")
        fusion = architecture.fusion
        print(f"  fusion: {fusion.epochs} of {len(fusion.skills)} epochs, RMSE {fusion.figure:.2f}")
        trainer(streams, options.network, folder=Path(scratch, "whole")).fit(architecture, options.seeds)
        reached(f"{options.seeds} seeds fitted")
        for fold in range(count := SETTINGS.calibration.folds):
            ensemble = trainer(streams, options.network, ROWS[ROWS % count != fold], Path(scratch, str(fold))).fit(
                architecture, 1
            )
            Predictor(ensemble, device())([sessions[fold::count] for sessions in streams])
        reached("Calibration folds fitted, and all done")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="time the whole default training in place of an epoch")
    parser.add_argument("--device", default="cpu", help="where --full trains: cpu or cuda")
    arguments = parser.parse_args()
    with on_device(arguments.device if arguments.full else "cpu"):
        full() if arguments.full else epochs()
