"""How each entry of `multitask.streams` is read, and cut into the time steps of its LSTM."""

from typing import NamedTuple

from msgspec.structs import replace

from ivec.frontends import specs
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.models.network.sequences import Stepper
from ivec.systems.baselines.multitask.settings import IVECTORS, MultitaskSettings, MultitaskSystemSettings


class PublishedSizes(NamedTuple):
    """What the code of Qureshi et al. has for a stream."""

    units: tuple[int, ...]
    seconds: float
    """The time between the frames that it keeps."""


PUBLISHED_SIZES = {
    "pose": PublishedSizes((18, 15), 0.3),
    "gaze": PublishedSizes((24,), 0.3),
    "action-units": PublishedSizes((24,), 0.3),
    "covarep": PublishedSizes((37,), 0.04),
    "formant": PublishedSizes((10,), 0.1),
    "words": PublishedSizes((200,), 0),
}
_OTHER_STREAMS = PublishedSizes((64,), 0)


class InputStream(NamedTuple):
    spec: str
    pipeline: FeaturePipeline

    @property
    def name(self) -> str:
        return specs.portable(self.spec)

    @property
    def _published(self) -> PublishedSizes:
        first, *joined = specs.parse(self.spec)
        return _OTHER_STREAMS if joined else PUBLISHED_SIZES.get(first.name, _OTHER_STREAMS)

    def units(self, options: MultitaskSettings) -> list[int]:
        return [options.units] if options.units else list(self._published.units)

    def stepper(self, options: MultitaskSettings) -> Stepper:
        if self.spec == IVECTORS or all(part.name == "words" for part in self.pipeline.parts):
            frames = 1  # A splice's i-vector and an utterance's embedding are a time step already.
        else:
            frames = max(round((options.step_seconds or self._published.seconds) / self.pipeline.frame_shift), 1)
        return Stepper(frames, bool(options.step_seconds) and frames > 1, options.standardise == "session")


def _input_stream(spec: str, settings: MultitaskSystemSettings) -> InputStream:
    if spec == IVECTORS:
        return InputStream(spec, FeaturePipeline(settings.frontend, settings.audio.rate))
    is_main_frontend = spec == settings.frontend.name and IVECTORS not in settings.multitask.streams
    base = settings.frontend if is_main_frontend else FrontendSettings(deltas=0, cmn="none")
    options = ({"voiced_only": True} if spec == "covarep" else {}) | base.options
    frontend = replace(base, name=spec, options=options, pca=0, vtln=False)
    return InputStream(spec, FeaturePipeline(frontend, settings.audio.rate, optional=True))


def input_streams(settings: MultitaskSystemSettings) -> list[InputStream]:
    """Return the streams in the given order, but with `ivectors` first: the extractor reads the first pipeline."""
    ordered = sorted(settings.multitask.streams, key=lambda spec: spec != IVECTORS)
    return [_input_stream(spec, settings) for spec in ordered]
