"""Who speaks when, and which of the voices is the participant's.

`diarize.py` reads from top to bottom as the method, and `roles.py` tells the participant from the interviewers.
"""

from ivec.corpus.session import Session

SHORTEST_SECONDS = 8.0
"""A shorter recording is taken for one voice, since it has too little speech to tell two apart."""


def needs_diarizing(session: Session) -> bool:
    is_long_enough = session.duration >= SHORTEST_SECONDS
    return session.speech_source == "unattributed" and (is_long_enough or bool(session.chosen_voice))
