"""Looks up millions of words of a text among known names, with array operations in place of a loop over words."""

from collections.abc import Sequence

import numpy as np

UNKNOWN = -1
_SLOTS_PER_NAME = 8


def encoded(name: str) -> bytes:
    """Kaldi's files are bytes, so a name in any encoding passes through unchanged."""
    return name.encode(errors="surrogateescape")


class NameTable:
    """A hash table with linear probing. A name is held as a row of 64-bit integers, padded with zero bytes."""

    def __init__(self, names: Sequence[str]) -> None:
        spelled = [encoded(name) for name in names]
        # One byte is always spare, so that a longer word never equals a name that it begins with.
        self.width = 8 * (max(map(len, spelled), default=0) // 8 + 1)
        # The last row, which `UNKNOWN` selects, matches no word.
        self._rows = self._as_rows(np.array([*spelled, b""], f"S{self.width}"))
        self._masks = self._as_rows(np.array([b"\xff" * length for length in range(self.width + 1)]))
        bits = (_SLOTS_PER_NAME * len(self._rows)).bit_length()
        self._shift, slots = np.uint64(64 - bits), [UNKNOWN] * 2**bits
        for number, slot in enumerate(self._first_slots(self._rows[:-1]).tolist()):
            while slots[slot] != UNKNOWN:
                slot = (slot + 1) % len(slots)
            slots[slot] = number
        self._table = np.array(slots, np.int32)

    def _as_rows(self, strings: np.ndarray) -> np.ndarray:
        return strings.view(np.uint64).reshape(len(strings), self.width // 8)

    def _first_slots(self, rows: np.ndarray) -> np.ndarray:
        hashes = np.zeros(len(rows), np.uint64)
        for column in rows.T:
            hashes ^= hashes >> np.uint64(29)
            hashes += column
            hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hash
        return (hashes >> self._shift).view(np.int64)

    def _differ(self, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        first, *others = (rows != self._rows.take(numbers, axis=0)).T
        for column in others:
            first = first | column
        return first

    def find(self, text: bytes, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the number of the name that each `text[start:stop]` is, or `UNKNOWN`."""
        windows = np.ndarray(len(text), f"V{self.width}", text + bytes(self.width), strides=(1,))
        rows = self._as_rows(windows[starts])
        rows &= self._masks.take(stops - starts, axis=0, mode="clip")
        slots = self._first_slots(rows)
        numbers = self._table.take(slots)
        pending = np.flatnonzero(self._differ(rows, numbers))
        while len(pending := pending[numbers[pending] != UNKNOWN]):
            slots[pending] += 1
            numbers[pending] = self._table.take(slots[pending], mode="wrap")
            pending = pending[self._differ(rows[pending], numbers[pending])]
        return numbers
