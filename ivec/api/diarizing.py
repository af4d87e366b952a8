"""`ivec.diarize`, which finds who speaks when."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ivec import parallel
from ivec.api.options import threads_of
from ivec.api.reporting import reporting
from ivec.audio.source import AudioSource
from ivec.corpus.session_files import recordings_in
from ivec.diarization.roles import Roles
from ivec.diarization.study import diarize_recordings
from ivec.diarization.turn_files import TurnFiles
from ivec.diarization.turns import rttm_text
from ivec.errors import REFUSALS, IvecError, as_path, checked_count, explain, listed
from ivec.progress import log

FilePath = str | os.PathLike[str]


class Diarized(NamedTuple):
    found: dict[str, Roles]
    errors: list[str]
    """Why each of the other inputs could not be diarized."""


def diarize(
    recordings: FilePath | Sequence[FilePath],
    *,
    model: FilePath | None = None,
    out: FilePath | None = None,
    speakers: int | None = None,
    interviewer: FilePath | Sequence[FilePath] | None = None,
    nj: int | None = None,
    quiet: bool = False,
) -> dict[str, list[tuple[float, float, str]]]:
    """Find who speaks when, as `ivec diarize` does.

    Parameters
    ----------
    recordings : path or list of paths
        Audio or video files, folders of them, or sessions' archives.
    model : Experiment or path, optional
        Use the diarizer of this experiment or `model.h5`. By default one is learned from the recordings.
    out : path, optional
        A folder in which to write an RTTM file for each recording.
    speakers : int, optional
        How many people speak. By default it is decided for each recording.
    interviewer : path or list of paths, optional
        Recordings of an interviewer alone.
    nj, quiet : optional
        As for `ivec.train`.

    Returns
    -------
    dict
        By the recording's name, its turns as (start, stop, speaker), which `Model.score` takes as `turns`. The speakers
        are "Participant" and "Interviewer" where the roles are clear, and otherwise "Speaker1" and so on.

    Raises
    ------
    IvecError
        If a recording cannot be read.

    Examples
    --------
    >>> ivec.diarize("interview.m4a", model="exp/study/model.h5")["interview"]
    """
    from ivec.systems.model import paths_of
    from ivec.systems.model_file import MODEL_FILE

    with reporting(quiet):
        model_path = None if model is None else as_path(model, "The model")
        if model_path and model_path.is_dir():
            model_path /= MODEL_FILE
        inputs, clips = paths_of(recordings, "recordings"), paths_of(interviewer, "interviewer")
        found, errors = diarize_inputs(inputs, model_path, clips, speakers, nj)
        if errors or not inputs:
            raise IvecError("\n".join(errors) or "Give the recordings to diarize.")
        if out is not None:
            write_rttms(found, as_path(out, "out"))
        for name, roles in found.items():
            log.info("%s", description(name, roles))
    return {
        name: [(start, stop, roles.names[voice]) for start, stop, voice in roles.diarization.turns]
        for name, roles in found.items()
    }


def diarize_inputs(
    inputs: Sequence[Path], model: Path | None, clips: Sequence[Path], speakers: int | None, nj: int | None
) -> Diarized:
    """One input that cannot be read does not stop the others."""
    speakers = 0 if speakers is None else checked_count(speakers, "speakers", 1, 8)
    named, errors = [], []
    for path in inputs:
        try:
            named += recordings_in(path)
        except REFUSALS as error:
            errors.append(explain(error))
    if repeated := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise IvecError(
            f"Several inputs are named {listed(repeated)}, so their RTTM files would be too. "
            "Rename them, or diarize them into different folders with --out."
        )
    diarizer = None
    if model:
        from ivec.systems.model_file import read_diarizer

        if (diarizer := read_diarizer(model)) is None:
            log.info("%s holds no diarizer, so one is learned from the inputs.", model)
    sources = [AudioSource(str(clip.absolute())) for clip in clips]
    with parallel.using(threads_of(nj)):
        outcomes = diarize_recordings([recording for _, recording in named], diarizer, sources, speakers)
    found = {name: roles for (name, _), roles in zip(named, outcomes, strict=True) if not isinstance(roles, IvecError)}
    return Diarized(found, errors + [str(outcome) for outcome in outcomes if isinstance(outcome, IvecError)])


def write_rttms(found: dict[str, Roles], out: Path) -> None:
    """Write what may be written, and then refuse if any file had to stay as the user has edited it."""
    files = TurnFiles(out)
    kept = [name for name in found if files.is_edited(files.path(name))]
    files.write({name: rttm_text(name, roles.diarization, roles.names) for name, roles in found.items()})
    if kept:
        raise IvecError(
            f"{len(kept)} RTTM file(s) in {out} were edited or are not ivec's, so they stay as they are: "
            f"{listed(kept)}. Delete them, or give another --out."
        )


def description(name: str, roles: Roles) -> str:
    from ivec.evaluation.labels import printable

    unclear = f" The roles are unclear: {roles.reason}." if roles.reason and roles.diarization.num_voices else ""
    return printable(f"{name}: {roles.describe()}{unclear}")
