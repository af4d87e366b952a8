"""Decides which tiers of a Praat or ELAN annotation are speakers, and which annotate their speech."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ivec.corpus.transcripts.speakers import (
    are_speakers,
    could_be_speakers,
    is_interviewer,
    is_known_speaker,
    is_speaker_heading,
    names_somebody,
    speakers_from_text,
)
from ivec.corpus.transcripts.turns import ReadingContext, Turn, make_turn, speaker_key
from ivec.errors import IvecError
from ivec.io.text_tables import quoted

_MAX_SHARE_TALKED_OVER = 0.3
"""No other speaker talks over more than this share of the participant's speech."""
_NEARLY_ALL = 0.9
_SAME_TIME_SECONDS = 0.002
_PAUSES = {"", "sil", "silent", "silence", "sp", "pause", "<sil>", "<eps>", "<p:>", "#", "_"}


class Tier(NamedTuple):
    """Holds a named row of intervals. Their speaker is not yet known, and their labels are their `text`."""

    name: str
    intervals: list[Turn]
    participant: str = ""
    """ELAN has this attribute for the person whom a tier describes."""


class Layer(IntEnum):
    """Says what a tier's intervals are. Of one speaker's tiers, the one that comes first here gives the turns."""

    UTTERANCES = 0
    UNSPECIFIED = 1
    WORDS = 2
    PHONES = 3
    ANNOTATION = 4


_LAYER_NAMES = {
    Layer.UTTERANCES: "utterance|utt|speech|turn|sentence|phrase|ipu|transcript|transcription|text|tx|orth|ortho"
    "|orthography|orthographic|ort|ref|silence|vad|default",
    Layer.WORDS: "word|wrd|token|ort-mau",
    Layer.PHONES: "phone|phoneme|phon|phonetic|syllable|syll|segment|mau|kan-mau|kan|ipa",
    Layer.ANNOTATION: "topic|theme|task|phase|section|note|comment|remark|noise|event|sound|laughter|laugh|pause"
    "|overlap|gesture|gaze|emotion|affect|sentiment|code|coding|gloss|translation|pos|lemma|morpheme|tone|pitch"
    "|prosody|intonation|stress|disfluency|disfluencies|misc",
}
# The speaker may stand before the layer's name or after it. Finer layers are tried first, as in `ort-mau`.
_LAYER_PATTERNS = {
    layer: re.compile(rf"(?:(?P<before>.*?)[\W_]+)??(?:{names})s?\d*\W*|(?:{names})s?[\W_]+(?P<after>.*?)\W*", re.I)
    for layer, names in sorted(_LAYER_NAMES.items(), reverse=True)
}


def is_pause(label: str) -> bool:
    """Tell whether an interval's label is empty, or is one that aligners and Praat give to silence."""
    return label.strip().lower() in _PAUSES


def parse_tier_name(name: str) -> tuple[str, Layer]:
    """Split a name such as `Anna - words`, `words_Anna` or `tx@Anna` into its speaker, if any, and its layer."""
    layer_name, at_sign, speaker = name.rpartition("@")
    if at_sign:
        return speaker, parse_tier_name(layer_name)[1]
    for layer, pattern in _LAYER_PATTERNS.items():
        if match := pattern.fullmatch(name):
            return match["before"] or match["after"] or "", layer
    return name, Layer.UNSPECIFIED


