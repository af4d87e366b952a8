import numpy as np
import pytest
import soundfile
from recipe.driver import audio, members

import ivec
from ivec.systems import long_sessions, model

pytestmark = pytest.mark.slow


def test_files_that_are_scored_together_get_their_own_scores_and_refusals(corpus, trained, tmp_path):
    paths = [audio(corpus, name) for name, *_ in members(corpus, "dev")] * 3
    paths.insert(1, tmp_path / "missing.wav")
    assert max(map(len, model._small_files_together(paths))) > 1
    scorer = ivec.load(trained / "model.h5")
    outcomes = list(scorer.score_many(paths))
    assert "missing.wav" in str(outcomes.pop(1))
    alone = [scorer.score(path).calibrated_llr for path in paths[:1] + paths[2:7]]
    assert [score.calibrated_llr for score in outcomes] == pytest.approx(alone * 3, abs=1e-3)


def test_a_long_session_is_scored_in_parts_and_its_silent_parts_are_left_out(corpus, trained, monkeypatch):
    scorer, (name, *_) = ivec.load(trained / "model.h5"), members(corpus, "dev")[0]
    speech = np.tile(soundfile.read(audio(corpus, name))[0], 12)
    whole = scorer.score(speech, rate=16000, all_speech=True)
    monkeypatch.setattr(long_sessions, "LONGEST_PART_SECONDS", len(speech) / 16000 / 2 + 1)
    in_parts = scorer.score(np.concatenate([speech, 0 * speech]), rate=16000, all_speech=True)
    assert in_parts.speech_seconds == pytest.approx(whole.speech_seconds, rel=0.02)
    assert in_parts.calibrated_llr == pytest.approx(whole.calibrated_llr, abs=0.2)
    with pytest.raises(ivec.IvecError, match="silent"):
        scorer.score(0 * speech, rate=16000, all_speech=True)
