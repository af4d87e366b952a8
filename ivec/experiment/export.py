"""`ivec export`: features and i-vectors as Kaldi's ark and scp files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ivec.corpus.kaldi.writing import kaldi_id, write_data_dir
from ivec.errors import IvecError
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.plan import Plan
from ivec.experiment.request import NAMES, Request
from ivec.experiment.run import Experiment, working_in
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import atomic
from ivec.io.kaldi.archives import write_archive
from ivec.io.kaldi.records import by_speaker, read_records, write_records
from ivec.models.vectors import length_normalise
from ivec.progress import log
from ivec.systems.ivector.trainer import ExtractorTrainer

_MARKER = ".ivec-export"
Entries = Iterator[tuple[str, np.ndarray]]


def export(request: Request, out: Path, splits: Sequence[str]) -> None:
    """Originals only. The i-vectors are written once the stage that extracts them has run."""
    with working_in(request) as folder:
        experiment = Experiment.open(folder, request)
        if experiment is None or not experiment.is_done(NAMES.index("features")):
            raise IvecError(f"The features of {folder.path} are missing or out of date. Run it to stage 2 or later.")
        plan, out = experiment.plan, out.resolve()
        if len(plan.system.chains) != 1:
            raise IvecError(f"{folder.path} has no one stream of features. Export an experiment with one front-end.")
        refuse_unless_ours(out, _MARKER, plan.settings.corpus.path)
        atomic.write(out / _MARKER, "")
        trainer = plan.training.trainer
        extracted = isinstance(trainer, ExtractorTrainer) and experiment.is_done(NAMES.index("extract"))
        for split in (split for split in splits if split in plan.features):
            with atomic.replacing(out / split) as temporary:
                _write_split(plan, plan.features[split], temporary, out / split, extracted)
                atomic.discard(out / split)
            log.info("Wrote the features%s in %s", " and i-vectors" * extracted, out / split)


def _write_split(plan: Plan, features: Features, folder: Path, final: Path, extracted: bool) -> None:
    def write(name: str, entries: Entries) -> None:
        write_archive(folder / f"{name}.ark", folder / f"{name}.scp", entries, listed_as=final / f"{name}.ark")
        write_records(folder / f"{name}.scp", read_records(folder / f"{name}.scp"))  # Kaldi wants it sorted

    write_data_dir(folder, features.sessions)
    items = [item for item in features.items if item.copy == ORIGINAL]
    write("feats", _utterances(features, items, read_records(folder / "segments")))
    if extracted and isinstance(trainer := plan.training.trainer, ExtractorTrainer):
        names = [kaldi_id(item.session) for item in items]

        def vectors() -> Iterator[tuple[str, np.ndarray]]:
            return zip(names, (stream.frames for stream in trainer.ivector_streams(features, items)), strict=True)

        write("ivector", ((name, length_normalise(own.mean(axis=0))) for name, own in vectors()))
        write("splice_ivector", ((_splice(name, at), one) for name, own in vectors() for at, one in enumerate(own)))
        speakers = {kaldi_id(session.name): kaldi_id(session.speaker) for session in features.sessions}
        counts = zip(names, (trainer.splicer.count(item.stop - item.start) for item in items), strict=True)
        _write_speakers(folder, "reco", speakers)
        _write_speakers(folder, "splice", {_splice(name, at): speakers[name] for name, n in counts for at in range(n)})


def _splice(session: str, number: int) -> str:
    return f"{session}-splice{number:05d}"


def _write_speakers(folder: Path, unit: str, speakers: dict[str, str]) -> None:
    write_records(folder / f"{unit}2spk", speakers)
    write_records(folder / f"spk2{unit}", by_speaker(speakers))


def _utterances(features: Features, items: Sequence[FeatureIndexEntry], segments: dict[str, str]) -> Entries:
    """Each stream, cut into the utterances of the data directory. One with no frame is left out, as by Kaldi."""
    spans: dict[str, list[tuple[str, float, float]]] = {}
    for utterance, line in segments.items():
        recording, start, stop = line.split()
        spans.setdefault(recording, []).append((utterance, float(start), float(stop)))
    for item in items:
        stream = features.stream(item)
        for utterance, *span in spans[kaldi_id(item.session)]:
            first, last = np.searchsorted(stream.times, np.array(span) - 0.002)  # times are float32, of whole samples
            if last > first:
                yield utterance, stream.frames[first:last]