def turns_of_tiers(tiers: Sequence[Tier], context: ReadingContext) -> list[Turn]:
    """Return the speakers' turns. Each speaker may have a tier, or one tier's labels may name the speakers."""
    tiers = [tier for tier in tiers if tier.intervals]
    if not tiers:
        return []
    label_tiers = [tier for tier in tiers if _labels_are_speakers(tier, context)]
    by_speaker = _turns_by_speaker([tier for tier in tiers if tier not in label_tiers], context)
    unattributed = by_speaker.pop("", [])
    any_known = any(is_known_speaker(speaker, context) for speaker in by_speaker)

    if label_tiers and not (any_known and len(by_speaker) > 1):
        label_tiers = [tier for tier in label_tiers if is_speaker_heading(tier.name)] or label_tiers
        if len(label_tiers) > 1:
            raise _unclear([tier.name for tier in label_tiers], context)
        return _with_words(
            [make_turn(turn.start, turn.stop, turn.text) for turn in label_tiers[0].intervals], unattributed
        )
    if any_known or len(by_speaker) > 1:
        return [turn for turns in _without_annotations(by_speaker, context) for turn in turns]

    # No tier is surely a speaker's, so the file may say only when somebody speaks.
    if not by_speaker and not unattributed:
        if len(tiers) > 1:
            raise _unclear([tier.name for tier in tiers], context)
        return tiers[0].intervals
    turns = [turn._replace(speaker=None) for turn in next(iter(by_speaker.values()), unattributed)]
    if by_speaker and unattributed:
        turns = speakers_from_text(turns, context)
        if not names_somebody(turns):
            raise _unclear([tier.name for tier in tiers], context)
        return _with_words(turns, unattributed)
    return turns


def _unclear(tier_names: Sequence[str], context: ReadingContext) -> IvecError:
    return IvecError(
        f"{context.file} does not show which of its tiers hold the speakers: {quoted(tier_names)}. "
        "Name the speakers' tiers 'Participant' and 'Interviewer', or name a tier of their names 'speaker'."
    )


def _labels_are_speakers(tier: Tier, context: ReadingContext) -> bool:
    """Tell whether a tier's intervals are labelled with who speaks, and not with what they say."""
    if parse_tier_name(tier.name)[1] in (Layer.WORDS, Layer.PHONES):
        return False
    labels = [interval.text for interval in tier.intervals]
    if is_speaker_heading(tier.name) and could_be_speakers(labels):
        return True
    return are_speakers(labels, context) and (len(set(labels)) > 1 or not is_known_speaker(tier.name, context))


def _speaker_and_layer(tier: Tier, context: ReadingContext) -> tuple[str, Layer]:
    """Return whose tier it is. ELAN's participant attribute counts unless the tier's own name says more."""
    if speaker_key(tier.name) in context.participant_keys:
        return tier.name, Layer.UTTERANCES
    speaker, layer = parse_tier_name(tier.name)
    if is_interviewer(speaker) or speaker_key(speaker) in context.participant_keys:
        return speaker, layer
    if speaker_key(tier.participant) in context.participant_keys or not is_known_speaker(speaker, context):
        return tier.participant or speaker, layer
    return speaker, layer


def _turns_by_speaker(tiers: Sequence[Tier], context: ReadingContext) -> dict[str, list[Turn]]:
    """Take each speaker's coarsest tier of speech. Speech that belongs to nobody is under the empty key."""
    candidates = defaultdict(list)
    for tier in tiers:
        speaker, layer = _speaker_and_layer(tier, context)
        if layer != Layer.ANNOTATION:
            candidates[speaker_key(speaker)].append((layer, speaker, tier))
    by_speaker: dict[str, list[Turn]] = defaultdict(list)
    for key, described in candidates.items():
        coarsest = min(layer for layer, _, _ in described)
        chosen = [(speaker, tier) for layer, speaker, tier in described if layer == coarsest]
        # Tiers that share only their participant attribute may be two people's, so they keep their own names.
        distinct = {speaker_key(parse_tier_name(tier.name)[0]) for _, tier in chosen}
        for speaker, tier in chosen:
            label = tier.name if key and len(distinct) > 1 else speaker
            intervals = _joined(tier.intervals) if coarsest >= Layer.WORDS else tier.intervals
            by_speaker[speaker_key(label)] += [interval.spoken_by(label) for interval in intervals]
    return dict(by_speaker)


def _joined(intervals: Sequence[Turn]) -> list[Turn]:
    """Join words or phones that follow each other with no pause."""
    joined: list[Turn] = []
    for interval in intervals:
        if joined and abs(interval.start - joined[-1].stop) < _SAME_TIME_SECONDS:
            joined[-1] = joined[-1]._replace(stop=interval.stop, text=f"{joined[-1].text} {interval.text}")
        else:
            joined.append(interval)
    return joined


