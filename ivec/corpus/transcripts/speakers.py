"""Tells speakers' names from other labels, and decides which speaker is the participant."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ivec.corpus.transcripts.turns import ReadingContext, Turn, make_turn, speaker_key
from ivec.errors import IvecError
from ivec.io.text_tables import quoted, simplified

MAX_SPEAKERS = 8
"""A column or tier with more distinct labels than this is not suspected of holding an interview's speakers."""

# These patterns match a `speaker_key`, which is in lower case and has no spaces or punctuation.
_INTERVIEWER = re.compile(r".*interviewer.*|(ellie|inv|investigator|examiner|experimenter|researcher)\d*")
_OTHER_ROLE = re.compile(
    r"(participant|par|patient|subject|client|interviewee|respondent|therapist|clinician|doctor|moderator)\d*"
)
_NUMBERED_SPEAKER = re.compile(r"(speaker|spkr?|talker)(\d+|[a-z])")
_ANONYMOUS = re.compile(rf"{_NUMBERED_SPEAKER.pattern}|[a-z]|s?0?\d")
_SPEAKER_HEADING = re.compile(
    r"(speakers?|spkr?|talker|sprecher|spreker|locuteur|hablante)(name|id|label|tag|code|role|no|number)?"
    r"|who|role|diari[sz]ation"
)
_NOBODY = {"", "na", "nan", "null", "none", "unknown", "unknownspeaker"}
_DITTO_MARKS = {"", '"', "''", "〃"}

_NAME_PREFIX = re.compile(
    r"""(?:-|>>)?\s*
    (?: \[+ (?P<bracketed>[^\[\]]{1,60}) \]+ \s* (?P<colon>:)?
      | \( (?P<parenthesised>[^()]{1,60}) \) \s* :?
      | (?P<plain>[^:：\[\]]{1,60}?) \s* (?: :(?!\d|//) | ： )  # The colon of a time or an address ends no name.
    )\s*""",
    re.VERBOSE,
)
_SENTENCE_OPENERS = {
    *("well", "so", "ok", "okay", "yes", "yeah", "no", "oh", "um", "uh", "like", "look", "listen", "right", "now"),
    *("and", "but", "also", "anyway", "actually", "honestly", "first", "second", "note", "example", "again"),
}


def is_speaker_heading(heading: str) -> bool:
    """Tell whether a column's or tier's name, such as `Speaker Name` or `spk`, says that it holds the speakers."""
    return bool(_SPEAKER_HEADING.fullmatch(simplified(heading)))


def is_interviewer(label: str) -> bool:
    """Tell whether a label names someone who is never scored unless the user asks for them."""
    return bool(_INTERVIEWER.fullmatch(speaker_key(label)))


def is_role(label: str) -> bool:
    """Tell whether a label names a part in an interview, such as `Patient` or `Interviewer 2`."""
    return is_interviewer(label) or bool(_OTHER_ROLE.fullmatch(speaker_key(label)))


def is_anonymous(label: str) -> bool:
    """Tell whether a label is one that diarizers hand out in order of appearance, such as `A` or `SPEAKER_01`."""
    return bool(_ANONYMOUS.fullmatch(speaker_key(label)))


def is_diarized_voice(label: str) -> bool:
    """Tell whether a label is one that ivec's own diarization gives, such as `Speaker2`."""
    return bool(re.fullmatch(r"speaker[1-9]\d*|participant|interviewer\d*", speaker_key(label)))


def is_known_speaker(label: str, context: ReadingContext) -> bool:
    """Tell whether a label surely names a speaker: it is the participant's name, a role or a numbered speaker."""
    key = speaker_key(label)
    if key in context.participant_keys or _OTHER_ROLE.fullmatch(key) or _NUMBERED_SPEAKER.fullmatch(key):
        return True
    return is_interviewer(label) and len(label.split()) <= 3 and _is_capitalised_or_one_word(label)


