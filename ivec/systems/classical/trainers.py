"""The steps of the SVMs and the forest: summaries, tuning, then the fit. They differ in their learner and defaults."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from msgspec import structs

from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.base import Stream
from ivec.frontends.copies import ORIGINAL, PART, Copy, sub_sessions
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import hdf5
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.systems.classical.examples import Examples
from ivec.systems.classical.learners import ForestLearner, KernelLearner, Learner, SgdLearner
from ivec.systems.classical.recogniser import SummaryRecogniser
from ivec.systems.classical.summariser import FACE_SETS, Summariser
from ivec.systems.classical.tuning import Choice, choices, tune
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore, System, Trainer, require_scores
from ivec.systems.splices import Splicer

_SUMMARIES, _MODEL = "summaries.h5", "recogniser.h5"
SUB_SESSIONS, LEAST_SUB_SESSION_SECONDS = 3, 5
MOST_KERNEL_WINDOWS = 10_000


class SummaryTrainer(Trainer):
    """Calibration folds take the whole set's tuned choice, so that their scales agree."""

    own_defaults: ClassVar[dict[str, Any]] = {}
    selected_of_all_faces: ClassVar[tuple[int, ...]] = (100, 300, 600)

    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        usual = {
            "frontend.name": "covarep+formant",
            "frontend.deltas": 0,
            "frontend.cmn": "none",  # it would erase a window's mean
            "augment.enabled": False,
            "summary.statistics": ("mean",),
            "summary.selected": (0,),
        } | cls.own_defaults
        if faces := FACE_SETS.get(settings.summary.face_set):
            usual |= {"frontend.name": faces.frontend, "summary.statistics": faces.statistics}
        if settings.summary.face_set == "VideoFeatSet2":
            usual["summary.selected"] = cls.selected_of_all_faces
        return usual

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        frontend, summary = system.settings.frontend.name, system.settings.summary
        if system.settings.severity.regressor == "raw" and system.settings.system != "forest":
            raise IvecError("severity.regressor = raw needs an estimate of the score, and an SVM has none. Use ridge.")
        if (faces := FACE_SETS.get(summary.face_set)) and faces != (frontend, summary.statistics):
            raise IvecError(
                f"summary.face_set = {summary.face_set} means --frontend {faces.frontend} with summary.statistics = "
                f"{','.join(faces.statistics)}, but you chose {frontend} with {','.join(summary.statistics)}. "
                "Give the set's own, or summary.face_set = none."
            )

    @property
    @abstractmethod
    def learner(self) -> Learner: ...

    @property
    def fold_count(self) -> int:
        return self.settings.svm.folds

    @cached_property
    def summariser(self) -> Summariser:
        return Summariser.of(self.system.chains[0], self.splicer, self.settings.summary)

    def summaries(self, features: Features) -> Product:
        """Nothing in them is learned, so they lie beside the features, where every fold of any kind finds them."""
        inputs = features.product.key, self.summariser, list(self.summariser.columns)
        return Product(features.product.folder.parent, "summaries", inputs, partial(self._summarise, features))

    def _summarise(self, features: Features, folder: Path) -> list[tuple[str, str, int, int]]:
        """Gives the rows of each session's copies."""
        items = features.items
        rows = np.cumsum([0, *(self.splicer.count(item.stop - item.start) for item in items)]).tolist()
        made = thread_map(lambda item: self.summariser(features.stream(item)), items)
        with hdf5.writing(folder / _SUMMARIES) as file:
            vectors = file.create_dataset("vectors", (rows[-1], self.summariser.dims), np.float32)
            times = file.create_dataset("times", (rows[-1],), np.float32)
            for number, windows in enumerate(track(made, "Summaries", len(items))):
                own = slice(*rows[number : number + 2])
                vectors[own], times[own] = windows.frames, windows.times
        return [(item.session, item.copy, rows[at], rows[at + 1]) for at, item in enumerate(items)]

    def _windows(self, features: Features, items: Sequence[FeatureIndexEntry]) -> Iterator[Stream]:
        product = self.summaries(features)
        path, rows = product.path(_SUMMARIES), {(session, copy): span for session, copy, *span in product.record}
        for item in items:
            yield Stream(*(hdf5.read_rows(path, name, *rows[item.session, item.copy]) for name in ("vectors", "times")))

    def _examples(self, items: Sequence[FeatureIndexEntry]) -> Examples:
        named, items = {one.name: one for one in self.sessions}, sorted(items, key=lambda item: item.session)
        windows = [own.frames for own in self._windows(self.features, items)]
        return Examples.of([named[item.session] for item in items], windows)

    @property
    def learned_from(self) -> list[FeatureIndexEntry]:
        return self.items

    @property
    def _counts(self) -> list[int]:
        dims = self.summariser.dims
        return sorted({min(count or dims, dims) for count in self.settings.summary.selected})

    @cached_property
    def _tuned(self) -> Product:
        if self.whole:
            return self.whole._tuned
        learner = type(self.learner).__name__, self.learner
        inputs = self.summaries(self.features).key, self.data, self.truth, learner, self._counts, self.settings.seed
        return Product(self.store, "tuning", inputs, self._tune)

    def _tune(self, _folder: Path) -> tuple[Choice, int]:
        """Also gives the number of folds, which is 0 where there is nothing to choose or too few speakers."""
        every = choices(self.learner, self._counts)
        speakers = Counter(label for _, label in {(one.speaker, one.label) for one in self.sessions})
        if len(every) == 1 or min(speakers.values()) < 2:
            return every[0], 0
        folds = self.tuning_folds(self.fold_count)
        return tune(self.learner, self._counts, map(self._split, track(folds, "Tuning", len(folds)))), len(folds)

    def _split(self, held_out: Sequence[Session]) -> tuple[Examples, Examples]:
        originals = [item for item in self.features.items_of(held_out) if item.copy == ORIGINAL]
        return self._examples(self.without(held_out).learned_from), self._examples(originals)

    @cached_property
    def _fitted(self) -> Product:
        return Product(self.store, "fitted", (self._tuned.key, self.data), self._fit)

    def _fit(self, folder: Path) -> None:
        (selected, point), _ = self._tuned.record
        examples = self._examples(self.learned_from)
        (standardiser,) = examples.standardisers([selected])
        vectors = standardiser(examples.vectors)
        model = self.learner.fit(point, examples, vectors, final=self.whole is None)
        hdf5.save(
            folder / _MODEL, SummaryRecogniser(self.summariser, standardiser, examples.map_axes(vectors), **model)
        )

    @property
    def key(self) -> str:
        return self._fitted.key

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        return {
            "extract": list(map(self.summaries, [self.features, *evaluated])),
            "train-plda": [self._tuned, self._fitted],
        }

    def recogniser(self) -> SummaryRecogniser:
        return hdf5.load(self._fitted.path(_MODEL), SummaryRecogniser)

    def evidence(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        return list(thread_map(self.recogniser().of_summaries, self._windows(features, items)))

    def notes(self) -> list[str]:
        (selected, point), folds = self._tuned.record
        how = f"Tuned on {folds} folds of the training speakers" if folds else "Not tuned"
        values = ", ".join(f"{name} {value}" for name, value in point.items())
        return [f"{how}: {selected} of {self.summariser.dims} dimensions, {values}."]


class WindowSvmTrainer(SummaryTrainer):
    @property
    def learner(self) -> Learner:
        return SgdLearner(self.settings.svm, self.settings.seed)


class FaceSvmTrainer(WindowSvmTrainer):
    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        if "frontend.name" in chosen or "summary.face_set" in chosen:
            return super().defaults(settings, chosen) | {"summary.face_set": "none"}
        summary = structs.replace(settings.summary, face_set="VideoFeatSet2")
        return super().defaults(structs.replace(settings, summary=summary), chosen) | {
            "summary.face_set": summary.face_set
        }


class SessionSvmTrainer(SummaryTrainer):
    own_defaults: ClassVar[dict[str, Any]] = {
        "frontend.name": "egemaps",
        "splice.seconds": 0.0,
        "summary.statistics": ("mean", "deviation"),
        "summary.selected": (10, 30, 0),
    }

    @classmethod
    def copies(cls, system: System, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        copies, sizes = super().copies(system, sessions), Counter(session.label for session in sessions)
        for session in sessions:
            balancing = round(max(sizes.values()) / sizes[session.label])
            wanted = {"both": SUB_SESSIONS, "smaller": balancing, "none": 1}[system.settings.svm.sub_sessions]
            if (parts := min(wanted, int(session.seconds / LEAST_SUB_SESSION_SECONDS))) > 1:
                copies[session.name] += sub_sessions(parts)
        return copies

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        super().check(system, sessions)
        splice, shift = system.settings.splice, system.chains[0].frame_shift
        windows = sum(Splicer.of(splice, shift).count(int(one.seconds / shift)) for one in sessions)
        if windows > max(MOST_KERNEL_WINDOWS, len(sessions)):
            raise IvecError(
                f"splice.seconds = {splice.seconds:g} gives about {windows} windows, and the grid of kernel SVMs "
                f"would take hours on more than {MOST_KERNEL_WINDOWS}. Set it to 0, or use --system window-svm."
            )

    @property
    def learner(self) -> Learner:
        return KernelLearner(self.settings.svm)

    @property
    def learned_from(self) -> list[FeatureIndexEntry]:
        """The paper's sub-sessions take their session's place."""
        if self.settings.svm.sub_sessions != "smaller":
            return self.items
        cut = {item.session for item in self.items if item.copy.startswith(PART)}
        return [item for item in self.items if item.copy != ORIGINAL or item.session not in cut]


class ForestTrainer(SummaryTrainer):
    selected_of_all_faces = (300,)

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        super().check(system, sessions)
        require_scores(system, sessions)

    @property
    def learner(self) -> Learner:
        return ForestLearner(self.settings.forest, self.settings.seed, self.settings.corpus.cutoff)

    @property
    def fold_count(self) -> int:
        return self.settings.forest.folds
