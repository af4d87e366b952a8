"""Reads a corpus of Kaldi data directories: DIR/train, DIR/dev and DIR/test."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ivec.audio.reading import open_recording
from ivec.audio.source import AudioInfo, AudioSource
from ivec.corpus.embeddings import find_embedding
from ivec.corpus.kaldi.data_dir import FILES, DataDir, locate
from ivec.corpus.labels import checked_score
from ivec.corpus.loading import check_samples
from ivec.corpus.session import SPLITS, Session
from ivec.corpus.speech import check_within
from ivec.corpus.survey import Survey
from ivec.errors import IvecError
from ivec.io.kaldi.records import read_records
from ivec.io.kaldi.trials import read_trials


def data_dirs(root: Path) -> dict[str, Path]:
    """Return the data directory of each split. A lone data directory is a training set."""
    folders = {split: root / split for split in SPLITS if _is_data_dir(root / split)}
    if not folders and _is_data_dir(root):
        return {"train": root}
    return folders


def read_kaldi(root: Path, survey: Survey) -> None:
    """Add the sessions of the data directories under `root` to `survey`, and with them every problem."""
    survey.kind = "kaldi"
    if survey.target.column:
        raise IvecError("--target names a table's column, and Kaldi data directories have none. Leave it out.")
    trials = root / "dev" / "trials"
    survey.trials = trials if trials.exists() else None
    for split, folder in data_dirs(root).items():
        with survey.attempt():
            directory = DataDir(
                folder,
                survey.target,
                allow_pipes=survey.corpus.allow_pipes,
                per_utterance=survey.trials is not None,
                find_vector=partial(find_embedding, survey.embeddings) if survey.embeddings else None,
            )
            names = [name for name in sorted(directory.session_utterances) if survey.wants(name)]
            probed: dict[AudioSource, AudioInfo] = {}
            for name in names:
                try:
                    survey.splits[split].append(_session(directory, name, probed, survey))
                except IvecError as error:
                    survey.refuse(str(error), name)
            if survey.trials and split == "dev":
                read_trials(trials, {*names, *(session.speaker for session in survey.splits[split])})
    survey.files = {"audio": len(survey.infos)}


def kaldi_labels(root: Path) -> list[str]:
    """Return the labels as they are written. A corpus for speaker verification has none."""
    if (root / "dev" / "trials").exists():
        return []
    files = [folder / name for folder in data_dirs(root).values() for name in FILES if name.endswith("2label")]
    return [label for file in files for label in read_records(file).values()]


def kaldi_paths(root: Path) -> Iterator[str | AudioSource]:
    """Yield every file and recording on which the corpus depends, without opening a recording."""
    yield str(root / "dev" / "trials")
    for folder in data_dirs(root).values():
        yield from (str(folder / name) for name in FILES)
        for entry in read_records(folder / "wav.scp").values():
            yield locate(AudioSource.from_scp(entry), folder)


def _is_data_dir(folder: Path) -> bool:
    return (folder / "wav.scp").exists() or (folder / "utt2spk").exists()


def _session(directory: DataDir, name: str, probed: dict[AudioSource, AudioInfo], survey: Survey) -> Session:
    """Return a session that was checked against its recording. `probed` has the recordings that were opened."""
    session = directory.session(name) if survey.embeddings else _checked_against_audio(directory, name, probed, survey)
    if session.score is None:
        return session
    score = checked_score(session.score, survey.target, str(directory.folder))
    return replace(session, label=survey.target.label_of(score)) if session.label is None else session


def _checked_against_audio(
    directory: DataDir, name: str, probed: dict[AudioSource, AudioInfo], survey: Survey
) -> Session:
    source = directory.audio(name)
    if source in probed:
        session = directory.session(name, probed[source])
    else:
        side = directory.side(name)
        with open_recording(source, survey.audio.channel if side is None else side) as recording:
            probed[source] = recording.info
            session = directory.session(name, recording.info)
            check_within(session, session.duration)
            check_samples(recording, session.segments)
    check_within(session, session.duration)
    survey.infos[name] = probed[source]
    return session
