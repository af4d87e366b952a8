"""Kernels between text and matrices of numbers.

A session's tables hold 40 million numbers, and general CSV engines spend most of their time on what these lack.
"""

from typing import Any

import numpy as np

from ivec.models._kernels.compiler import kernel

_LF, _CR, _SPACE, _TAB, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _E = b'\n\r \t"+-.0e'
_LOWER = 0x20
_REACH = 300  # of exponents
_POWERS = 10.0 ** np.arange(-_REACH, _REACH + 1)
# What Windows, MATLAB, R and spreadsheets write where there is no finite number. Each fits one integer.
_WORDS = "1.#ind 1.#inf 1.#qnan 1.#snan 1.#ind00 1.#inf00 1.#qnan0 inf infinity nan nan(ind) na n/a #n/a #name? null"
MISSING_WORDS = _WORDS.split()
_MISSING = np.array([int.from_bytes(word.encode()) for word in MISSING_WORDS])
_LONGEST_WORD = 8
_ONE = np.uint64(1)  # an unsigned index is not checked for being negative


@kernel
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@kernel
def _is_blank(byte: int, separator: int) -> bool:
    return byte <= _QUOTE and ((byte == _SPACE) | (byte == _QUOTE) | (byte == _TAB)) and byte != separator


@kernel
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _LF) | (byte == _CR)


@kernel
def _end_of_missing(text: np.ndarray, at: int, separator: int, point: int) -> int:
    """Where the cell ends if it is empty or one of the words, and otherwise -1."""
    word = length = 0
    while not _ends_cell(text[at], separator):
        if not _is_blank(text[at], separator):
            word, length = word << 8 | (_POINT if text[at] == point else text[at] | _LOWER), length + 1
        at += 1
    return at if length == 0 or (length <= _LONGEST_WORD and word in _MISSING) else -1


@kernel
def read_rows(text: np.ndarray, separator: int, point: int, out: np.ndarray) -> tuple[int, Any, int]:
    """Fill `out` from bytes that end with a line end. Empty rows are skipped, and missing values are NaN.

    Gives the number of rows, then -1 or the place of a fault, and there the row's cells or, for a bad cell, 0.
    """
    at, row, column, filled, width = np.uint64(0), 0, 0, 0, out.shape[1]
    while at < len(text):
        while _is_blank(text[at], separator):
            at += _ONE
        sign = 1.0 - 2.0 * (text[at] == _MINUS)
        at += np.uint64((text[at] == _MINUS) | (text[at] == _PLUS))
        start, whole, exponent = at, 0.0, 0
        while _is_digit(text[at]):
            whole, at = 10 * whole + (text[at] - _ZERO), at + _ONE
        digits = np.int64(at - start)
        if text[at] == point:
            at += _ONE
            while _is_digit(text[at]):
                whole, exponent, at = 10 * whole + (text[at] - _ZERO), exponent - 1, at + _ONE
            digits -= exponent
        if text[at] | _LOWER == _E:
            direction, power = -1 if text[at + _ONE] == _MINUS else 1, 0
            at += _ONE + np.uint64((direction < 0) | (text[at + _ONE] == _PLUS))
            digits *= _is_digit(text[at])
            while _is_digit(text[at]):
                power, at = min(10 * power + (text[at] - _ZERO), 10**6), at + _ONE
            exponent += direction * power
        while _is_blank(text[at], separator):
            at += _ONE
        if digits and _ends_cell(text[at], separator):
            value = sign * whole * _POWERS[min(max(exponent + _REACH, 0), 2 * _REACH)]
        else:
            end = _end_of_missing(text, np.int64(start), separator, point)
            if end < 0:
                return row, np.int64(start), 0
            value, at = np.nan, np.uint64(end)
        if column < width:
            out[row, column] = value
        column += 1
        if at > start:
            filled = column
        if text[at] != separator:
            if filled and (column < width or filled > width):
                return row, np.int64(start), column
            row, column, filled = row + (filled > 0), 0, 0
        at += _ONE
    return row, -1, 0


@kernel
def write_rows(values: np.ndarray, separator: np.ndarray) -> np.ndarray:
    """Finite values under a million, to six significant digits and at most seven decimals."""
    text, at = np.empty(values.size * (10 + len(separator)), np.uint8), 0
    for row in values:
        for column, value in enumerate(row):
            size, decimals, places = abs(value), 7, 1
            while decimals and size >= _POWERS[_REACH + 6 - decimals]:
                decimals -= 1
            whole = np.uint32(size * _POWERS[_REACH + decimals] + 0.5)
            while decimals and whole % 10 == 0:
                whole, decimals = np.uint32(whole // 10), decimals - 1
            while places <= decimals or whole >= _POWERS[_REACH + places]:
                places += 1
            text[at] = _MINUS
            at += int(value < 0 and whole > 0) + places + int(decimals > 0)
            back = at - 1
            for place in range(places):
                if decimals and place == decimals:
                    text[back], back = _POINT, back - 1
                text[back], whole, back = _ZERO + whole % 10, np.uint32(whole // 10), back - 1
            if column < len(row) - 1:
                for byte in separator:
                    text[at], at = byte, at + 1
        text[at], at = _LF, at + 1
    return text[:at]
