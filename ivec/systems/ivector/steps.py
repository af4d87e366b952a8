"""The work of each of the i-vector system's steps. `trainer.py` says what each depends on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ivec.frontends.base import Stream
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import hdf5
from ivec.models.aligner import Aligner
from ivec.models.extractor import Extractor
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm, train_gmm
from ivec.models.sizes import check_gaussians, check_rank
from ivec.models.total_variability import train_total_variability
from ivec.models.transforms import FrameTransform, Pca, Vtln
from ivec.models.vectors import ClassStats, Normaliser
from ivec.parallel import thread_map
from ivec.systems.ivector import shards
from ivec.systems.ivector.backend import Backend, fit_backend
from ivec.systems.ivector.recogniser import IVectorRecogniser
from ivec.systems.ivector.reuse import Parts, Reused
from ivec.systems.splices import middles

if TYPE_CHECKING:
    from ivec.systems.ivector.trainer import ExtractorTrainer, IVectorTrainer

FILE = "model.h5"
TRANSFORM_SESSIONS, TRANSFORM_FRAMES = 500, 150_000
WARP_FACTORS = np.linspace(0.8, 1.2, 21)


def train_transform(trainer: "ExtractorTrainer", folder: Path) -> None:
    options, chain = trainer.settings.frontend, trainer.system.chains[0]
    items = trainer.items[:: -(-len(trainer.items) // TRANSFORM_SESSIONS)]
    each = TRANSFORM_FRAMES // len(items)

    def sample(item: FeatureIndexEntry) -> np.ndarray:
        return trainer.features.stream(item).frames[:: -(-(item.stop - item.start) // each)].copy()

    sessions, orders, transform = list(thread_map(sample, items)), 1 + options.deltas, FrameTransform()
    if options.vtln:
        warping = cast(Any, chain.frontends[0]).warping
        warps = np.array([np.kron(np.eye(orders), warping(factor)) for factor in WARP_FACTORS])
        transform = FrameTransform(Vtln.fit(sessions, warps, trainer.settings.seed))
    if options.pca:
        # Joined front-ends weigh the same, however many dimensions each has.
        weights = np.tile([1 / len(columns) for columns in chain.columns for _ in columns], orders)
        frames = np.concatenate(list(map(transform, sessions)))
        transform = replace(transform, pca=Pca.fit(frames, options.pca, weights))
    hdf5.save(folder / FILE, transform)


def fitted_transform(trainer: "ExtractorTrainer") -> FrameTransform | None:
    return hdf5.load(trainer.transform.path(FILE), FrameTransform) if trainer.transform else None


def _reused(trainer: "ExtractorTrainer") -> Parts:
    return cast(Reused, trainer.reused).parts(trainer.settings.ubm.min_posterior)


def reuse_transform(trainer: "ExtractorTrainer", folder: Path) -> None:
    hdf5.save(folder / FILE, _reused(trainer).transform)


def reuse_ubm(trainer: "ExtractorTrainer", folder: Path) -> None:
    aligner = _reused(trainer).aligner
    hdf5.save(folder / FILE, aligner.ubm, full=aligner.full_ubm)


def reuse_extractor(trainer: "ExtractorTrainer", folder: Path) -> None:
    hdf5.save(folder / FILE, _reused(trainer).extractor)


def _train_gmm(trainer: "ExtractorTrainer", items: Sequence[FeatureIndexEntry], size: int, folder: Path) -> list[float]:
    options = trainer.settings.ubm
    frames = shards.sample_frames(trainer.frames(trainer.features), items, options.frames)
    check_gaussians(size, len(frames), "ubm.num_gauss")
    ubm, curve = train_gmm(
        frames, size, iterations=options.iterations, seed=trainer.settings.seed, checkpoint=folder / "checkpoint.h5"
    )
    hdf5.save(folder / FILE, ubm)
    return curve


def train_ubm(trainer: "ExtractorTrainer", folder: Path) -> list[float]:
    size = trainer.settings.ubm.num_gauss
    if not trainer.settings.ubm.per_class:
        return _train_gmm(trainer, trainer.items, size, folder)
    curves, ubms = [], []
    for label in (0, 1):
        items = trainer.features.items_of([session for session in trainer.sessions if session.label == label])
        curves.append(_train_gmm(trainer, items, size // 2, folder / str(label)))
        ubms.append(astuple(hdf5.load(folder / str(label) / FILE, Gmm)))
    hdf5.save(folder / FILE, Gmm(*map(np.concatenate, zip(*ubms, strict=True))))
    return np.mean(curves, axis=0).tolist()


def _aligner(trainer: "ExtractorTrainer") -> Aligner:
    options = trainer.settings.ubm
    with hdf5.reading(trainer.ubm.path(FILE)) as file:
        full = hdf5.get(file, "full", FullGmm | None) if trainer.reused else None
        return Aligner(hdf5.get(file, "content", Gmm), options.min_posterior, 1 + options.per_class, full)


def align(trainer: "ExtractorTrainer", features: Features, step: int, folder: Path) -> None:
    shards.write_alignments(folder, trainer.frames(features), partial(_aligner(trainer), step=step))


def train_extractor(trainer: "ExtractorTrainer", folder: Path) -> list[float]:
    options, ubm = trainer.settings.tv, hdf5.load(trainer.ubm.path(FILE), Gmm)
    by_shard = shards.stored_chunks(
        trainer.frames(trainer.features), trainer.alignment(trainer.features), trainer.items, trainer.splicer
    )
    chunks = [chunk for own in by_shard.values() for chunk in own]
    check_rank(options.rank, sum(len(chunk.spans) for chunk in chunks), ubm.means.size, "tv.rank")
    extractor, curve = train_total_variability(
        chunks,
        ubm.means,
        options.rank,
        iterations=options.iterations,
        seed=trainer.settings.seed,
        checkpoint=folder / "checkpoint.h5",
    )
    hdf5.save(folder / FILE, extractor)
    return curve


def extract(trainer: "ExtractorTrainer", features: Features, folder: Path) -> None:
    chunks = shards.stored_chunks(
        trainer.frames(features), trainer.alignment(features), features.items, trainer.splicer
    )
    shards.write_ivectors(folder, hdf5.load(trainer.extractor.path(FILE), Extractor), chunks)


def _training_groups(trainer: "ExtractorTrainer", transform: Callable[[np.ndarray], np.ndarray]) -> ClassStats:
    stored = shards.read_ivectors(trainer.features, trainer.ivectors(trainer.features), trainer.items, trainer.splicer)
    return ClassStats.joined(ClassStats.of(transform(vectors), owners) for _, vectors, owners in stored)


def train_normaliser(trainer: "ExtractorTrainer", folder: Path) -> None:
    hdf5.save(folder / FILE, Normaliser.fit(_training_groups(trainer, np.asarray)))


def train_backend(trainer: "IVectorTrainer", folder: Path) -> list[float]:
    groups = _training_groups(trainer, hdf5.load(trainer.normaliser.path(FILE), Normaliser))
    named = {session.name: session for session in trainer.sessions}
    backend, curve = fit_backend(groups, [named[item.session] for item in trainer.items], trainer.settings)
    hdf5.save(folder / FILE, backend)
    return curve


def fitted_backend(trainer: "IVectorTrainer") -> Backend:
    return hdf5.load(trainer.backend.path(FILE), Backend)


def ivector_streams(
    trainer: "ExtractorTrainer", features: Features, items: Sequence[FeatureIndexEntry]
) -> Iterator[Stream]:
    normaliser = hdf5.load(trainer.normaliser.path(FILE), Normaliser)
    for own, vectors, owners in shards.read_ivectors(features, trainer.ivectors(features), items, trainer.splicer):
        times = hdf5.read_rows(features.path(own[0].shard), "times")
        for index, item in enumerate(own):
            spans = item.start + trainer.splicer.spans(item.stop - item.start)
            yield Stream(normaliser(vectors[owners == index]), middles(times, spans))


def recogniser(trainer: "ExtractorTrainer") -> IVectorRecogniser:
    aligner = _aligner(trainer)
    return IVectorRecogniser(
        splicer=trainer.splicer,
        ubm=aligner.ubm,
        min_posterior=aligner.min_posterior,
        extractor=hdf5.load(trainer.extractor.path(FILE), Extractor),
        normaliser=hdf5.load(trainer.normaliser.path(FILE), Normaliser),
        backend=None,
        transform=fitted_transform(trainer),
        class_ubms=aligner.class_ubms,
        full_ubm=aligner.full_ubm,
    )
