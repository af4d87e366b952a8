"""Formats the demo's tables as text.

They hold tens of millions of numbers. `numpy.savetxt` takes five times as long over them, and cannot use threads.
"""

import numpy as np

from ivec.models._kernels.compiler import kernel

_LF, _MINUS, _POINT, _ZERO = b"\n-.0"
_SIGNIFICANT_DIGITS, _MOST_DECIMALS = 6, 7
_LONGEST_NUMBER = len("-0.1234567")
_POWERS_OF_TEN = 10.0 ** np.arange(_MOST_DECIMALS + 2)
# A magnitude below the entry at some index has room for that many decimals.
_LIMITS = 10.0 ** (_SIGNIFICANT_DIGITS - np.arange(_MOST_DECIMALS + 1))


def csv_text(values: np.ndarray, separator: bytes) -> bytes:
    """Format finite values below a million, to six significant digits and at most seven decimals."""
    return _format_rows(values, np.frombuffer(separator, np.uint8)).tobytes()


@kernel
def _rounded(magnitude: float) -> tuple[np.uint32, int]:
    """Return the digits to print as an integer, and how many of them are decimals. Trailing zeros are dropped."""
    decimals = _MOST_DECIMALS
    while decimals and magnitude >= _LIMITS[decimals]:
        decimals -= 1
    digits = np.uint32(magnitude * _POWERS_OF_TEN[decimals] + 0.5)
    while decimals and digits % 10 == 0:
        digits = np.uint32(digits // 10)
        decimals -= 1
    return digits, decimals


@kernel
def _format_rows(values: np.ndarray, separator: np.ndarray) -> np.ndarray:
    text = np.empty(values.size * (_LONGEST_NUMBER + len(separator)), np.uint8)
    end = 0
    for row in values:
        for value in row:
            digits, decimals = _rounded(abs(value))
            digit_count = decimals + 1
            while digits >= _POWERS_OF_TEN[digit_count]:
                digit_count += 1
            text[end] = _MINUS  # The first digit overwrites this if there is no sign.
            end += int(value < 0 and digits > 0) + digit_count + int(decimals > 0)
            position = end
            for place in range(digit_count):  # The digits are written from right to left.
                if decimals and place == decimals:
                    position -= 1
                    text[position] = _POINT
                position -= 1
                text[position] = _ZERO + digits % 10
                digits = np.uint32(digits // 10)
            for byte in separator:
                text[end] = byte
                end += 1
        end -= len(separator)
        text[end] = _LF
        end += 1
    return text[:end]
