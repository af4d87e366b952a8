"""Works out the task and the classes from the study's own table, where the user has not chosen them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ivec.config.parsing import build_settings
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.columns import is_numeric, natural_order, number_in
from ivec.corpus.discover import outcome_cells
from ivec.corpus.labels import class_key, is_binary, whole_number
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.target import MAX_CLASSES, Task
from ivec.errors import IvecError
from ivec.io.text_tables import is_missing

TARGET_SETTINGS = ("task", "corpus.class_names", "corpus.score_range", "corpus.cutoff")
"""These describe one target, so an experiment forgets the user's choices of them when it is given another."""

_NEGATIVE_CLASS = re.compile(
    r"(0|n|false|negative|controls?|ctrl|hc|healthy.*|normal|neutral|typical|absent|low)|(no|not|non|none)([\W_].*)?",
    re.IGNORECASE,
)


def with_target_defaults(choices: FlatSettings) -> FlatSettings:
    """Add the task and the classes that the study's table implies. Reading the corpus depends on them."""
    return _defaults(choices) | choices


def _defaults(choices: FlatSettings) -> FlatSettings:
    """Return the defaults of `task`, `corpus.class_names` and `corpus.score_range`."""
    corpus = build_settings(choices, Settings).corpus
    if choices.get("task") == "verification":
        return {}
    # "None" is often the mildest of several classes, so here it is no missing value.
    cells = (
        [cell for cell in outcome_cells(corpus) if not is_missing(cell) or cell.lower() == "none"]
        if corpus.path
        else []
    )
    if all(is_binary(cell) or number_in(cell) is not None for cell in cells if not is_missing(cell)):
        cells = [cell for cell in cells if not is_missing(cell)]
    task = choices.get("task") or _likeliest_task(corpus, cells, choices)
    if task == "depression" and not corpus.target:
        return {}
    if corpus.target and not cells:  # Reading the corpus will say that there is no such column, or that it is empty.
        return {"task": task}
    defaults: FlatSettings = {"task": task, "corpus.score_range": ()}
    if task == "regression":
        defaults["corpus.class_names"] = ()
    elif task == "depression":
        name, cutoff = corpus.target, corpus.cutoff
        by_cutoff = (f"{name} below {cutoff:g}", f"{name} {cutoff:g} or more")
        defaults["corpus.class_names"] = _named_by_column(name) if all(map(is_binary, cells)) else by_cutoff
    elif cells and "corpus.class_names" not in choices:
        defaults["corpus.class_names"] = _class_names(cells, corpus.target)
    return defaults


def _likeliest_task(corpus: CorpusSettings, cells: Sequence[str], choices: FlatSettings) -> Task:
    if len(corpus.class_names) > 2:
        return "classification"
    if "corpus.cutoff" in choices:
        return "depression"
    if corpus.target:
        return "regression" if is_numeric(cells) and "corpus.class_names" not in choices else "classification"
    if "corpus.class_names" in choices:
        return "depression"
    # One odd label among those of the usual two classes is a typing error, and no third class.
    usual = set(map(class_key, corpus.class_names))
    unusual = [cell for cell in cells if not is_binary(cell) and class_key(cell) not in usual]
    return "classification" if len(unusual) >= max(3, len(cells) / 10) else "depression"


def _class_names(cells: Sequence[str], column: str) -> tuple[str, ...]:
    """Return each class in its commonest spelling, in order. Of two, a name such as `control` comes first."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in sorted(cells):
        spellings[class_key(cell)][whole_number(cell)] += 1
    names = sorted((counts.most_common(1)[0][0] for counts in spellings.values()), key=natural_order)
    if len(names) > MAX_CLASSES:
        raise IvecError(
            f"The column {column or 'label'} has {len(names)} values, and the limit is {MAX_CLASSES} classes. "
            "To predict a number, give --set task=regression with --target."
        )
    if len(names) > 1 and column and all(map(is_binary, names)):
        return _named_by_column(column)
    if len(names) == 2:
        names.sort(key=lambda name: not _NEGATIVE_CLASS.fullmatch(name))
    return tuple(names)


def _named_by_column(column: str) -> tuple[str, str]:
    return f"no {column}", column
