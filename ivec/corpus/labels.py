"""Parses labels, scores and genders as people write them. `where` names the file and line for an error."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ivec.corpus.session import Gender
from ivec.corpus.target import Target
from ivec.errors import IvecError, listed, nearest
from ivec.io.text_tables import Row, Table, is_missing, simplified

_DECIMAL = re.compile(r"-?\d+[.,]\d+([eE][+-]?\d{1,2})?")
_BINARY = {"0": 0, "1": 1, "no": 0, "false": 0, "n": 0, "yes": 1, "true": 1, "y": 1}
_SPACE_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])[\s_-]+(?=\w)")
_GENDERS: dict[str, Gender] = {"f": "f", "female": "f", "woman": "f", "m": "m", "male": "m", "man": "m"}


def whole_number(text: str) -> str:
    """Restore a whole number, such as 303, that a spreadsheet has written as 303.0 or 3.03E+02."""
    if _DECIMAL.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text


def class_key(text: str) -> str:
    """Return what the spellings of one class share. `Low mood` equals `low_mood`, while `B+` differs from `B-`."""
    return _SPACE_BETWEEN_WORDS.sub("", unicodedata.normalize("NFKC", whole_number(text)).casefold())


def is_binary(text: str) -> bool:
    """Tell whether a cell is 0 or 1, no or yes, or false or true."""
    return class_key(text) in _BINARY


def parse_label(text: str, target: Target, where: str) -> int | None:
    """Return the index of a class, or None for a blank. Class names are tried first, as they may be numbers."""
    names, key = target.class_names, class_key(text)
    if key in (keys := [class_key(name) for name in names]):
        return keys.index(key)
    if is_missing(text):
        return None
    if target.cutoff is not None and not text.startswith("-") and simplified(key) in map(simplified, names):
        return list(map(simplified, names)).index(simplified(key))
    if len(names) == 2 and key in _BINARY:
        return _BINARY[key]
    if target.cutoff is None:
        raise IvecError(f"{where}: the label {text[:40]!r} is none of the classes {listed(names)}. Correct it.")
    raise IvecError(
        f"{where}: the label {text[:40]!r} is not 0, 1, {names[0]!r} or {names[1]!r}. Correct it, or name your two "
        "classes in corpus.class_names. With --set task=classification, every label names a class."
    )


def checked_score(score: float | None, target: Target, where: str) -> float | None:
    """Return the score, or refuse it if it lies outside the questionnaire's range."""
    if score is None or target.score_range is None:
        return score
    low, high = target.score_range
    if not low <= score <= high:
        remedy = "set corpus.score_range"
        if target.cutoff is not None:
            remedy += " and corpus.cutoff for your questionnaire. With --set task=regression, any number will do"
        raise IvecError(
            f"{where}: the {target.score_name} {score:g} lies outside {low:g} to {high:g}. Correct it, or {remedy}."
        )
    return score


def find_column(heading: str, table: Table, known: Mapping[str, Sequence[str]]) -> str | None:
    """Return the table's column for a heading that the user typed. `known` is what the table was read with."""
    aliases = {simplified(alias): column for column, headings in known.items() for alias in headings}
    wanted = aliases.get(simplified(heading), heading)
    alike = [column for column in table.columns if simplified(column) == simplified(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def require_column(heading: str, table: Table, known: Mapping[str, Sequence[str]], option: str) -> str:
    if column := find_column(heading, table, known):
        return column
    guess = nearest(heading, table.columns)
    raise IvecError(f"{option} names {heading!r}, which is no column of {table.file}. Did you mean {guess}?")


class OutcomeColumns(NamedTuple):
    """The columns that hold the label and the score. A name is empty where there is no such column."""

    label: str
    score: str

    @classmethod
    def of(cls, table: Table, column: str | None, target: Target) -> OutcomeColumns:
        """`column` is the table's name for the target's column, or None if the table lacks that."""
        if not target.column:
            return cls("" if target.is_regression else "label", "score")
        if column is None:
            return cls("", "")
        cells = [cell for cell in table.values(column) if not is_missing(cell)]
        names = set(map(class_key, target.class_names))
        if target.cutoff is None:
            holds_labels = not target.is_regression
        else:
            holds_labels = all(is_binary(cell) or class_key(cell) in names for cell in cells)
        return cls(column, "") if holds_labels else cls("", column)

    def read(self, table: Table, row: Row, target: Target) -> tuple[int | None, float | None]:
        """Return a row's label and its score."""
        where = table.where(row)
        label = parse_label(row.get(self.label), target, where) if self.label else None
        return label, checked_score(table.number(row, self.score), target, where) if self.score else None


def parse_gender(text: str, where: str) -> Gender | None:
    """Return f or m. Any other word, such as unknown or non-binary, gives None."""
    gender = _GENDERS.get(text.lower())
    if gender is None and whole_number(text).isdigit():
        raise IvecError(f"{where}: the gender {text!r} is a code, and studies differ on its meaning. Write f or m.")
    return gender
