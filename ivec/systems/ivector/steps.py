"""The work of each of the i-vector system's steps. `trainer.py` says what each depends on."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ivec import hdf5
from ivec.frontends.features import Features, Item
from ivec.models.extractor import Extractor
from ivec.models.gmm import Gmm, GmmTrainer
from ivec.models.sizes import check_gaussians, check_rank
from ivec.models.total_variability import TotalVariabilityTrainer
from ivec.models.vectors import Groups, Normaliser
from ivec.systems.ivector import shards
from ivec.systems.ivector.backend import Backend, fit_backend
from ivec.systems.ivector.checkpoints import FILE, run_em
from ivec.systems.ivector.recogniser import IVectorRecogniser, middles
from ivec.systems.shape import Evidence

if TYPE_CHECKING:
    from ivec.systems.ivector.trainer import IVectorTrainer


def train_ubm(trainer: "IVectorTrainer", folder: Path) -> list[float]:
    options = trainer.settings.ubm
    frames = shards.sample_frames(trainer.features, trainer.items, options.frames)
    check_gaussians(options.num_gauss, len(frames), "ubm.num_gauss")
    em = GmmTrainer(frames, trainer.settings.seed)
    return run_em(folder, "UBM", Gmm, lambda: em.grow(options.num_gauss), em.iterate, options.iterations)


def align(trainer: "IVectorTrainer", features: Features, step: int, folder: Path) -> None:
    ubm = hdf5.load(trainer.ubm.path(FILE), Gmm)
    shards.write_alignments(
        folder, features, partial(ubm.align, min_posterior=trainer.settings.ubm.min_posterior, step=step)
    )


def train_extractor(trainer: "IVectorTrainer", folder: Path) -> list[float]:
    options, ubm = trainer.settings.tv, hdf5.load(trainer.ubm.path(FILE), Gmm)
    by_shard = shards.stored_chunks(
        trainer.features, trainer.alignment(trainer.features), trainer.items, trainer.splicer
    )
    chunks = [chunk for own in by_shard.values() for chunk in own]
    check_rank(options.rank, sum(len(chunk.spans) for chunk in chunks), ubm.means.size, "tv.rank")
    em = TotalVariabilityTrainer(chunks, ubm.means)
    return run_em(
        folder,
        "Total variability",
        Extractor,
        lambda: em.start(options.rank, trainer.settings.seed),
        lambda extractor, _: em.iterate(extractor),
        options.iterations,
    )


def extract(trainer: "IVectorTrainer", features: Features, folder: Path) -> None:
    chunks = shards.stored_chunks(features, trainer.alignment(features), features.items, trainer.splicer)
    shards.write_ivectors(folder, hdf5.load(trainer.extractor.path(FILE), Extractor), chunks)


def _training_groups(trainer: "IVectorTrainer", transform: Callable[[np.ndarray], np.ndarray]) -> Groups:
    stored = shards.read_ivectors(trainer.features, trainer.ivectors(trainer.features), trainer.items, trainer.splicer)
    return Groups.joined(Groups.of(transform(vectors), owners) for _, vectors, owners in stored)


def train_normaliser(trainer: "IVectorTrainer", folder: Path) -> None:
    hdf5.save(folder / FILE, Normaliser.fit(_training_groups(trainer, np.asarray)))


def train_backend(trainer: "IVectorTrainer", folder: Path) -> list[float]:
    groups = _training_groups(trainer, hdf5.load(trainer.normaliser.path(FILE), Normaliser))
    named = {session.name: session for session in trainer.sessions}
    backend, curve = fit_backend(groups, [named[item.session] for item in trainer.items], trainer.settings)
    hdf5.save(folder / FILE, backend)
    return curve


def fitted_backend(trainer: "IVectorTrainer") -> Backend:
    return hdf5.load(trainer.backend.path(FILE), Backend)


def evidence(trainer: "IVectorTrainer", features: Features, items: Sequence[Item]) -> list[Evidence]:
    normaliser = hdf5.load(trainer.normaliser.path(FILE), Normaliser)
    backend, found = fitted_backend(trainer), []
    for own, vectors, owners in shards.read_ivectors(features, trainer.ivectors(features), items, trainer.splicer):
        times = hdf5.read_rows(features.path(own[0].shard), "times")
        for index, item in enumerate(own):
            spans = item.start + trainer.splicer.spans(item.stop - item.start)
            found.append(backend.evidence(normaliser(vectors[owners == index]), middles(times, spans)))
    return found


def recogniser(trainer: "IVectorTrainer") -> IVectorRecogniser:
    return IVectorRecogniser(
        splicer=trainer.splicer,
        ubm=hdf5.load(trainer.ubm.path(FILE), Gmm),
        min_posterior=trainer.settings.ubm.min_posterior,
        extractor=hdf5.load(trainer.extractor.path(FILE), Extractor),
        normaliser=hdf5.load(trainer.normaliser.path(FILE), Normaliser),
        backend=fitted_backend(trainer),
    )
