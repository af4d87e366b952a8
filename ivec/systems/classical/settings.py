"""The [summary], [svm] and [forest] sections of the settings."""

import msgspec


class SummarySettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class SvmSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ForestSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
