"""Lists the faults of DAIC-WOZ that are known by session number. They apply to no other corpus."""

from typing import NamedTuple

SESSIONS = frozenset(str(number) for number in range(300, 493) if number not in (342, 394, 398, 460))


class Erratum(NamedTuple):
    shift: float = 0
    """The distributed transcript is early by this many seconds. Some users hold corrected copies."""
    interruption: tuple[float, float] | None = None
    """The interview is interrupted between these times, in seconds."""


ERRATA = {
    "306": Erratum(interruption=(290, 307)),
    "318": Erratum(shift=34.319917),
    "321": Erratum(shift=3.8379167),
    "341": Erratum(shift=6.1892),
    "362": Erratum(shift=16.8582),
    "373": Erratum(interruption=(352, 430.3)),
    "444": Erratum(interruption=(285.6, 387)),
}
