"""The [multitask] section of the settings."""

import msgspec


class MultitaskSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    streams: tuple[str, ...] = ("pose", "gaze", "action-units", "covarep", "formant", "words")
    """Each is a front-end, as `--frontend` takes it, or `ivectors`."""
