"""The front-end `file`: the user's own features, placed in time and cut to the participant's speech."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ivec.corpus.kaldi.writing import kaldi_id
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.frontends.joining import EDGE_SECONDS, within
from ivec.frontends.user.checked import shape_problem
from ivec.frontends.user.stored import Matrix, matrices
from ivec.io.kaldi.records import read_records

PROBED_UTTERANCES = 20
MOST_LACKING = 0.1  # of a session's speech. Kaldi leaves out what is too short or silent; more is a job that failed


class _Placed(NamedTuple):
    start: float
    stop: float
    key: str


@dataclass(frozen=True, kw_only=True)
class Precomputed(Frontend):
    path: str
    frame_shift: Annotated[float, Meta(ge=1e-4, le=10)] = 0.01

    @cached_property
    def _matrices(self) -> dict[str, Matrix]:
        found: dict[str, Matrix] = {}
        for key, matrix in matrices(Path(self.path)):
            if found.setdefault(key, matrix) is not matrix:
                raise IvecError(f"{found[key].file} and {matrix.file} both have features named {key}. Keep one.")
        if not found:
            raise IvecError(
                f"{self.path} holds no features. Give an .scp or .ark file, an HDF5 file with a dataset for each "
                "session, or a folder with a .npy file for each."
            )
        return found

    @cached_property
    def _utterances(self) -> dict[str, list[_Placed]]:
        """By recording, going by a `segments` file beside Kaldi's features."""
        placed = defaultdict(list)
        for folder in {matrix.file.parent for matrix in self._matrices.values() if matrix.file.suffix != ".npy"}:
            for key, line in read_records(folder / "segments").items():
                try:
                    recording, start, stop = line.split()[:3]
                    placed[recording].append(_Placed(float(start), float(stop), key))
                except ValueError:
                    raise IvecError(f"{folder / 'segments'}: give {key} a recording, a start and an end.") from None
        found = {name: sorted(own) for name, own in placed.items() if any(one.key in self._matrices for one in own)}
        self._check_shift(one for own in found.values() for one in own if one.key in self._matrices)
        return found

    def _check_shift(self, utterances: Iterable[_Placed]) -> None:
        """A VAD drops another share of each utterance. The same share of all means that frames are further apart."""
        probed = list(islice((one for one in utterances if one.stop - one.start > 2), PROBED_UTTERANCES))
        shifts = [(one.stop - one.start) / (len(self._matrices[one.key].read()) + 1) for one in probed]
        if len(shifts) > 3 and 1.2 * self.frame_shift < min(shifts) and max(shifts) < 1.05 * min(shifts):
            raise IvecError(
                f"The utterances of {self.path} have a frame every {min(shifts):.2g} s, not {self.frame_shift:g}. "
                f"Say so with --set 'frontend.options={{frame_shift = {min(shifts):.2g}}}'."
            )

    def _placed(self, session: Session) -> list[_Placed]:
        name = kaldi_id(session.name)
        if name in self._utterances:
            return self._utterances[name]
        # In speaker verification a session is one utterance, which may be part of a recording.
        start, stop, _ = session.segments[0]
        if len(session.segments) > 1 or session.speech_source == "turns":
            start, stop = 0, -1
        keys = (session.name, name, Path(session.audio.file.name).stem)
        return [_Placed(start, stop, key) for key in keys if key in self._matrices][:1]

    @cached_property
    def dims(self) -> int:
        for matrix in self._matrices.values():
            if (frames := matrix.read()).size:
                return frames.shape[-1]
        raise IvecError(f"All features in {self.path} are empty. Compute them again.")

    @property
    def digest(self) -> str:
        return f"{self.dims} dimensions"

    def stamp(self, session: Session) -> object:
        return [
            (*placed, self._matrices[placed.key].stamp())
            for placed in self._placed(session)
            if placed.key in self._matrices
        ]

    def _read(self, placed: _Placed, session: Session) -> SegmentFeatures:
        matrix = self._matrices[placed.key]
        frames = matrix.read()
        if frames.dtype.kind not in "fiub":
            raise IvecError(f"{matrix.file}: {placed.key} holds {frames.dtype}. Store real numbers.")
        if not frames.size and placed.stop >= 0:
            return SegmentFeatures(placed.start, np.zeros((0, self.dims), np.float32))
        frames, start, stop = np.asarray(frames, np.float32), placed.start, placed.stop
        lasts = len(np.atleast_1d(frames)) * self.frame_shift
        # Inside an utterance the user's VAD may have dropped frames. In a whole recording that would move the turns.
        seconds = min(stop - start, lasts) if frames.shape[1:] == (self.dims,) else stop - start
        if stop < 0 or abs(lasts - session.duration) < min(EDGE_SECONDS, abs(lasts - (stop - start))):
            start, stop, seconds = 0, session.duration, session.duration
        if problem := shape_problem(frames, seconds, self.frame_shift, self.dims, "in frontend.options"):
            raise IvecError(
                f"{matrix.file}: {placed.key}, for {stop - start:.2f} s of session {session.name}, "
                f"has the shape {frames.shape}: {problem}"
            )
        return SegmentFeatures(start, frames)

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        session = take.session
        if not (placed := self._placed(session)):
            raise AbsentError(
                f"{self.path} has no features named {session.name} (one of its names is {next(iter(self._matrices))}). "
                "Name each matrix after its session, or put Kaldi's `segments` file beside the features."
            )
        start, stop = session.segments[0].start, session.segments[-1].stop
        lacking = [one for one in placed if one.key not in self._matrices and one.start < stop and one.stop > start]
        if sum(one.stop - one.start for one in lacking) > MOST_LACKING * session.seconds:
            raise IvecError(
                f"{self.path} has no features of {len(lacking)} utterance(s) of session {session.name}, such as "
                f"{lacking[0].key}. Compute them, or take their lines out of `segments`."
            )
        take.counts["{} utterance(s) in `segments` have no features, and were left out"] += len(lacking)
        pieces = (self._read(one, session) for one in placed if one.key in self._matrices)
        return [own for piece in pieces for own in within(piece, self.frame_shift, session.segments)]
