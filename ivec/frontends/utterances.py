"""The words that the participant said, without the transcriber's markup."""

import re

from ivec import cache
from ivec.corpus.session import Session

UNINTELLIGIBLE = re.compile(r"\bx{3,}\b", re.IGNORECASE)
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\bscrubbed[_ ]entry\b|_", re.IGNORECASE)


def strip_markup(text: str) -> str:
    """Remove sounds and notes in brackets, and the underscores that join the letters of an abbreviation."""
    return " ".join(_MARKUP.sub(" ", text).split())


def words_digest(session: Session) -> str:
    """Return a digest of the session's words, and of whether they are known to be the participant's."""
    return cache.digest(session.speech_source, [segment.text for segment in session.segments])
