"""The front-end `file`, which places the user's own features in time and cuts them to the participant's speech."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ivec.corpus.kaldi.writing import kaldi_id
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader, is_sliver
from ivec.frontends.joining import EDGE_SECONDS, cut_to_segments
from ivec.frontends.user.checked import shape_problem
from ivec.frontends.user.matrix_files import StoredMatrix, list_matrices
from ivec.io.kaldi.records import read_records
from ivec.notes import Note

PROBED_UTTERANCES = 20
MAX_MISSING_SHARE = 0.1
"""Kaldi leaves out utterances that are too short or silent. More than this share of the speech means a failed job."""
_TO_THE_END = -1  # In Kaldi's `segments`, this end stands for the end of the recording.


class _Utterance(NamedTuple):
    """The stretch of a recording that the matrix named `key` describes."""

    start: float
    stop: float
    key: str
    whole_recording: bool = False


@dataclass(frozen=True, kw_only=True)
class Precomputed(Frontend):
    """Features that the user has computed, with a matrix for each recording or for each utterance of `segments`.

    Parameters
    ----------
    path
        An scp, ark or HDF5 file, or a folder of .npy files or of Kaldi data directories.
    frame_shift
        The time between frames, in seconds.
    """

    path: str
    frame_shift: Annotated[float, Meta(ge=1e-4, le=10)] = 0.01

    @cached_property
    def dims(self) -> int:
        for matrix in self._matrices.values():
            if (frames := matrix.read()).size:
                return frames.shape[-1]
        raise IvecError(f"All features in {self.path} are empty. Compute them again.")

    @property
    def digest(self) -> str:
        return f"{self.dims} dimensions"

    def input_digest(self, session: Session) -> object:
        return [
            (*utterance, self._matrices[utterance.key].digest())
            for utterance in self._utterances_of(session)
            if utterance.key in self._matrices
        ]

    def try_on(self, session: Session, audio: AudioSettings) -> None:
        self.pieces(SessionReader(session, audio))

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        session = reader.session
        utterances = self._utterances_of(session)
        if not utterances:
            raise AbsentError(
                f"{self.path} has no features named {session.name} (one of its names is {next(iter(self._matrices))}). "
                "Name each matrix after its session, or put Kaldi's `segments` file beside the features."
            )
        self._count_missing([utterance for utterance in utterances if utterance.key not in self._matrices], reader)
        present = [utterance for utterance in utterances if utterance.key in self._matrices]
        if not session.needs_vad:  # Otherwise the utterances are all that says where the speech is.
            self._check_coverage(present, session)
        features: list[SegmentFeatures] = []
        for utterance in present:
            features += cut_to_segments(self._read(utterance, session), self.frame_shift, session.segments)
        return features

    def _check_coverage(self, utterances: list[_Utterance], session: Session) -> None:
        starts, stops = np.array([(segment.start, segment.stop) for segment in session.segments]).T
        covered = 0.0
        for utterance in utterances:
            overlaps = np.minimum(stops, utterance.stop) - np.maximum(starts, utterance.start)
            covered += overlaps[overlaps > 0].sum()
        if is_sliver(covered, session.seconds):
            raise AbsentError(
                f"{self.path} has features for only {covered:.2f} s of the {session.seconds:.2f} s of speech of "
                f"session {session.name}. Check that they and their `segments` file are whole and belong to this "
                "recording, or leave the session out."
            )

    @cached_property
    def _matrices(self) -> dict[str, StoredMatrix]:
        matrices: dict[str, StoredMatrix] = {}
        for key, matrix in list_matrices(Path(self.path)):
            if key in matrices:
                raise IvecError(f"{matrices[key].file} and {matrix.file} both have features named {key}. Keep one.")
            matrices[key] = matrix
        if not matrices:
            raise IvecError(
                f"{self.path} holds no features. Give an .scp or .ark file, an HDF5 file with a dataset for each "
                "session, or a folder with a .npy file for each."
            )
        return matrices

    @cached_property
    def _utterances_by_recording(self) -> dict[str, list[_Utterance]]:
        """The lines of the `segments` files beside the features, for recordings that have any features."""
        listed = defaultdict(list)
        folders = {matrix.file.parent for matrix in self._matrices.values() if matrix.file.suffix != ".npy"}
        for folder in sorted(folders):
            for key, line in read_records(folder / "segments").items():
                recording, utterance = _parse_segment(key, line, folder / "segments")
                listed[recording].append(utterance)
        by_recording = {
            recording: sorted(utterances)
            for recording, utterances in listed.items()
            if any(utterance.key in self._matrices for utterance in utterances)
        }
        self._check_frame_shift(chain.from_iterable(by_recording.values()))
        return by_recording

    def _check_frame_shift(self, utterances: Iterable[_Utterance]) -> None:
        """A VAD drops a different share of each utterance. If all lack the same share, the frame shift is wrong."""
        long_enough = (
            utterance
            for utterance in utterances
            if utterance.key in self._matrices and utterance.stop - utterance.start > 2
        )
        shifts = [
            (utterance.stop - utterance.start) / (len(self._matrices[utterance.key].read()) + 1)
            for utterance in islice(long_enough, PROBED_UTTERANCES)
        ]
        if len(shifts) > 3 and 1.2 * self.frame_shift < min(shifts) and max(shifts) < 1.05 * min(shifts):
            raise IvecError(
                f"The utterances of {self.path} have a frame every {min(shifts):.2g} s, not {self.frame_shift:g}. "
                f"Say so with --set 'frontend.options={{frame_shift = {min(shifts):.2g}}}'."
            )

    def _utterances_of(self, session: Session) -> list[_Utterance]:
        recording = kaldi_id(session.name)
        if recording in self._utterances_by_recording:
            return [
                utterance._replace(stop=session.duration) if utterance.stop == _TO_THE_END else utterance
                for utterance in self._utterances_by_recording[recording]
            ]
        for key in (session.name, recording, Path(session.audio.file.name).stem):
            if key not in self._matrices:
                continue
            if len(session.segments) > 1 or session.speech_source != "unattributed":
                return [_Utterance(0, session.duration, key, whole_recording=True)]
            # In speaker verification a session is one utterance, which may be part of a recording.
            return [_Utterance(session.segments[0].start, session.segments[0].stop, key)]
        return []

    def _count_missing(self, without_features: list[_Utterance], reader: SessionReader) -> None:
        session = reader.session
        start, stop = session.segments[0].start, session.segments[-1].stop
        missing = [utterance for utterance in without_features if utterance.start < stop and utterance.stop > start]
        if sum(utterance.stop - utterance.start for utterance in missing) > MAX_MISSING_SHARE * session.seconds:
            raise IvecError(
                f"{self.path} has no features of {len(missing)} utterance(s) of session {session.name}, such as "
                f"{missing[0].key}. Compute them, or take their lines out of `segments`."
            )
        reader.notes.count(Note.UTTERANCES_WITHOUT_FEATURES, len(missing))

    def _read(self, utterance: _Utterance, session: Session) -> SegmentFeatures:
        matrix = self._matrices[utterance.key]
        frames = matrix.read()
        if frames.dtype.kind not in "fiub":
            raise IvecError(f"{matrix.file}: {utterance.key} holds {frames.dtype}. Store real numbers.")
        if not frames.size and not utterance.whole_recording:
            return SegmentFeatures(utterance.start, np.zeros((0, self.dims), np.float32))
        frames = np.asarray(frames, np.float32)
        stored_seconds = len(np.atleast_1d(frames)) * self.frame_shift
        start, seconds = utterance.start, utterance.stop - utterance.start
        fits_recording = abs(stored_seconds - session.duration) < min(EDGE_SECONDS, abs(stored_seconds - seconds))
        if utterance.whole_recording or fits_recording:
            # No frame may be missing from a whole recording, since that would move the turns.
            start, seconds, expected_seconds = 0, session.duration, session.duration
        elif frames.shape[1:] == (self.dims,):
            expected_seconds = min(seconds, stored_seconds)  # The user's VAD may have dropped frames.
        else:
            expected_seconds = seconds
        if problem := shape_problem(frames, expected_seconds, self.frame_shift, self.dims, "in frontend.options"):
            raise IvecError(
                f"{matrix.file}: {utterance.key}, for {seconds:.2f} s of session {session.name}, "
                f"has the shape {frames.shape}: {problem}"
            )
        return SegmentFeatures(start, frames)


def _parse_segment(key: str, line: str, path: Path) -> tuple[str, _Utterance]:
    """Return the recording and the utterance of one line of a `segments` file."""
    try:
        recording, *times = line.split()[:3]
        start, stop = map(float, times)
    except ValueError:
        raise IvecError(f"{path}: give {key} a recording, a start and an end.") from None
    if not (0 <= start < math.inf and (start <= stop < math.inf or stop == _TO_THE_END)):
        raise IvecError(
            f"{path}: {key} runs from {start:g} to {stop:g} s. Give a start from 0 upwards, and a later end or -1."
        )
    return recording, _Utterance(start, stop, key, whole_recording=(start, stop) == (0, _TO_THE_END))
