"""Recognising a corpus from what is there, and the rules that hold for every kind."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic.corpus import read_daic
from ivec.corpus.daic.layout import SYNTHETIC_MARKER, Layout
from ivec.corpus.kaldi.corpus import data_dirs, kaldi_paths, read_kaldi
from ivec.corpus.session import SPLITS, Corpus
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.study import TABLE_NAME, read_study, study_paths
from ivec.corpus.survey import Survey
from ivec.errors import IvecError, listed, nearest
from ivec.io.files import file_stamp

_PROBLEMS_SHOWN = 200


def read_corpus(corpus: CorpusSettings, audio: AudioSettings, *, labelled: bool = True) -> Corpus:
    """The corpus with its faults mended, or one refusal that lists every problem."""
    survey = survey_corpus(corpus, audio, labelled=labelled)
    if problems := survey.problems:
        lines = problems
        if len(problems) > 1:
            lines = [f"{corpus.path} has {len(problems)} problems:", *(f"- {p}" for p in problems[:_PROBLEMS_SHOWN])]
        if len(problems) > _PROBLEMS_SHOWN:
            lines.append("`ivec check` lists the rest.")
        raise IvecError("\n".join([*lines, survey.remedy()]).strip())
    return Corpus(
        kind=survey.kind,
        splits=survey.splits,
        notes=survey.notes,
        synthetic=survey.synthetic,
        official=survey.official,
        trials=survey.trials,
    )


def survey_corpus(corpus: CorpusSettings, audio: AudioSettings, *, labelled: bool = True) -> Survey:
    """Read as much as can be read. Problems are recorded, not raised."""
    survey, root = Survey(corpus, audio, labelled), _root(corpus)
    with survey.attempt():
        match _recognise(root):
            case Layout() as layout:
                read_daic(root, layout, survey)
            case Path() as table:
                read_study(table, survey)
            case _:
                read_kaldi(root, survey)
    found = survey.splits
    survey.splits = {split: sorted(found[split], key=lambda s: s.name) for split in SPLITS if found.get(split)}
    _check_exclusions(survey)
    _check_splits(survey)
    _check_labels(survey)
    if not survey.splits and not survey.problems:
        survey.refuse(f"{root} lists no sessions, or all are excluded. Add some.")
    survey.notes += [*_mend_notes(survey), *_audio_notes(survey)]
    return survey


def corpus_stamp(corpus: CorpusSettings) -> str:
    """A digest that changes whenever a file that `read_corpus` uses does. No audio is read."""
    root, stamps = _root(corpus), []
    with suppress(IvecError):  # read_corpus explains it; the files met so far make the stamp
        for used in _used_files(root):
            stamps.append(file_stamp(used) if isinstance(used, str) else used.stamp())
    return hashlib.sha256("\n".join(sorted(stamps)).encode(errors="surrogateescape")).hexdigest()[:32]


def _root(corpus: CorpusSettings) -> Path:
    path = Path(corpus.path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name  # a linked table stays where it is


def _recognise(root: Path) -> Layout | Path | None:
    """DAIC-WOZ's layout, a study's table, or None for Kaldi data directories."""
    if root.is_file():
        return root
    if not root.is_dir():
        raise IvecError(f"The corpus {root} does not exist. Correct the path.")
    if data_dirs(root):
        return None
    layout = Layout.scan(root)
    if not layout.split_files and (root / TABLE_NAME).is_file():
        return root / TABLE_NAME
    if layout.split_files or layout.sessions:
        return layout
    raise IvecError(
        f"{root} holds no corpus. Give a folder with DAIC-WOZ's or E-DAIC's sessions and split files, "
        f"a folder with Kaldi data directories train/ and dev/, or a table such as {TABLE_NAME}."
    )


def _used_files(root: Path) -> Iterator[str | AudioSource]:
    match _recognise(root):
        case Layout() as layout:
            yield str(root / SYNTHETIC_MARKER)
            yield from layout.used_paths()
        case Path() as table:
            yield from study_paths(table)
        case _:
            yield from kaldi_paths(root)


def _check_exclusions(survey: Survey) -> None:
    excluded = set(survey.corpus.exclude)
    if survey.names:
        for name in sorted(excluded - survey.names):
            survey.refuse(f"--exclude names {name!r}, which is no session. Did you mean {nearest(name, survey.names)}?")
    if excluded := excluded & survey.names:
        survey.notes.append(f"Excluded {len(excluded)} session(s) as asked: {listed(excluded, len(excluded))}.")


def _check_splits(survey: Survey) -> None:
    places: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, sessions in survey.splits.items():
        for session in sessions:
            places[session.speaker].setdefault(split, []).append(session.name)
    for speaker, splits in places.items():
        if len(splits) > 1:
            where = " and ".join(f"{split} ({listed(names, 3)})" for split, names in splits.items())
            survey.refuse(f"Speaker {speaker} is in two splits: {where}. Keep each speaker in one.")
            survey.unusable.update(name for names in list(splits.values())[1:] for name in names)
    names = Counter(session.name for sessions in survey.splits.values() for session in sessions)
    if repeated := [name for name, count in names.items() if count > 1]:
        survey.refuse(f"Two splits have sessions of the same name: {listed(repeated)}. Give each session its own.")


def _check_labels(survey: Survey) -> None:
    if survey.trials or not survey.labelled:
        return
    files = "spk2label or spk2score" if survey.kind == "kaldi" else "the table"
    for split, sessions in survey.splits.items():
        unlabelled = [session.name for session in sessions if session.label is None]
        if unlabelled and split == "test":
            survey.notes.append(f"{len(unlabelled)} test session(s) have no label: they can be scored, not evaluated.")
        elif unlabelled:
            survey.refuse(
                f"{survey.corpus.path}: {len(unlabelled)} session(s) of {split} have no label or score: "
                f"{listed(unlabelled)}. Give them in {files}. Only --system extractor needs none."
            )
            if len(unlabelled) < len(sessions):
                survey.unusable.update(unlabelled)


def _mend_notes(survey: Survey) -> Iterator[str]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for name, mends in sorted(survey.mends.items()):
        yield from mends.notes
        for sentence, count in mends.counts.items():
            counts[sentence][name] = count
    for sentence, sessions in sorted(counts.items()):
        yield f"{sentence.format(sum(sessions.values()))}: {listed(sessions)}."


def _audio_notes(survey: Survey) -> Iterator[str]:
    sessions = [session for split in survey.splits.values() for session in split]
    rate, channel = survey.audio.rate, survey.audio.channel
    rates = Counter(survey.infos[session.name].rate for session in sessions)
    if others := [f"{count} at {found} Hz" for found, count in sorted(rates.items()) if found != rate]:
        yield f"Recordings are resampled to {rate} Hz: {', '.join(others)}."
    if rates and min(rates) < rate:
        yield f"Resampling cannot restore the band above {min(rates) // 2} Hz: consider audio.rate={min(rates)}."
    if several := sum(survey.infos[s.name].channels > 1 and s.audio.channel is None for s in sessions):
        done = "their channels are averaged" if channel == "mix" else f"channel {channel} is used"
        yield f"{several} recording(s) have several channels: {done} (see audio.channel)."
    unattributed = [session.name for session in sessions if session.speech_source == "unattributed"]
    if unattributed and not survey.trials:
        yield (
            f"{len(unattributed)} session(s) have no speaker turns, so any other voice in them counts as the "
            f"participant's: {listed(unattributed)}."
        )
