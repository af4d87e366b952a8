"""Makes the participant's segments from a transcript's turns, and repairs the transcript's faults."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ivec.audio.reading import Recording
from ivec.corpus.daic.errata import Erratum
from ivec.corpus.session import Segment
from ivec.corpus.transcripts.sync import check_sync
from ivec.corpus.transcripts.turns import Span, Turn
from ivec.errors import IvecError
from ivec.notes import Note, SessionNotes

MAX_OVERRUN_SECONDS = 2.0
"""A transcript that runs further past the end belongs to a longer recording."""

_SCRUBBED = re.compile(r"\W*scrubbed[_ ]entry\W*", re.IGNORECASE)
_NOT_SPEECH = re.compile(r"(?:\s*(?:<[^<>]*>|\[[^\[\]]*\]))+\s*|[<\[]\s*synch?(?:ing)?\W*", re.IGNORECASE)


def participant_segments(
    name: str,
    source: str,
    turns: Sequence[Turn],
    participant: str | None,
    recording: Recording,
    erratum: Erratum,
    repairs: SessionNotes,
    *,
    thorough: bool = False,
) -> tuple[Segment, ...]:
    """Return the stretches in which the participant speaks alone, in order.

    Parameters
    ----------
    name, source
        The session's name and the transcript's, for messages.
    turns
        The turns of all speakers.
    participant
        The `speaker_key` of the participant, or None if the transcript does not say who speaks.
    recording
        The transcript's times are checked against it.
    erratum
        The known faults of this session, if it is one of DAIC-WOZ's.
    repairs
        Each change to the transcript is recorded here.
    thorough
        Also refuse a transcript that drifts, or whose pauses are not the recording's.
    """
    duration = recording.info.duration
    forward = [turn for turn in turns if turn.stop > turn.start]
    repairs.count(Note.BACKWARD_ROWS, len(turns) - len(forward))
    if participant is None:
        forward = _without_jumps(forward, duration, repairs)
    speech, removed = _speech_rows([turn for turn in forward if turn.speaker == participant], repairs)
    others = [(turn.start, turn.stop) for turn in forward if turn.speaker != participant]
    if participant is not None:
        _count_other_speakers(forward, participant, repairs)
    if not speech:
        raise IvecError(f"{source} has no speech of the participant. Give the recording's whole transcript.")

    verdict, shift = check_sync(
        recording, [turn[:2] for turn in speech], others + removed, erratum.shift, thorough=thorough
    )
    ends = [turn.stop + shift for turn in speech] + [stop + shift for _, stop in others]
    late_rows = sum(end > duration + MAX_OVERRUN_SECONDS for end in ends)
    allowed_late_rows = len(ends) // 4 if participant is None else 0  # Automatic transcripts have a few stray rows.
    if late_rows > allowed_late_rows:
        raise IvecError(
            f"{recording.source} is shorter than its transcript: it lasts {duration:.1f} s, and {source} runs to "
            f"{max(ends):.1f} s. Give the whole recording and its own transcript, with times in seconds."
        )
    if verdict == "misfit" and participant is not None:
        raise IvecError(
            f"{source} is out of step with {recording.source}, and no one shift clearly corrects it. "
            "Correct its times, and check that it belongs to this recording."
        )
    if verdict == "unrelated":
        raise IvecError(
            f"The pauses in {source} are not those of {recording.source}. Check that it belongs to this recording."
        )
    if verdict == "drifts":
        raise IvecError(
            f"{source} fits the start of {recording.source}, and drifts out of step by the end. It may have been made "
            "from a copy at another speed, or from one that was cut. Correct its times."
        )
    if shift:
        repairs.remarks.append(f"Moved the transcript of {name} by {shift:+.2f} s, where it fits the audio.")
    if verdict == "too few turns":
        repairs.count(Note.UNCHECKED_TIMES)
    if verdict in ("doubtful", "misfit"):
        repairs.remarks.append(f"The audio of {name} neither confirms nor corrects its transcript's times: check them.")

    segments = _disjoint(sorted(Segment(turn.start, turn.stop, turn.text) for turn in speech), repairs)
    segments = _cut(segments, others, repairs, Note.OVERLAP_CUT)
    segments = _cut(segments, removed, repairs, Note.SCRUBBED_CUT)
    if shift:
        segments = [Segment(round(start + shift, 6), round(stop + shift, 6), text) for start, stop, text in segments]
    outside = [(float("-inf"), 0.0), (duration, float("inf"))]
    segments = _cut(segments, outside, repairs, Note.OVERRUN_CUT)
    if erratum.interruption and erratum.interruption[0] < duration:
        segments = without_spans(segments, [erratum.interruption])
        start, stop = erratum.interruption
        repairs.remarks.append(f"Left out the interruption in {name}, from {start:g} to {stop:g} s.")
    if not segments:
        raise IvecError(f"{source} leaves no speech of the participant alone. Check its times and speakers.")
    return tuple(segments)


def _count_other_speakers(turns: Sequence[Turn], participant: str, repairs: SessionNotes) -> None:
    """The other speaker with the most rows is taken for the interviewer."""
    row_counts = Counter(turn.speaker for turn in turns if turn.speaker != participant)
    if not row_counts:
        repairs.count(Note.NO_INTERVIEWER)
    interviewer_rows = max((count for speaker, count in row_counts.items() if speaker), default=0)
    repairs.count(Note.THIRD_SPEAKER_ROWS, row_counts.total() - interviewer_rows)


def _without_jumps(turns: Sequence[Turn], duration: float, repairs: SessionNotes) -> list[Turn]:
    """In E-DAIC a row may start back at the beginning, and so span the rows before it."""
    kept: list[Turn] = []
    for turn in turns:
        if kept and turn.start < kept[-1].start and kept[-1].stop < min(turn.stop, duration):
            turn = turn._replace(start=kept[-1].stop)
            repairs.count(Note.JUMPING_ROWS)
        kept.append(turn)
    return kept


def _speech_rows(turns: Sequence[Turn], repairs: SessionNotes) -> tuple[list[Turn], list[Span]]:
    """Return the rows that are speech, and the stretches from which speech was removed."""
    scrubbed = [(turn.start, turn.stop) for turn in turns if _SCRUBBED.fullmatch(turn.text)]
    unscrubbed = [turn for turn in turns if not _SCRUBBED.fullmatch(turn.text)]
    speech = [turn for turn in unscrubbed if not _NOT_SPEECH.fullmatch(turn.text)]
    repairs.count(Note.SCRUBBED_ROWS, len(scrubbed))
    repairs.count(Note.NON_SPEECH_ROWS, len(unscrubbed) - len(speech))
    return speech, scrubbed


def _disjoint(segments: Iterable[Segment], repairs: SessionNotes) -> list[Segment]:
    """Trim sorted segments so that no sample counts twice."""
    kept: list[Segment] = []
    for segment in segments:
        if kept and segment.start < kept[-1].stop:
            repairs.count(Note.SELF_OVERLAP)
            segment = segment._replace(start=kept[-1].stop)
        if segment.stop > segment.start:
            kept.append(segment)
    return kept


def without_spans(segments: Sequence[Segment], spans: Sequence[Span]) -> list[Segment]:
    """Return the parts of sorted segments that lie outside all the spans. A segment's first part keeps its words."""
    return _cut(segments, spans, SessionNotes(), Note.OVERLAP_CUT)


def _cut(segments: Sequence[Segment], spans: Sequence[Span], repairs: SessionNotes, note: Note) -> list[Segment]:
    """Remove the spans from the segments, and count the segments that change under `note`."""
    cuts = _disjoint(sorted(Segment(*span) for span in spans), SessionNotes())
    ends = [cut.stop for cut in cuts]
    kept = []
    for segment in segments:
        parts = list(_uncut_parts(segment, cuts, bisect_right(ends, segment.start)))
        if parts != [segment]:
            repairs.count(note)
        kept += parts
    return kept


def _uncut_parts(segment: Segment, cuts: Sequence[Segment], index: int) -> Iterator[Segment]:
    """Yield the parts of a segment outside `cuts[index:]`. The first part keeps the words."""
    start, stop, text = segment
    while index < len(cuts) and cuts[index].start < stop:
        if cuts[index].start > start:
            yield Segment(start, cuts[index].start, text)
            text = ""
        start = cuts[index].stop
        index += 1
    if start < stop:
        yield Segment(start, stop, text)
