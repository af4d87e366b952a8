"""Checks of a study's recordings for whatever would inflate its result.

`screen.py` runs them. `fingerprints.py` finds copies of a recording, `voices.py` finds one voice under two names, and
`conditions.py` measures the room and the channel. `check.py` is `ivec check`.
"""
