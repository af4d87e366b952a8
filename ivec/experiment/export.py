"""`ivec export`: features and i-vectors as Kaldi's ark and scp files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ivec.corpus.kaldi.writing import kaldi_id, write_data_dir
from ivec.errors import IvecError
from ivec.experiment.experiment import ResolvedExperiment, working_in
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.plan import Plan
from ivec.experiment.publishing import install_files
from ivec.experiment.request import Request
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import atomic
from ivec.io.kaldi.archives import write_archive
from ivec.io.kaldi.records import by_speaker, read_records, write_records
from ivec.models.vectors import length_normalise
from ivec.progress import log
from ivec.systems.stages import Stage

_MARKER = ".ivec-export"
_OPTIONAL_FILES = (
    *("ivector.ark", "ivector.scp", "splice_ivector.ark", "splice_ivector.scp"),
    *("reco2spk", "spk2reco", "splice2spk", "spk2splice"),
    *("text", "spk2gender", "reco2channel", "reco2label", "reco2score", "reco2gender", "reco2extras"),
)
"""An earlier export may have these where the new one has none."""

NamedArrays = Iterator[tuple[str, np.ndarray]]


def export(request: Request, out: Path, splits: Sequence[str]) -> None:
    """Export the originals, without their copies. The i-vectors are written once stage 5 has extracted them."""
    with working_in(request) as folder:
        experiment = ResolvedExperiment.open(folder)
        plan, out = experiment.plan, out.resolve()
        # The caches of an earlier release are rebuilt as they are read.
        is_trained = folder.model.exists() and not experiment.model_is_out_of_date
        if not (is_trained or experiment.is_done(Stage.FEATURES)):
            raise IvecError(f"The features of {folder.path} are missing or out of date. Run it to stage 2 or later.")
        if len(plan.system.pipelines) != 1:
            raise IvecError(f"{folder.path} has no one stream of features. Export an experiment with one front-end.")
        refuse_unless_ours(out, _MARKER, plan.settings.corpus.path)
        atomic.write(out / _MARKER, "")
        with_ivectors = plan.system.embeds_ivectors and (is_trained or experiment.is_done(Stage.EMBED))
        for split in (split for split in splits if split in plan.features):
            with atomic.staging(out) as staged:
                _write_split(plan, plan.features[split], staged, out / split, with_ivectors)
                install_files(staged, out / split, _OPTIONAL_FILES)
            log.info("Wrote the %s in %s", "features and i-vectors" if with_ivectors else "features", out / split)


def read_ivectors(request: Request, split: str, *, splices: bool) -> dict[str, np.ndarray]:
    """Return what `export` writes to `ivector.ark` or, with `splices`, each session's rows of `splice_ivector.ark`."""
    with working_in(request) as folder:
        experiment = ResolvedExperiment.open(folder)
        plan = experiment.plan
        if not plan.system.embeds_ivectors:
            raise IvecError(f"The system {plan.settings.system} has no i-vectors.")
        if not (experiment.is_done(Stage.EMBED) or (folder.model.exists() and not experiment.model_is_out_of_date)):
            raise IvecError(f"The i-vectors of {folder.path} are missing or out of date. Run it to stage 5 or later.")
        if split not in plan.features:
            raise IvecError(f"{folder.path} has no {split} split. It has: {', '.join(plan.features)}.")
        by_session = _splice_ivectors(plan, plan.features[split])
        return {session: ivectors if splices else _session_ivector(ivectors) for session, ivectors in by_session}


def _splice_ivectors(plan: Plan, features: Features) -> NamedArrays:
    entries = [entry for entry in features.entries if entry.copy == ORIGINAL]
    for entry, stream in zip(entries, plan.training.training.embeddings(features, entries), strict=True):
        yield entry.session, stream.frames


def _session_ivector(splice_ivectors: np.ndarray) -> np.ndarray:
    return length_normalise(splice_ivectors.mean(axis=0))


def _write_split(plan: Plan, features: Features, folder: Path, final: Path, with_ivectors: bool) -> None:
    def write(name: str, arrays: NamedArrays) -> None:
        write_archive(folder / f"{name}.ark", folder / f"{name}.scp", arrays, listed_as=final / f"{name}.ark")
        write_records(folder / f"{name}.scp", read_records(folder / f"{name}.scp"))  # Kaldi wants it sorted.

    write_data_dir(folder, features.sessions)
    entries = [entry for entry in features.entries if entry.copy == ORIGINAL]
    write("feats", _utterances(features, entries, read_records(folder / "segments")))
    if not with_ivectors:
        return
    speakers = {kaldi_id(session.name): kaldi_id(session.speaker) for session in features.sessions}
    splice_speakers = {}

    def by_session() -> NamedArrays:
        return ((kaldi_id(session), ivectors) for session, ivectors in _splice_ivectors(plan, features))

    def by_splice() -> NamedArrays:
        for session, ivectors in by_session():
            for number, ivector in enumerate(ivectors):
                name = f"{session}-splice{number:05d}"
                splice_speakers[name] = speakers[session]
                yield name, ivector

    write("ivector", ((session, _session_ivector(ivectors)) for session, ivectors in by_session()))
    write("splice_ivector", by_splice())
    _write_speakers(folder, "reco", speakers)
    _write_speakers(folder, "splice", splice_speakers)


def _write_speakers(folder: Path, unit: str, speakers: dict[str, str]) -> None:
    write_records(folder / f"{unit}2spk", speakers)
    write_records(folder / f"spk2{unit}", by_speaker(speakers))


def _utterances(features: Features, entries: Sequence[FeatureIndexEntry], segments: dict[str, str]) -> NamedArrays:
    """Cut each stream into the utterances of the data directory. One with no frame is left out, as Kaldi does."""
    spans: dict[str, list[tuple[str, float, float]]] = {}
    for utterance, line in segments.items():
        recording, start, stop = line.split()
        spans.setdefault(recording, []).append((utterance, float(start), float(stop)))
    for entry in entries:
        stream = features.stream(entry)
        for utterance, *span in spans[kaldi_id(entry.session)]:
            first, last = np.searchsorted(stream.times, np.array(span) - 0.002)  # times are float32, of whole samples
            if last > first:
                yield utterance, stream.frames[first:last]
