import numpy as np
import pytest

from ivec.audio.source import AudioSource
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.frontends.base import SessionReader
from ivec.frontends.copies import sub_sessions


@pytest.mark.parametrize("seed", range(20))
def test_sub_sessions_hold_all_of_the_speech_once(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.exponential(10, 2 * rng.integers(1, 6))).reshape(-1, 2)
    segments = tuple(Segment(start, stop, "words") for start, stop in times)
    session = Session(
        name="a", speaker="a", audio=AudioSource(), duration=1e3, segments=segments, speech_source="turns"
    )
    parts = [copy.of(SessionReader(session, AudioSettings())).session for copy in sub_sessions(rng.integers(2, 5))]
    cut = [segment for part in parts for segment in part.segments]
    assert all(part.seconds > 0 for part in parts)
    assert sum(part.seconds for part in parts) == pytest.approx(session.seconds)
    assert np.diff(np.ravel([segment[:2] for segment in cut])).min() >= -1e-9
    assert all(segment in segments for segment in cut if segment.text)
