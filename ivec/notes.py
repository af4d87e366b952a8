"""Notes on what was repaired or left out of a session. Readers and front-ends count them, and this file words them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from ivec.errors import listed


class Note(Enum):
    """The kinds of repair that are counted. Caches store a note's name, so its sentence can be reworded freely."""

    # Transcripts
    BACKWARD_ROWS = "Left out {count} transcript row(s) that end before they start"
    JUMPING_ROWS = "Shortened {count} transcript row(s) that jump back in time"
    SCRUBBED_ROWS = "Left out {count} row(s) of scrubbed speech"
    NON_SPEECH_ROWS = "Left out {count} row(s) of sync marks, sounds or transcribers' notes"
    THIRD_SPEAKER_ROWS = "Left out {count} row(s) of a third, misspelt or unnamed speaker"
    NO_INTERVIEWER = "Found no rows of an interviewer in {count} transcript(s), so overlap with one cannot be cut"
    UNCHECKED_TIMES = "Could not check {count} transcript(s) of few turns against the audio"
    SELF_OVERLAP = "Trimmed {count} row(s) that overlap the same speaker's row before"
    OVERLAP_CUT = "Cut overlap with another speaker out of {count} row(s)"
    SCRUBBED_CUT = "Cut scrubbed stretches out of {count} row(s)"
    OVERRUN_CUT = "Cut {count} row(s) that reach beyond the recording"

    # Features of the audio
    SHORT_SEGMENTS = "{count} segment(s) shorter than a frame were left out"
    NO_VOICED_FRAME = "{count} session(s) have no voiced frame, so their pitch is the middle of its range"
    SMILE_NOT_FINITE = "{count} value(s) of openSMILE were not finite, and were set to 0"
    SMILE_SHORT_SEGMENTS = "{count} segment(s) too short for openSMILE were left out"
    SMILE_IN_PARTS = "{count} session(s) are so long that their eGeMAPS functionals are a mean over parts"
    UNALIGNED_TURNS = "{count} turn(s) could not be aligned to their words, and give no phones"
    INTERRUPTED_TURNS = "{count} turn(s) that an overlap cuts in two give no phones"
    UNKNOWN_WORDS = "{count} word(s) are not in the aligner's dictionary, and give no phones"

    # Features from files. The subject is the kind of table, the stream or the columns.
    NO_STREAM = "{count} session(s) have no {subject} stream"
    UTTERANCES_WITHOUT_FEATURES = "{count} utterance(s) in `segments` have no features, and were left out"
    OPENFACE_FILE = "{count} session(s) have their {subject} from OpenFace's single file, not from CLNF's"
    OTHER_FRAME_RATE = "Resampled the {subject} of {count} session(s) to 30 frames/s"
    BLANK_COLUMNS = "Set {subject} to 0 in {count} session(s)"
    UNVOICED_FRAMES = "Left out {count} {subject} frame(s) that are unvoiced"
    UNCOVERED_FRAMES = "Left out {count} {subject} frame(s) that the video does not cover"
    UNTRACKED_FRAMES = "Left out {count} {subject} frame(s) in which the face was not tracked"
    MISSING_VALUES = "Left out {count} {subject} frame(s) with a missing or infinite value"
    FRAMES_PAST_END = "Left out {count} {subject} frame(s) past the end of the file"
    SCRUBBED_FRAMES = "Left out {count} {subject} frame(s) of scrubbed speech"

    def sentence(self, count: int, subject: str = "") -> str:
        return self.value.format(count=count, subject=subject)


Counts = Mapping[str, int]
"""How often each repair was made. A key is the note's name, and after a space its subject, if it has one."""


@dataclass
class SessionNotes:
    """What was repaired or left out in one session."""

    counts: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    """Whole sentences about this session alone, which cannot be added up over a corpus."""

    def count(self, note: Note, times: int = 1, subject: str = "") -> None:
        if times:
            self.counts[f"{note.name} {subject}".rstrip()] += int(times)

    def sentences(self, session: str) -> list[str]:
        return [*self.remarks, *describe_counts({session: self.counts})]


def describe_counts(by_session: Mapping[str, Counts]) -> list[str]:
    """Return a sentence for each kind of repair, with its total and the sessions that needed it."""
    by_key: dict[str, dict[str, int]] = defaultdict(dict)
    for session, counts in by_session.items():
        for key, count in counts.items():
            by_key[key][session] = count
    sentences = []
    for key, counts in by_key.items():
        name, _, subject = key.partition(" ")
        sentences.append(f"{Note[name].sentence(sum(counts.values()), subject)}: {listed(counts)}.")
    return sorted(sentences)
