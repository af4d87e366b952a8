"""Which copies of each training session there are. They are made on the fly, and never leave their speaker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ivec.corpus.session import Session
from ivec.corpus.speech import Speech
from ivec.frontends.settings import AugmentSettings
from ivec.store import digest

ORIGINAL = "original"


class Copy(NamedTuple):
    name: str = ORIGINAL
    kind: Literal["clean", "warp", "noise", "transform"] = "clean"
    argument: Any = None
    seed: int = 0

    def of(self, speech: Speech, rate: int) -> Speech:
        if self.kind == "clean":
            return speech
        from ivec.audio import augment  # audiomentations is slow to import

        make: Any = {"warp": augment.warp, "noise": augment.add_noise, "transform": augment.transform}[self.kind]
        return replace(speech, segments=make(speech.segments, rate, self.argument, self.seed))


def plan_copies(sessions: Sequence[Session], settings: AugmentSettings, seed: int) -> dict[str, list[Copy]]:
    """Each session's original and copies.

    Oversampling repeats the whole set, the clean speech included. Were one class noisier than the other, the model
    would learn the noise.
    """
    kinds = [Copy("clean")]
    if settings.warp:
        kinds.append(Copy("warp", "warp", settings.warp))
    kinds += [Copy(f"noise{snr:g}dB", "noise", snr) for snr in settings.noise_snrs]
    kinds += [Copy(str(description.get("name")), "transform", description) for description in settings.transforms]
    plan = {}
    for session in sessions:
        wanted = kinds * (settings.oversample if session.label == 1 else 1) if settings.enabled else []
        plan[session.name] = [Copy()] + [
            copy._replace(name=f"{number}-{copy.name}", seed=int(digest(seed, session.name, number)[:15], 16))
            for number, copy in enumerate(wanted[1:], 1)
        ]
    return plan
