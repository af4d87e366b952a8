"""Scores a very long session an hour at a time, so that memory does not grow with its length."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import NotSpeechError
from ivec.frontends.copies import stretch_of
from ivec.parallel import serial_blas
from ivec.systems.base import SessionInput, System
from ivec.systems.people import RawRow
from ivec.systems.splices import SpliceVectors

if TYPE_CHECKING:
    from ivec.systems.model import Model

LONGEST_PART_SECONDS = 3600


def is_scored_in_parts(system: System, session: Session) -> bool:
    """Only splices can be divided among parts, and only if none of their frames depends on the whole session."""
    settings = system.settings
    if session.seconds <= LONGEST_PART_SECONDS or settings.system != "ivector":
        return False
    frontend = settings.frontend
    is_local = frontend.cmn in ("sliding", "none") and not frontend.vtln and not frontend.energy_vad
    return is_local and system.pipelines[0].augmentable and settings.splice.seconds > 0


def score_in_parts(model: Model, session: Session, channel: int | str | None, notes: list[str]) -> RawRow:
    """Extract the i-vectors of each part, and score them all as one session's. Parts without speech go into `notes`."""
    edges = np.linspace(0, session.seconds, math.ceil(session.seconds / LONGEST_PART_SECONDS) + 1)
    embeddings, seconds, refusals = [], 0.0, []
    for first, last in pairwise(edges.tolist()):
        part = stretch_of(session, first, last)
        try:
            features = model.compute_features(part, channel, notes)
        except NotSpeechError as error:
            refusals.append(error.with_traceback(None))  # The traceback would keep the part's samples.
            notes.append(f"From {part.segments[0].start:.0f} to {part.segments[-1].stop:.0f} s is left out: {error}")
            continue
        with serial_blas:
            embeddings.append(model.scorer.embed(SessionInput(features.streams, [])))
        seconds += features.seconds
        del features
    if not embeddings:
        raise refusals[0]
    whitened, times = map(np.concatenate, zip(*((part.whitened, part.times) for part in embeddings), strict=True))
    return RawRow(session, seconds, model.scorer.score(SpliceVectors.of(whitened, times)))