def are_speakers(labels: Iterable[str], context: ReadingContext) -> bool:
    """Tell whether the labels of a column or tier are surely the names of those who speak."""
    counts = Counter(label for label in labels if label)
    known = sum(count for label, count in counts.items() if is_known_speaker(label, context))
    return known > 0 and 4 * known >= counts.total()


def could_be_speakers(labels: Iterable[str]) -> bool:
    """Tell whether labels are few and short, and either recur or look like names."""
    counts = Counter(label for label in labels if label)
    if not 2 <= len(counts) <= MAX_SPEAKERS or any(len(label.split()) > 4 for label in counts):
        return False
    return len(counts) < counts.total() or all(map(_looks_like_name, counts))


def are_names(labels: Sequence[str], context: ReadingContext) -> bool:
    """Tell whether texts that no heading calls speakers are speakers all the same, or a few names that recur."""
    if are_speakers(labels, context):
        return True
    distinct = set(labels)
    if not could_be_speakers(labels) or 2 * len(distinct) > len(labels):
        return False
    return all(_looks_like_name(label) or _looks_like_code(label) for label in distinct)


def _is_capitalised_or_one_word(label: str) -> bool:
    words = label.split()
    return len(words) == 1 or not (words[0][0].islower() or words[-1][0].islower())


def _looks_like_name(label: str) -> bool:
    key = speaker_key(label)
    if not key or key.isdigit() or key in _SENTENCE_OPENERS or label[-1] in ".?!,":
        return False
    return not label[0].islower() and len(label.split()) <= 5 and _is_capitalised_or_one_word(label)


def _looks_like_code(label: str) -> bool:
    """Annotators also mark speakers with one short word or number, such as `p`, `anna` or `2`."""
    return bool(re.fullmatch(r"[\w-]+", label)) and speaker_key(label) not in _SENTENCE_OPENERS


def names_somebody(turns: Iterable[Turn]) -> bool:
    """Tell whether any turn has a speaker, other than a placeholder such as `NA` or `unknown`."""
    return any(turn.speaker is not None and turn.speaker not in _NOBODY for turn in turns)


def fill_unnamed(turns: list[Turn], context: ReadingContext) -> list[Turn]:
    """Give each unnamed turn the speaker before it, if the file names a speaker only where the speaker changes."""
    unnamed = [turn for turn in turns if turn.label in _DITTO_MARKS]
    if not unnamed or not names_somebody(turns):
        return turns
    named = [turn.speaker for turn in turns if turn.label not in _DITTO_MARKS]
    always_changes = len(named) > 1 and all(before != after for before, after in pairwise(named))
    if always_changes and turns[0].label not in _DITTO_MARKS:
        filled: list[Turn] = []
        for turn in turns:
            filled.append(turn.spoken_by(filled[-1].label) if turn.label in _DITTO_MARKS else turn)
        context.notes.append(f"Gave {len(unnamed)} unnamed turn(s) of {context.file.name} to the speaker named before.")
        return filled
    if len(unnamed) >= 3 and 5 * len(unnamed) > len(turns):
        raise IvecError(
            f"{context.file} names no speaker for {len(unnamed)} of its {len(turns)} turns, first at "
            f"{unnamed[0].start:g} s, and they may or may not continue the turn before. Name the speaker of every turn."
        )
    return turns


def speakers_from_text(turns: list[Turn], context: ReadingContext) -> list[Turn]:
    """Find speakers in the text of turns that have none: it may be a name alone, or begin with one."""
    prefixed = split_name_prefixes(turns, context)
    if names_somebody(prefixed):
        return prefixed
    if are_names([turn.text for turn in turns], context):
        return fill_unnamed([make_turn(turn.start, turn.stop, turn.text) for turn in turns], context)
    return turns


