"""How each entry of `multitask.streams` is read, cut into steps and encoded."""

from typing import NamedTuple

from ivec.frontends import specs
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.models.network.sequences import Stepper
from ivec.systems.settings import IVECTORS, Settings


class Authors(NamedTuple):
    """What the code of Qureshi et al. has for a stream."""

    units: tuple[int, ...]
    seconds: float
    """Between the frames that it keeps."""


AUTHORS = {
    "pose": Authors((18, 15), 0.3),
    "gaze": Authors((24,), 0.3),
    "action-units": Authors((24,), 0.3),
    "covarep": Authors((37,), 0.04),
    "formant": Authors((10,), 0.1),
    "words": Authors((200,), 0),
}
_OTHERS = Authors((64,), 0)


class Source(NamedTuple):
    spec: str
    chain: FeaturePipeline

    @property
    def name(self) -> str:
        return specs.portable(self.spec)

    @property
    def _authors(self) -> Authors:
        first, *joined = specs.parse(self.spec)
        return _OTHERS if joined else AUTHORS.get(first.name, _OTHERS)

    def units(self, settings: Settings) -> list[int]:
        return [settings.multitask.units] if settings.multitask.units else list(self._authors.units)

    def stepper(self, settings: Settings) -> Stepper:
        """A splice's i-vector and an utterance's embedding are a step already."""
        options = settings.multitask
        whole = self.spec == IVECTORS or all(part.name == "words" for part in self.chain.parts)
        frames = 1 if whole else max(round((options.step_seconds or self._authors.seconds) / self.chain.frame_shift), 1)
        return Stepper(frames, bool(options.step_seconds) and frames > 1, options.standardise == "session")


def _source(spec: str, settings: Settings) -> Source:
    if spec == IVECTORS:
        return Source(spec, FeaturePipeline(settings.frontend, settings.audio.rate))
    own = spec == settings.frontend.name and IVECTORS not in settings.multitask.streams
    base = settings.frontend if own else FrontendSettings(deltas=0, cmn="none")
    options = ({"voiced_only": True} if spec == "covarep" else {}) | base.options
    frontend = FrontendSettings(
        name=spec, options=options, deltas=base.deltas, cmn=base.cmn, cmn_seconds=base.cmn_seconds
    )
    return Source(spec, FeaturePipeline(frontend, settings.audio.rate, optional=True))


def sources(settings: Settings) -> list[Source]:
    """In the order given, but for `ivectors`: the extractor learns from the first chain."""
    return [_source(spec, settings) for spec in sorted(settings.multitask.streams, key=lambda spec: spec != IVECTORS)]
