"""The names of the files that go with a report. Any other file in its folders is the user's."""

from collections.abc import Iterable

PAGE = "report.html"
FIGURE_FORMATS = ("png", "svg")
PAPER_FILES = ("methods.txt", "methods.tex", "references.bib", "participants.csv", "tables.tex")
_OF_A_SPLIT = ("roc", "calibration", "confusion", "estimates", "evidence", "attention", "folds", "change", "map")
_OF_THE_RUN = ("train_map", "training", "det", "tippett")


def figure_file(name: str, format: str) -> str:
    """Return a figure's path, from the folder of its report."""
    return f"figures/{name}.{format}"


def figure_files(splits: Iterable[str]) -> list[str]:
    """Return every figure that a report on these splits can have."""
    names = [*(f"{split}_{kind}" for split in splits for kind in _OF_A_SPLIT), *_OF_THE_RUN]
    return [figure_file(name, format) for name in names for format in FIGURE_FORMATS]
