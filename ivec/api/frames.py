"""`ivec.features`, which runs a front-end on one recording."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ivec.api.options import setting_named, setting_value
from ivec.audio.arrays import AudioArray
from ivec.config.parsing import build_settings
from ivec.config.resolve import frontend_defaults
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.session import Session
from ivec.corpus.session_files import open_session, path_or_array
from ivec.corpus.speech import read_whole
from ivec.corpus.tables.feature_files import attach_beside
from ivec.corpus.transcripts.given import GivenTurn, checked_turns
from ivec.errors import IvecError, explaining
from ivec.frontends.base import Frontend, SessionReader
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.user.checked import CheckedFrontend
from ivec.frontends.user.plugins import Plugin, reporting_user_errors
from ivec.parallel.devices import on_device
from ivec.progress import log
from ivec.systems.model import paths_of

FilePath = str | os.PathLike[str]

_LEARNED_IN_TRAINING = ("frontend.pca", "frontend.vtln")


@explaining()
def features(
    recording: ArrayLike | FilePath,
    rate: int | None = None,
    frontend: str | Callable[..., Any] = "mfcc",
    *,
    turns: Iterable[GivenTurn] | None = None,
    transcript: FilePath | None = None,
    participant: str | None = None,
    device: str | None = None,
    **settings: Any,
) -> np.ndarray:
    """Return the frames of a front-end, with the deltas and the normalisation that the recipe gives it by default.

    The audio is first resampled to 16 kHz, as in the recipe. Without `turns` or a `transcript`, all of it is used,
    pauses included, so a frame's number gives its time.

    Parameters
    ----------
    recording : array or path
        Samples in any form that `Model.score` takes, or an audio or video file.
    rate : int, optional
        The sample rate of an array, in hertz.
    frontend : str or function
        A name that `ivec frontends` lists, or ``"my.py:features"``, or several joined by ``+``. Or your own function
        of ``(samples, rate)``, which returns an array of (frames, dims).
    turns : list of (start, stop, speaker), optional
        Use only the participant's turns, as the recipe does. A fourth element gives the words, which the front-ends
        `words` and `phones` need.
    transcript : path, optional
        A file that gives the turns.
    participant : str, optional
        The speaker whose turns are used. By default it is "Participant".
    device : str, optional
        Where PyTorch works: "cpu" or "cuda".
    **settings
        Any setting of the front-end, such as ``deltas=0``, ``cmn="none"`` or ``options={"cepstra": 20}``, or of the
        audio, such as ``audio_rate=8000`` or ``audio_channel=1``.

    Returns
    -------
    ndarray of shape (frames, dims)
        The frames, as float32.

    Raises
    ------
    IvecError
        If the audio, a setting or what your function returns is at fault.

    Examples
    --------
    >>> samples = np.random.default_rng(0).normal(0, 0.1, 16000)
    >>> ivec.features(samples, 16000).shape
    (98, 39)
    >>> ivec.features(samples, 16000, frontend="fbank", deltas=0, cmn="none").shape
    (98, 23)
    """
    name = f"function:{getattr(frontend, '__name__', type(frontend).__name__)}" if callable(frontend) else frontend
    chosen = _chosen_settings(settings | {"frontend": name})
    in_force = build_settings(frontend_defaults(build_settings(chosen, Settings)) | chosen, Settings)
    if callable(frontend):
        pipeline: FeaturePipeline = _FunctionPipeline(in_force.frontend, in_force.audio.rate, function=frontend)
    else:
        pipeline = FeaturePipeline(in_force.frontend, in_force.audio.rate)
    source, notes = path_or_array(recording, rate), list[str]()
    is_whole = turns is None and transcript is None and participant is None
    session = open_session(
        source,
        turns=() if turns is None else checked_turns(turns),
        transcript=paths_of(transcript, "transcript"),
        participant=None if participant is None else str(participant),
        all_speech=is_whole,
        audio=in_force.audio,
        notes=notes,
    )
    with on_device(device):
        pipeline.check()
        session = _with_tables(session, pipeline, source)
        reader = SessionReader(
            session, in_force.audio, partial(read_whole, session, in_force.audio) if is_whole else None
        )
        frames = pipeline.stream(reader).frames
    for note in [*notes, *reader.notes.sentences(session.name)]:
        log.info("%s", note)
    return frames


def _with_tables(session: Session, pipeline: FeaturePipeline, source: Path | AudioArray) -> Session:
    return attach_beside(session, pipeline.tables, source) if pipeline.tables else session


def _chosen_settings(keywords: dict[str, Any]) -> FlatSettings:
    chosen = {}
    for keyword, value in keywords.items():
        name = f"frontend.{keyword}" if keyword in FrontendSettings.__struct_fields__ else setting_named(keyword)
        if name in _LEARNED_IN_TRAINING or not name.startswith(("frontend.", "audio.")):
            raise IvecError(f"{name} belongs to training, and not to the features of one recording. Leave it out.")
        chosen[name] = setting_value(name, value, keyword)
    return chosen


@dataclass(frozen=True, kw_only=True)
class _FunctionFrontend(CheckedFrontend):
    """A function that is at hand, as in a notebook, and need not be found in a file."""

    function: Any

    @cached_property
    def _plugin(self) -> Plugin:
        with reporting_user_errors(f"The front-end {self.spec} cannot be built"):
            if isinstance(self.function, type):
                return Plugin(self.function(**self.options), "", None, set())
            return Plugin(update_wrapper(partial(self.function, **self.options), self.function), "", None, set())


@dataclass(frozen=True, kw_only=True)
class _FunctionPipeline(FeaturePipeline):
    function: Callable[..., Any]

    @cached_property
    def frontends(self) -> list[Frontend]:
        name = self.parts[0].short_name
        return [_FunctionFrontend(spec=name, options=self.settings.options, rate=self.rate, function=self.function)]
