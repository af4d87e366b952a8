"""Which copies of each training session there are. They are made on the fly, and never leave their speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ivec.cache import digest
from ivec.corpus.session import Segment, Session
from ivec.corpus.speech import Speech
from ivec.frontends.base import SessionReader
from ivec.frontends.settings import AugmentSettings
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile

ORIGINAL = "original"
PART = "part"
LEAST_COPY_SECONDS = 20.1  # This gives three whole splices.
SHORT_CLIP_SECONDS = 8
EXCERPT = "excerpt"
EXCERPT_SECONDS = (2, 6, 30)
MOST_EXCERPTED_SESSIONS = 200


class Copy(NamedTuple):
    name: str = ORIGINAL
    kind: Literal["clean", "warp", "noise", "reverb", "mp3", "transform", "part", "excerpt"] = "clean"
    argument: Any = None
    seed: int = 0
    share: float = 1.0
    """An altered copy holds this share of the speech, or `LEAST_COPY_SECONDS` if that is more."""
    position: float = 0.0
    """That stretch lies at the start of the speech for 0, and at its end for 1."""

    def seconds_of(self, session: Session) -> float:
        """Return about how much of the session's speech the copy holds."""
        if self.kind in ("clean", "part"):
            return session.seconds
        if self.kind == "excerpt":
            return self.argument[1] - self.argument[0]
        return min(max(self.share * session.seconds, LEAST_COPY_SECONDS), session.seconds)

    def of(self, original: SessionReader) -> SessionReader:
        """Return a reader of this copy, which alters the original's speech only when that is asked for."""
        if self.kind == "clean":
            return original
        if self.kind == "part":
            return original.with_session(_part_of(original.session, *self.argument))
        if self.kind == "excerpt":
            return original.with_session(stretch_of(original.session, *self.argument))
        return SessionReader(
            original.session, original.audio, lambda: self._altered(original.speech, original.audio.rate)
        )

    def _altered(self, speech: Speech, rate: int) -> Speech:
        from ivec.audio import augment  # audiomentations is slow to import

        alter: Any = {
            "warp": augment.warp,
            "noise": augment.add_noise,
            "reverb": augment.reverberate,
            "mp3": augment.compress,
            "transform": augment.transform,
        }[self.kind]
        seconds = max(self.share * speech.seconds, LEAST_COPY_SECONDS)
        if seconds < speech.seconds:
            speech = speech.stretch(self.position * (speech.seconds - seconds), seconds, rate)
        return replace(speech, segments=alter(speech.segments, rate, self.argument, self.seed))


def _part_of(session: Session, number: int, parts: int) -> Session:
    """Return one part of a session. It has whole segments, which keep their words, unless there are too few."""
    lengths = np.array([segment.stop - segment.start for segment in session.segments])
    owners = ((np.cumsum(lengths) - lengths / 2) * parts / lengths.sum()).astype(int)
    if len(set(owners)) == parts:
        return replace(session, segments=tuple(compress(session.segments, owners == number)))
    return stretch_of(session, *np.linspace(0, lengths.sum(), parts + 1)[number : number + 2].tolist())


def stretch_of(session: Session, first: float, last: float) -> Session:
    """Return the session from `first` to `last`, which count the seconds within its segments."""
    lengths = np.array([segment.stop - segment.start for segment in session.segments])
    cut = []
    for segment, before in zip(session.segments, (np.cumsum(lengths) - lengths).tolist(), strict=True):
        start, stop = segment.start + max(first - before, 0), min(segment.stop, segment.start + last - before)
        if start < stop:
            cut.append(segment if (start, stop) == segment[:2] else Segment(start, stop))
    return replace(session, segments=tuple(cut))


def sub_sessions(parts: int) -> list[Copy]:
    """Return copies that cut a session into contiguous stretches with about the same amount of speech."""
    return [Copy(f"{PART}{number + 1}of{parts}", "part", (number, parts)) for number in range(parts)]


def plan_excerpts(sessions: Sequence[Session]) -> dict[str, list[Copy]]:
    """Return short stretches from the middle of the sessions. They are scored in calibration, and never trained on."""
    excerpts = {}
    for session in sessions[:: 1 + len(sessions) // MOST_EXCERPTED_SESSIONS]:
        total = session.seconds
        excerpts[session.name] = [
            Copy(f"{EXCERPT}{seconds}s", "excerpt", (total / 2, total / 2 + seconds))
            for seconds in EXCERPT_SECONDS
            if seconds < total / 3
        ]
    return excerpts


def transform_digests(copies: Mapping[str, list[Copy]]) -> list[tuple[str, str]]:
    """Return the name and digest of each file that a transform reads, such as noises and impulse responses."""
    paths: set[Path] = set()
    for copy in chain.from_iterable(copies.values()):
        if copy.kind == "transform":
            for option, value in copy.argument.items():
                if option.endswith("_path"):
                    paths.update(map(Path, np.ravel(value)))
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return sorted((file.name, content_digest(StoredFile(str(file)))) for file in files)


def plan_copies(sessions: Sequence[Session], settings: AugmentSettings | None, seed: int) -> dict[str, list[Copy]]:
    """Return each session's original and its augmented copies (Nasir et al., section 4.5).

    Oversampling repeats the whole set, the clean speech included. Were one class noisier than the other, the model
    would learn the noise.
    """
    if settings is None or not settings.enabled:
        return {session.name: [Copy()] for session in sessions}
    kinds = [Copy("clean")]
    if settings.warp:
        kinds.append(Copy("warp", "warp", settings.warp))
    kinds += [Copy(f"noise{snr:g}dB", "noise", snr) for snr in settings.noise_snrs]
    kinds += [Copy(f"reverb{seconds:g}s", "reverb", seconds) for seconds in settings.reverb_seconds]
    kinds += [Copy(f"mp3-{kilobits}kbps", "mp3", kilobits) for kilobits in settings.mp3_kbps]
    kinds += [Copy(str(description.get("name")), "transform", description) for description in settings.transforms]
    plan = {}
    for session in sessions:
        own_kinds, turn = kinds, int(digest(seed, session.name)[:8], 16)
        if settings.share < 1 and session.seconds < SHORT_CLIP_SECONDS and len(kinds) > 1:
            own_kinds = [kinds[0], kinds[1 + turn % (len(kinds) - 1)]]
        _, *copies = own_kinds * (settings.oversample if session.label == 1 else 1)
        plan[session.name] = [Copy()] + [
            copy._replace(
                name=f"{number}-{copy.name}",
                seed=int(digest(seed, session.name, number)[:15], 16),
                share=settings.share,
                position=(turn + number) % len(copies) / max(len(copies) - 1, 1),
            )
            for number, copy in enumerate(copies, 1)
        ]
    return plan


def are_short_clips(sessions: Sequence[Session]) -> bool:
    """Tell whether most of the sessions are single words, sentences or vowels."""
    return 2 * sum(session.seconds < SHORT_CLIP_SECONDS for session in sessions) > len(sessions)
