"""Parses CSV text that holds only numbers, in a compiled kernel.

A session's tables hold 40 million numbers. General CSV readers spend most of their time on quoting and on types,
which these tables do not need. Every function here relies on the text ending with a line end.
"""

from typing import Any

import numpy as np

from ivec.models._kernels.compiler import kernel

MISSING_WORDS = (
    *("1.#ind", "1.#inf", "1.#qnan", "1.#snan", "1.#ind00", "1.#inf00", "1.#qnan0"),
    *("inf", "infinity", "nan", "nan(ind)", "na", "n/a", "#n/a", "#name?", "null"),
)
"""Windows, MATLAB, R and spreadsheets write these where there is no finite number."""

# The kernel compares a word as one integer, which holds up to eight letters.
_MISSING_CODES = np.array([int.from_bytes(word.encode()) for word in MISSING_WORDS])
_LONGEST_WORD = 8

_LF, _CR, _SPACE, _TAB, _QUOTE = b'\n\r \t"'
_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE_BIT = 0x20
_LARGEST_EXPONENT = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_ONE = np.uint64(1)  # Positions are unsigned, since numba then does not check them for being negative.


@kernel
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@kernel
def _is_blank(byte: int, separator: int) -> bool:
    # The first comparison settles nearly every byte, and `|` saves the branches that `or` would take.
    return byte <= _QUOTE and ((byte == _SPACE) | (byte == _QUOTE) | (byte == _TAB)) and byte != separator


@kernel
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _LF) | (byte == _CR)


@kernel
def _end_of_missing(text: np.ndarray, position: int, separator: int, decimal_mark: int) -> int:
    """Return where the cell ends if it is empty or one of `MISSING_WORDS`, and otherwise -1."""
    code = length = 0
    while not _ends_cell(text[position], separator):
        if not _is_blank(text[position], separator):
            letter = _POINT if text[position] == decimal_mark else text[position] | _LOWER_CASE_BIT
            code = code << 8 | letter
            length += 1
        position += 1
    is_missing = length == 0 or (length <= _LONGEST_WORD and code in _MISSING_CODES)
    return position if is_missing else -1


@kernel
def read_rows(text: np.ndarray, separator: int, decimal_mark: int, out: np.ndarray) -> tuple[int, Any, int]:
    """Fill `out` from the bytes of whole lines. Empty rows are skipped, and missing values are NaN.

    Returns
    -------
    rows : int
        How many rows were filled.
    fault_offset : int
        Where in `text` the first fault is, or -1 if there is none.
    cells : int
        If the fault is a row of the wrong length, how many cells it has. If it is a cell that is no number, 0.
    """
    position, row, column, width = np.uint64(0), 0, 0, out.shape[1]
    last_filled = 0  # A row may have any number of empty cells after this one.
    while position < len(text):
        while _is_blank(text[position], separator):
            position += _ONE
        # Signs come at random, so arithmetic is faster here than a branch.
        sign = 1.0 - 2.0 * (text[position] == _MINUS)
        start = position + np.uint64((text[position] == _MINUS) | (text[position] == _PLUS))

        # Read a number such as 1.5e-3. As a function of its own, this part takes twice as long.
        position, mantissa, exponent = start, 0.0, 0
        while _is_digit(text[position]):
            mantissa = 10 * mantissa + (text[position] - _ZERO)
            position += _ONE
        digit_count = np.int64(position - start)
        if text[position] == decimal_mark:
            position += _ONE
            while _is_digit(text[position]):
                mantissa = 10 * mantissa + (text[position] - _ZERO)
                exponent -= 1
                position += _ONE
            digit_count -= exponent
        if text[position] | _LOWER_CASE_BIT == _E:
            position += _ONE
            is_negative = text[position] == _MINUS
            if is_negative or text[position] == _PLUS:
                position += _ONE
            if not _is_digit(text[position]):
                digit_count = np.int64(0)  # An exponent without digits makes the cell no number.
            power = 0
            while _is_digit(text[position]):
                power = min(10 * power + (text[position] - _ZERO), 10**6)  # The cap prevents an overflow.
                position += _ONE
            exponent += -power if is_negative else power

        while _is_blank(text[position], separator):
            position += _ONE
        if digit_count and _ends_cell(text[position], separator):
            index = min(max(exponent + _LARGEST_EXPONENT, 0), 2 * _LARGEST_EXPONENT)
            value = sign * mantissa * _POWERS_OF_TEN[index]
        else:
            end = _end_of_missing(text, np.int64(start), separator, decimal_mark)
            if end < 0:
                return row, np.int64(start), 0
            value, position = np.nan, np.uint64(end)

        if column < width:
            out[row, column] = value
        column += 1
        if position > start:
            last_filled = column
        if text[position] != separator:  # The line ends here.
            if last_filled:
                if column < width or last_filled > width:
                    return row, np.int64(start), column
                row += 1
            column = last_filled = 0
        position += _ONE
    return row, -1, 0
