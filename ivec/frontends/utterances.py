"""What the participant said, without the transcriber's markup."""

import re

from ivec import cache
from ivec.corpus.session import Session

UNINTELLIGIBLE = re.compile(r"\bx{3,}\b", re.IGNORECASE)
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\bscrubbed[_ ]entry\b|_", re.IGNORECASE)


def spoken(text: str) -> str:
    """Sounds and notes stand in brackets, and underscores join the letters of an abbreviation."""
    return " ".join(_MARKUP.sub(" ", text).split())


def words_stamp(session: Session) -> str:
    return cache.digest(session.speech_source, [segment.text for segment in session.segments])
