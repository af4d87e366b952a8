import numpy as np
import pytest

from ivec.audio.source import AudioSource
from ivec.corpus.session import Session
from ivec.systems.decision import Calibrator
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore


@pytest.mark.parametrize("seed", range(10))
def test_a_higher_estimate_never_gives_a_lower_severity(seed):
    rng, none = np.random.default_rng(seed), np.zeros(0)
    facts = {"audio": AudioSource(), "duration": 1, "segments": (), "speech_source": "turns"}
    sessions = [Session(name=str(n), speaker=str(n), label=int(n > 9), score=n, **facts) for n in range(20)]
    held_out = [
        (one, RawScore(value, value, value, none, none, none))
        for one, value in zip(sessions, rng.normal(size=20), strict=True)
    ]
    decider = Calibrator.fit(sessions, held_out, Settings())
    low, high = (decider.decide(sessions[0], 1, RawScore(value, value, value, none, none, none)) for value in (-1, 1))
    assert low.severity <= high.severity
    assert (low.severity + high.severity) / 2 == pytest.approx(9.5, abs=1.5)
