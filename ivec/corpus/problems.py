"""Says a mistake once, with a count and examples, however many rows or sessions share it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

_EXAMPLES_SHOWN = 5

_QUOTED = re.compile(r"""(?<!\w)(?:'.*?'|".*?")(?!\w)""")
# A path may have spaces, so it runs to the first file suffix in its clause. Without one, it runs to the next space.
_PATH = re.compile(r"(?<![^\s(])/(?:(?![:.] ).)*?\.\w+(?![\w/]|\.\w)|\S*/\S*")
_WORD = re.compile(r"[^\W_]+")
_RUN_OF_BLANKS = re.compile(r"#(?:(?:\W|_|\band\b|\bmore\b)*#)*(?: more\b)?")


class Problem(NamedTuple):
    message: str
    subject: str
    """This names the session, speaker or line that has the problem. It may be empty."""


def say_once(problems: Iterable[Problem], names: Iterable[str], fewest: int = 3) -> list[str]:
    """Return the messages in order. Where `fewest` or more describe the same mistake, one message stands for them.

    Two messages describe the same mistake if they differ only in quoted values, paths, numbers and `names`.
    """
    name_words = {word for name in names for word in _WORD.findall(name)}
    by_mistake = defaultdict(list)
    for problem in problems:
        by_mistake[_without_particulars(problem.message, name_words)].append(problem)
    messages = []
    for alike in by_mistake.values():
        if len(alike) >= fewest:
            messages.append(_summary(alike))
        else:
            messages += [problem.message for problem in alike]
    return messages


def _without_particulars(message: str, name_words: Collection[str]) -> str:
    """Blank out values, paths, numbers and names. What remains is the same for all messages about one mistake."""

    def blank_if_particular(word: re.Match[str]) -> str:
        text = word[0]
        # A capitalised word may be a speaker's name in a transcript, which `names` cannot know.
        is_particular = text in name_words or text.istitle() or any(map(str.isdigit, text))
        return "#" if is_particular else text

    message = _PATH.sub("#", _QUOTED.sub("#", message))
    return _RUN_OF_BLANKS.sub("#", _WORD.sub(blank_if_particular, message))


def _summary(problems: Sequence[Problem]) -> str:
    """Give the first message in full, then the count, and examples of where else it occurs and with what values."""
    first, *others = problems
    message = f"{first.message} This occurs {len(problems)} times in all"
    if subjects := [problem.subject for problem in others if problem.subject]:
        message += f"; also in {_examples(subjects)}"
    known_values = _QUOTED.findall(first.message)
    values = [value for problem in others for value in _QUOTED.findall(problem.message) if value not in known_values]
    if values:
        message += f"; other values are {_examples(values)}"
    return f"{message}."


def _examples(texts: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    shown = ", ".join(distinct[:_EXAMPLES_SHOWN])
    return shown if len(distinct) <= _EXAMPLES_SHOWN else f"{shown} and {len(distinct) - _EXAMPLES_SHOWN} more"
