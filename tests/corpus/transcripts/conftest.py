import pytest
from corpus.builders import AUDIO, sound, wav, write
from corpus.transcripts.writers import RATE, SECONDS, TURNS

from ivec.corpus.session_files import open_session


@pytest.fixture(scope="session")
def interview_wav():
    return wav(sound(TURNS, seconds=SECONDS, rate=RATE), RATE)


@pytest.fixture
def open_with(tmp_path, interview_wav):
    """Open the interview `visit.wav` with a transcript, or with several that are given by their names."""

    def open_interview(files, participant=None, *, beside=False, notes=None):
        files = files if isinstance(files, dict) else {"transcript": files}
        write(tmp_path, {"visit.wav": interview_wav, **files})
        return open_session(
            tmp_path / "visit.wav",
            transcript=None if beside else [tmp_path / name for name in files],
            all_speech=False,
            audio=AUDIO,
            participant=participant,
            notes=notes,
        )

    return open_interview
