"""Who speaks when, and which of the voices is the participant's.

`diarize.py` reads from top to bottom as the method, and `roles.py` tells the participant from the interviewers.
"""

SHORTEST_SECONDS = 8.0
"""A shorter recording is taken for one voice, since it has too little speech to tell two apart."""
