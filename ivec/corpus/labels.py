"""Parses labels, scores and genders as people write them. `where` names the file and line for an error."""

import re

from ivec.corpus.session import Gender
from ivec.corpus.settings import CorpusSettings
from ivec.errors import IvecError
from ivec.io.text_tables import is_missing, simplified

_DECIMAL = re.compile(r"-?\d+[.,]\d+([eE][+-]?\d{1,2})?")
_BINARY = {"no": 0, "false": 0, "n": 0, "yes": 1, "true": 1, "y": 1}
_GENDERS: dict[str, Gender] = {"f": "f", "female": "f", "woman": "f", "m": "m", "male": "m", "man": "m"}


def whole_number(text: str) -> str:
    """Restore a whole number, such as 303, that a spreadsheet has written as 303.0 or 3.03E+02."""
    if _DECIMAL.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text


def parse_label(text: str, corpus: CorpusSettings, where: str) -> int | None:
    """Return 0 or 1, or None for a blank. Class names are tried first, as they may be numbers themselves."""
    names = [simplified(name) for name in corpus.class_names]
    text = whole_number(text)
    if not text.startswith("-") and simplified(text) in names:
        return names.index(simplified(text))
    if text in ("0", "1"):
        return int(text)
    if is_missing(text):
        return None
    if text.lower() not in _BINARY:
        first, second = corpus.class_names
        raise IvecError(
            f"{where}: the label {text[:40]!r} is not 0, 1, {first!r} or {second!r}. "
            "Correct it, or name your classes in corpus.class_names."
        )
    return _BINARY[text.lower()]


def checked_score(score: float | None, corpus: CorpusSettings, where: str) -> float | None:
    """Return the score, or refuse it if it lies outside the questionnaire's range."""
    low, high = corpus.score_range
    if score is not None and not low <= score <= high:
        raise IvecError(
            f"{where}: the score {score:g} lies outside {low:g} to {high:g}. "
            "Correct it, or set corpus.score_range and corpus.cutoff for your questionnaire."
        )
    return score


def label_of(score: float | None, corpus: CorpusSettings) -> int | None:
    """Return the class that the cut-off gives a score."""
    return None if score is None else int(score >= corpus.cutoff)


def parse_gender(text: str, where: str) -> Gender | None:
    """Return f or m. Any other word, such as unknown or non-binary, gives None."""
    gender = _GENDERS.get(text.lower())
    if gender is None and whole_number(text).isdigit():
        raise IvecError(f"{where}: the gender {text!r} is a code, and studies differ on its meaning. Write f or m.")
    return gender