def split_name_prefixes(turns: list[Turn], context: ReadingContext) -> list[Turn]:
    """Read `Name: text` and `[Name]: text`, if the file as a whole shows that such prefixes are speakers."""
    matches = [_NAME_PREFIX.match(turn.text) for turn in turns]
    labels = _speaker_prefixes(turns, matches, context)
    if not any(labels):
        return turns
    split = [
        make_turn(turn.start, turn.stop, label, turn.text[match.end() :] if match and label else turn.text)
        for turn, match, label in zip(turns, matches, labels, strict=True)
    ]
    if any(match and match["colon"] for match in matches):
        return split  # WhisperX writes this form, and leaves a name out only where it does not know the speaker.
    return fill_unnamed(split, context)


def name_prefix(text: str) -> str:
    """Return what stands before a colon or in brackets at the start of a text, which may be a speaker's name."""
    match = _NAME_PREFIX.match(text)
    return (match["bracketed"] or match["parenthesised"] or match["plain"]).strip() if match else ""


def _speaker_prefixes(
    turns: Sequence[Turn], matches: Sequence[re.Match[str] | None], context: ReadingContext
) -> list[str]:
    """Return each turn's prefix if it is a speaker's name, and otherwise an empty string."""
    prefixes = [name_prefix(turn.text) for turn in turns]
    # Brackets with no colon usually hold a sound, as in "[laughs] yes", unless most turns begin with them.
    without_colon = {index: match for index, match in enumerate(matches) if match and not re.search("[:：]", match[0])}
    before_words = {index for index, match in without_colon.items() if match.end() < len(match.string)}
    for index in without_colon:
        usual = index in before_words and 2 * len(before_words) > len(turns) and _looks_like_name(prefixes[index])
        if not usual and not is_known_speaker(prefixes[index], context):
            prefixes[index] = ""

    counts = Counter(prefix for prefix in prefixes if prefix)
    known = {prefix for prefix in counts if is_known_speaker(prefix, context)}
    recurring = {prefix for prefix in counts if counts[prefix] > 1 and speaker_key(prefix) not in _SENTENCE_OPENERS}
    names = known | recurring | set(filter(_looks_like_name, counts))
    labels = [prefix if prefix in names else "" for prefix in prefixes]
    most_are_named = len(labels) > 1 and 2 * sum(map(bool, labels)) > len(labels)
    dialogue = len(names) > 1 and bool(labels[0] or len(recurring) > 1)
    return labels if known or most_are_named or dialogue else [""] * len(labels)


def find_participant(source: str, turns: Sequence[Turn], names: Sequence[str], option: str) -> str | None:
    """Return the first of `names` who speaks, or else the only speaker who is not the interviewer.

    The result is None if the transcript names no speakers. `option` is how the user can name the participant.
    """
    labels = speaker_labels(turns)
    if not labels:
        return None
    for name in names:
        if speaker_key(name) in labels:
            return speaker_key(name)
    candidates = [speaker for speaker in labels if speaker not in _NOBODY and not is_interviewer(speaker)]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise _missing_speaker(source, names[0], labels, option)
    raise IvecError(
        f"{source} does not say which of its speakers is the participant: {quoted(labels.values())}. "
        f"Name one with {option}."
    )


def require_speaker(source: str, turns: Sequence[Turn], name: str, option: str) -> str:
    """Return the speaker whom the user has named. Nobody else is ever taken instead."""
    labels = speaker_labels(turns)
    if not labels:
        raise IvecError(
            f"{source} does not say who speaks, so the turns of {name!r} cannot be found in it. "
            f"Give a transcript that names the speakers, or leave out {option}."
        )
    if speaker_key(name) not in labels:
        raise _missing_speaker(source, name, labels, option)
    return speaker_key(name)


def speaker_labels(turns: Sequence[Turn]) -> dict[str, str]:
    """Return each speaker's name as the file spells it, by its `speaker_key`."""
    return {turn.speaker: turn.label for turn in turns if turn.speaker}


def _missing_speaker(source: str, name: str, labels: dict[str, str], option: str) -> IvecError:
    return IvecError(
        f"{source} has no turns of {name!r}; its speakers are {quoted(labels.values())}. "
        f"Name one of them with {option}, or give the whole transcript."
    )
