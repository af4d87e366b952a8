import numpy as np
import pytest

from ivec.audio.source import AudioSource
from ivec.corpus.session import Session
from ivec.systems.calibration import Calibrator
from ivec.systems.scores import RawScore


@pytest.mark.parametrize("seed", range(10))
def test_a_higher_estimate_never_gives_a_lower_severity(seed):
    facts = {"audio": AudioSource(), "duration": 1, "segments": (), "speech_source": "turns"}
    sessions = [Session(name=str(n), speaker=str(n), label=int(n > 9), score=n, **facts) for n in range(20)]
    estimates = np.random.default_rng(seed).normal(size=20)
    held_out = [(session, RawScore(value, value, value)) for session, value in zip(sessions, estimates, strict=True)]
    calibrator = Calibrator.fit(sessions, held_out, calibrate=True, regressor="ridge", score_range=(0, 24))
    low, high = (calibrator.apply(sessions[0], 1, RawScore(value, value, value)) for value in (-1, 1))
    assert low.severity <= high.severity
    assert (low.severity + high.severity) / 2 == pytest.approx(9.5, abs=1.5)