def _with_words(turns: Sequence[Turn], words: Sequence[Turn]) -> list[Turn]:
    """Give each turn the text of the intervals whose middle lies in it."""
    ordered = sorted(((word.start + word.stop) / 2, word.text) for word in words)
    middles = [middle for middle, _ in ordered]
    worded = []
    for turn in turns:
        inside = ordered[bisect_left(middles, turn.start) : bisect_left(middles, turn.stop)]
        worded.append(turn._replace(text=turn.text or " ".join(text for _, text in inside)))
    return worded


def _without_annotations(by_speaker: dict[str, list[Turn]], context: ReadingContext) -> list[list[Turn]]:
    """Leave out the tiers with unfamiliar names that annotate the participant's speech instead of taking turns."""
    participant = next((key for key in map(speaker_key, context.participant_names) if key in by_speaker), None)
    if participant is None:
        _refuse_tier_over_interviewer(by_speaker, context)
        return list(by_speaker.values())
    speakers, annotations = [], []
    for speaker, turns in by_speaker.items():
        if is_known_speaker(turns[0].label, context) or not _annotates(turns, by_speaker[participant]):
            speakers.append(turns)
        else:
            annotations.append(speaker)
    names = quoted(by_speaker[speaker][0].label for speaker in annotations)
    if annotations and len(speakers) == 1:
        raise IvecError(
            f"{context.file} has the tier(s) {names} over the participant's speech, which may be a speaker or an "
            "annotation. Name a speaker's tier 'Interviewer', and end the name of any other in 'notes'."
        )
    if annotations:
        context.notes.append(f"Took the tier(s) {names} of {context.file.name} for annotations, and not for speakers.")
    return speakers


def _refuse_tier_over_interviewer(by_speaker: dict[str, list[Turn]], context: ReadingContext) -> None:
    """The only tier besides the interviewer's would be taken for the participant, so it must not hold the questions."""
    others = [speaker for speaker in by_speaker if not is_interviewer(speaker)]
    questions = [turn for speaker, turns in by_speaker.items() if is_interviewer(speaker) for turn in turns]
    if len(others) != 1 or not questions or is_known_speaker(others[0], context):
        return
    if _overlap_seconds(by_speaker[others[0]], questions) > _NEARLY_ALL * _seconds(questions):
        raise _unclear([turns[0].label for turns in by_speaker.values()], context)


def _annotates(intervals: Sequence[Turn], speech: Sequence[Turn]) -> bool:
    """Tell whether a tier describes a speaker's speech, and does not take turns with it.

    An annotation covers much of the speech, or lies almost wholly on it, or lies mostly on it and follows its turns.
    """
    overlap = _overlap_seconds(intervals, speech)
    if overlap > _MAX_SHARE_TALKED_OVER * _seconds(speech) or overlap > _NEARLY_ALL * _seconds(intervals):
        return True
    starts, stops = np.array([(turn.start, turn.stop) for turn in speech]).T
    following = 0
    for interval in intervals:
        shares_an_edge = np.minimum(abs(starts - interval.start), abs(stops - interval.stop)) < _SAME_TIME_SECONDS
        encloses = (interval.start <= starts) & (stops <= interval.stop)
        if shares_an_edge.any() or encloses.any():
            following += 1
    return overlap > _seconds(intervals) / 2 and following > len(intervals) / 2


def _seconds(turns: Sequence[Turn]) -> float:
    return sum(turn.stop - turn.start for turn in turns)


def _overlap_seconds(intervals: Sequence[Turn], speech: Sequence[Turn]) -> float:
    starts, stops = np.array([(turn.start, turn.stop) for turn in speech]).T
    overlaps = (np.minimum(stops, interval.stop) - np.maximum(starts, interval.start) for interval in intervals)
    return sum(float(seconds[seconds > 0].sum()) for seconds in overlaps)
