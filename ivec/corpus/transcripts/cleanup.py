"""From a transcript's turns to the participant's segments, with the transcript's faults mended."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ivec.audio.reading import Recording
from ivec.corpus.daic.errata import Erratum
from ivec.corpus.session import Segment
from ivec.corpus.transcripts.reading import Turn
from ivec.corpus.transcripts.sync import Span, align
from ivec.errors import IvecError
from ivec.io.files import StoredFile

MAX_OVERRUN_SECONDS = 2.0
"""A transcript that runs further past the end belongs to a longer recording."""

_SCRUBBED = re.compile(r"\W*scrubbed[_ ]entry\W*", re.IGNORECASE)
_NOT_SPEECH = re.compile(r"(?:\s*(?:<[^<>]*>|\[[^\[\]]*\]))+\s*|[<\[]\s*synch?(?:ing)?\W*", re.IGNORECASE)


@dataclass
class Mends:
    counts: Counter[str] = field(default_factory=Counter)
    """Common mends, which are summed over a corpus. Each key is a sentence with a place for its count."""
    notes: list[str] = field(default_factory=list)

    def count(self, sentence: str, times: int) -> None:
        if times:
            self.counts[sentence] += times


def participant_segments(
    name: str,
    file: StoredFile,
    turns: Sequence[Turn],
    participant: str | None,
    recording: Recording,
    erratum: Erratum,
    mends: Mends,
) -> tuple[Segment, ...]:
    """With no `participant`, the transcript is an automatic one that does not say who speaks."""
    duration = recording.info.duration
    forward = [turn for turn in turns if turn.stop > turn.start]
    mends.count("Left out {} transcript row(s) that end before they start", len(turns) - len(forward))
    if participant is None:
        forward = _without_jumps(forward, duration, mends)
    own, removed = _speech_rows([turn for turn in forward if turn.speaker == participant], mends)
    others = [(turn.start, turn.stop) for turn in forward if turn.speaker != participant]
    if participant is not None and not others:
        mends.count("Found no rows of an interviewer in {} transcript(s), so overlap with one cannot be cut", 1)
    voices = Counter(turn.speaker for turn in forward if turn.speaker != participant)
    interviewer = max((rows for speaker, rows in voices.items() if speaker), default=0)
    mends.count("Left out {} row(s) of a third, misspelt or unnamed speaker", voices.total() - interviewer)
    if not own:
        raise IvecError(f"{file} has no speech of the participant. Give the recording's whole transcript.")

    verdict, shift = align(recording, [turn[:2] for turn in own], others + removed, erratum.shift)
    ends = [turn.stop + shift for turn in own] + [stop + shift for _, stop in others]
    late = sum(end > duration + MAX_OVERRUN_SECONDS for end in ends)
    if late > (len(ends) // 4 if participant is None else 0):  # automatic transcripts have a few stray rows
        raise IvecError(
            f"{recording.source} is shorter than its transcript: it lasts {duration:.1f} s, and {file} runs to "
            f"{max(ends):.1f} s. Give the whole recording and its own transcript, with times in seconds."
        )
    if verdict == "misfit" and participant is not None:
        raise IvecError(
            f"{file} is out of step with {recording.source}, and no one shift clearly mends it. "
            "Correct its times, and check that it belongs to this recording."
        )
    if shift:
        mends.notes.append(f"Moved the transcript of {name} by {shift:+.2f} s, where it fits the audio.")
    mends.count("Could not check {} transcript(s) of few turns against the audio", verdict == "too few turns")
    if verdict in ("doubtful", "misfit"):
        mends.notes.append(f"The audio of {name} neither confirms nor corrects its transcript's times: check them.")

    segments = _disjoint(sorted(Segment(turn.start, turn.stop, turn.text) for turn in own), mends)
    segments = _cut(segments, others, mends, "Cut overlap with another speaker out of {} row(s)")
    segments = _cut(segments, removed, mends, "Cut scrubbed stretches out of {} row(s)")
    if shift:
        segments = [Segment(round(start + shift, 6), round(stop + shift, 6), text) for start, stop, text in segments]
    outside = [(float("-inf"), 0.0), (duration, float("inf"))]
    segments = _cut(segments, outside, mends, "Cut {} row(s) that reach beyond the recording")
    if erratum.interruption and erratum.interruption[0] < duration:
        segments = _cut(segments, [erratum.interruption], Mends(), "")
        start, stop = erratum.interruption
        mends.notes.append(f"Left out the interruption in {name}, from {start:g} to {stop:g} s.")
    if not segments:
        raise IvecError(f"{file} leaves no speech of the participant alone. Check its times and speakers.")
    return tuple(segments)


def _without_jumps(turns: Sequence[Turn], duration: float, mends: Mends) -> list[Turn]:
    """In E-DAIC a row may start back at the beginning, and so span the rows before it."""
    kept: list[Turn] = []
    for turn in turns:
        if kept and turn.start < kept[-1].start and kept[-1].stop < min(turn.stop, duration):
            turn = turn._replace(start=kept[-1].stop)
            mends.count("Shortened {} transcript row(s) that jump back in time", 1)
        kept.append(turn)
    return kept


def _speech_rows(turns: Sequence[Turn], mends: Mends) -> tuple[list[Turn], list[Span]]:
    """The rows that are speech, and the stretches from which speech was removed."""
    scrubbed = [(turn.start, turn.stop) for turn in turns if _SCRUBBED.fullmatch(turn.text)]
    unscrubbed = [turn for turn in turns if not _SCRUBBED.fullmatch(turn.text)]
    speech = [turn for turn in unscrubbed if not _NOT_SPEECH.fullmatch(turn.text)]
    mends.count("Left out {} row(s) of scrubbed speech", len(scrubbed))
    mends.count("Left out {} row(s) of sync marks, sounds or transcribers' notes", len(unscrubbed) - len(speech))
    return speech, scrubbed


def _disjoint(segments: Iterable[Segment], mends: Mends) -> list[Segment]:
    """No sample may count twice."""
    kept: list[Segment] = []
    for segment in segments:
        if kept and segment.start < kept[-1].stop:
            mends.count("Trimmed {} row(s) that overlap the same speaker's row before", 1)
            segment = segment._replace(start=kept[-1].stop)
        if segment.stop > segment.start:
            kept.append(segment)
    return kept


def _cut(segments: Sequence[Segment], spans: Sequence[Span], mends: Mends, sentence: str) -> list[Segment]:
    holes = _disjoint(sorted(Segment(*span) for span in spans), Mends())
    ends = [hole.stop for hole in holes]
    kept = []
    for segment in segments:
        pieces = list(_around(segment, holes, bisect_right(ends, segment.start)))
        mends.count(sentence, pieces != [segment])
        kept += pieces
    return kept


def _around(segment: Segment, holes: Sequence[Segment], index: int) -> Iterator[Segment]:
    """The parts of a segment outside `holes[index:]`. The first keeps the words."""
    start, stop, text = segment
    while index < len(holes) and holes[index].start < stop:
        if holes[index].start > start:
            yield Segment(start, holes[index].start, text)
            text = ""
        start = holes[index].stop
        index += 1
    if start < stop:
        yield Segment(start, stop, text)
