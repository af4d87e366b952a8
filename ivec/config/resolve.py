"""The one place where the user's choices and all defaults become the settings in force."""

import math
from collections.abc import Sequence

from ivec.config.parsing import build_settings
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import SHORT_CLIP_SECONDS, are_short_clips
from ivec.frontends.specs import is_spectral, parse
from ivec.systems.base import System
from ivec.systems.registry import system_class

_VERIFICATION = {"task": "verification", "splice.seconds": 0.0, "augment.enabled": False, "tv.splices": 0}


def resolve_config(
    choices: FlatSettings, training: Sequence[Session], *, has_trials: bool = False, sustained: bool = False
) -> Settings:
    """Return the settings in force. Each of these sources overrides those before it:

    1. the defaults in the schema;
    2. splices and model sizes that suit the length and the amount of the `training` speech;
    3. the task's defaults;
    4. the front-end's defaults;
    5. the system's defaults;
    6. the settings of a pretrained extractor;
    7. the user's `choices`, which `with_target_defaults` has completed before the corpus was read.

    They are worked out from last to first, since each can depend on those that override it. `sustained` says that
    the training sessions are held vowels.
    """
    system = build_system(choices)
    decided = system.extractor_defaults(choices) | choices
    decided = system.defaults(choices) | decided
    decided = frontend_defaults(build_settings(decided)) | decided
    decided = _task_defaults(system, choices, has_trials) | decided
    if not (has_trials or system.settings.corpus.embeddings):
        decided = _clip_defaults(training, sustained, decided) | decided
    decided = build_system(decided).corpus_defaults(training, decided) | decided
    return build_settings(decided)


def build_system(values: FlatSettings) -> System:
    """Return the system with these values, and the schema's defaults for all else."""
    settings = build_settings(values)
    return system_class(settings.system)(settings)


def frontend_defaults(settings: Settings) -> FlatSettings:
    defaults: FlatSettings = {}
    if not is_spectral(settings.frontend.name):
        defaults |= {"frontend.deltas": 0, "frontend.cmn": "none"}
    if any(part.built_in and part.built_in.slow for spec in settings.frontend_specs() for part in parse(spec)):
        defaults["augment.enabled"] = False
    return defaults


def _clip_defaults(training: Sequence[Session], sustained: bool, decided: FlatSettings) -> FlatSettings:
    """Suit a study of words, sentences or vowels. A longer recording is then scored in splices of their length."""
    defaults: FlatSettings = {}
    if are_short_clips(training):
        lengths = sorted(session.seconds for session in training)
        seconds = float(min(math.ceil(lengths[len(lengths) * 9 // 10]), SHORT_CLIP_SECONDS))
        defaults |= {"splice.seconds": seconds, "splice.shift": seconds / 2}
    if sustained:  # A vowel's mean is all that there is to it, and it has one voice.
        defaults |= {"frontend.cmn": "none", "diarization.enabled": False}
    if defaults and decided.get("system", "ivector") == "ivector":
        # In a few seconds, pitch and voicing say much that MFCCs miss, and altered copies blur more than they teach.
        if not decided.keys() & {"frontend.name", "frontend.options", "frontend.vtln"}:
            defaults["frontend.name"] = "mfcc+prosody"
        defaults["tv.iterations"] = 3
        if not sustained and not any(name.startswith("augment.") for name in decided):
            defaults["augment.enabled"] = False
        if sustained:  # Further Gaussians would tell speakers apart, since there are no phones to tell apart.
            defaults["ubm.num_gauss"] = 2 if decided.get("ubm.per_class") else 1
    return defaults


def _task_defaults(system: System, choices: FlatSettings, has_trials: bool) -> FlatSettings:
    if not has_trials:
        if choices.get("task") == "verification":
            raise IvecError(
                "Speaker verification needs a corpus with Kaldi data directories train/ and dev/, and dev/trials. "
                "Give one with --corpus."
            )
        return {}
    if choices.get("task", "verification") != "verification":
        raise IvecError(
            "The corpus has dev/trials, which makes it one for speaker verification. Use egs/verification/run.sh."
        )
    if not system.verifies_speakers:
        raise IvecError(f"--system {system.settings.system} does not verify speakers. Leave --system out.")
    return _VERIFICATION
