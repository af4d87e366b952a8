"""Sessions that are given as one embedding each, with no recording."""

import hashlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ivec.audio.source import AUDIO_SUFFIXES, AudioSource
from ivec.corpus.kaldi.writing import kaldi_id
from ivec.corpus.loading import Entry
from ivec.corpus.session import NOMINAL_SECONDS, Segment, Session
from ivec.errors import IvecError
from ivec.io.embeddings import Embedding, as_vector, read_embeddings, read_vector

EMBEDDINGS_NOTE = (
    "The sessions are given as embeddings, so no audio was heard. Only identical vectors are recognised as copies; "
    "nothing checks for a voice under two names, for the recording conditions, or for the extractor's training data."
)


def find_embedding(embeddings: Mapping[str, Embedding], name: str, *other_names: str) -> AudioSource:
    """Return the place of a session's vector, which stands where its recording would."""
    for candidate in (name, kaldi_id(name), *other_names):
        if candidate in embeddings:
            return AudioSource(embeddings[candidate].file, offset=embeddings[candidate].offset)
    raise IvecError(f"No embedding has the name {name}. One of their names is {next(iter(embeddings))!r}.")


def embedding_session(entry: Entry, embeddings: Mapping[str, Embedding]) -> Session:
    """Return a session whose vector is named after it or after its audio file, which is not opened."""
    audio_names = [Path(entry.audio.file.name).stem] if entry.audio.path else []
    return Session(
        name=entry.name,
        speaker=entry.speaker,
        audio=find_embedding(embeddings, entry.name, *audio_names),
        duration=NOMINAL_SECONDS,
        segments=(Segment(0.0, NOMINAL_SECONDS),),
        speech_source="embedding",
        label=entry.label,
        score=entry.score,
        gender=entry.gender,
        extras=entry.extras,
    )


def lone_embedding(given: str | PathLike[str] | ArrayLike) -> tuple[Session, np.ndarray]:
    """Return the session and the vector of an array, or of a file that holds one embedding."""
    if isinstance(given, str | PathLike):
        if Path(given).suffix.lower() in AUDIO_SUFFIXES:
            raise IvecError(f"This model scores embeddings, and {given} is audio. Give the recording's vector.")
        embedding, *others = read_embeddings([Path(given)]).values()
        if others:
            raise IvecError(
                f"{given} holds {1 + len(others)} embeddings. Give a file for each, or score a table of sessions with "
                "ivec evaluate --embeddings."
            )
    else:
        try:
            embedding = Embedding("embedding", as_vector(np.asarray(given), "The array"), "")
        except ValueError:
            raise IvecError("The embedding is no array of numbers. Give one vector, or the path of its file.") from None
        if not np.isfinite(embedding.vector).all():
            raise IvecError("The embedding has a value that is not finite. Compute it again.")
    entry = Entry(name=embedding.name, speaker=embedding.name, audio=AudioSource())
    return embedding_session(entry, {embedding.name: embedding}), embedding.vector.astype(np.float32)


def vector_of(session: Session) -> np.ndarray:
    if session.speech_source != "embedding":
        raise IvecError(f"{session.name} is a recording, and embeddings are needed. Name their file with --embeddings.")
    return read_vector(session.audio.path, session.audio.offset).astype(np.float32)


def embedding_hash(session: Session) -> str:
    """Return a hash that is the same for the same vector, whatever its name and its file."""
    return hashlib.sha256(vector_of(session).astype("<f4").tobytes()).hexdigest()[:32]
