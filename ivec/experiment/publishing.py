"""Moving finished files from the store to where users see them, so that none is lost and none misleads.

A model or result stays in place until its replacement is whole. Meanwhile a note beside it says that it is out of
date. What a retraining replaces is kept in `EXP/previous`.
"""

import filecmp
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ivec.cache import RESULT_FILE, Step
from ivec.experiment.folder import Folder, Record
from ivec.io import atomic
from ivec.progress import log
from ivec.report.files import PAPER_FILES, figure_files
from ivec.systems.model_file import MODEL_FILE, OUT_OF_DATE_FILE

RESULT_FILES = (
    *(f"results/{name}" for name in ("metrics.json", "summary.txt")),
    *(f"results/{split}{level}.csv" for split in ("dev", "test", "cv") for level in ("", "_speakers")),
    *("results/scores", "results/calibrated_scores", "results/det.png", "report.html"),
    *(f"results/{name}" for name in PAPER_FILES),
    *figure_files(("dev", "test", "cv")),
)
_OF_CV = (
    "metrics.json",
    "summary.txt",
    "cv.csv",
    "cv_speakers.csv",
    "report.html",
    *PAPER_FILES,
    *figure_files(["cv"]),
)
CV_FILES = tuple(f"cv/{name}" for name in _OF_CV)
_ARCHIVED_FILES = (MODEL_FILE, "config.toml", *RESULT_FILES, *CV_FILES)


def write_all(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write files into a step's folder or a staging folder, from which they are installed once all are whole."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def install_files(source: Path, target: Path, replaced: Iterable[str] = ()) -> list[str]:
    """Put a folder's finished files into `target`, remove those of `replaced` that they lack, and return their names.

    Any other file in `target` is the user's, and stays. `metrics.json` comes last, so programs can wait for it.
    """
    names = [name for name in atomic.files_in(source) if name != RESULT_FILE]
    atomic.install(source, target, sorted(names, key=lambda name: name.endswith("metrics.json")))
    for name in set(replaced) - set(names):
        if (target / name).is_file():
            (target / name).unlink()
    return names


@dataclass(frozen=True)
class Publication:
    """A step whose files belong in the experiment's folder. It writes them under the names that they have there."""

    folder: Folder
    name: str
    """The name of its record in `state.json`."""
    step: Step[None]
    basis: str
    """See `Record.basis`. A step's key can change while its files still hold, as when more is to be shown."""
    usual_files: tuple[str, ...] = ()
    """The files that it can have. Without this, only its record says which are its own."""

    @property
    def record(self) -> Record | None:
        return self.folder.state.outputs.get(self.name)

    @property
    def present_files(self) -> list[str]:
        names = self.usual_files or (self.record.files if self.record else ())
        return [name for name in names if (self.folder.path / name).is_file()]

    @property
    def is_current(self) -> bool:
        record = self.record
        return record is not None and record.basis == self.basis

    @property
    def is_out_of_date(self) -> bool:
        return bool(self.present_files) and not self.is_current

    @property
    def done(self) -> bool:
        record = self.record
        if record is None or record.key != self.step.key:
            return False
        return all((self.folder.path / name).exists() for name in record.files)

    def discard(self) -> None:
        """Have the files made again. They stay until then."""
        self.step.discard()
        with self.folder.changing_state() as state:
            if self.name in state.outputs:
                state.outputs[self.name].key = ""

    def make(self) -> None:
        if not self.done:
            self.publish(self.step)

    def publish(self, step: Step[None]) -> None:
        step.discard()  # A killed run may have left files that the user has since edited through their other name.
        step.make()
        self.before_replacing(step)
        files = install_files(step.folder, self.folder.path, self.present_files)
        with self.folder.changing_state() as state:
            state.outputs[self.name] = Record(self.step.key, files, self.basis)
            state.model_is_archived = False
        step.discard()

    def before_replacing(self, step: Step[None]) -> None:
        """This is called once the new files are whole."""


@dataclass(frozen=True, kw_only=True)
class ModelPublication(Publication):
    results: Publication
    cv: Publication

    def before_replacing(self, step: Step[None]) -> None:
        folder = self.folder
        if folder.model.exists():
            is_retrained = not filecmp.cmp(folder.model, step.path(MODEL_FILE), shallow=False)
        else:
            is_retrained = not self.is_current
        # A model that is current is only being made again, so its results hold until stage 7 replaces them.
        outdated = [] if self.is_current or not is_retrained else self.results.present_files
        if is_retrained and self.cv.is_out_of_date:
            outdated += self.cv.present_files
        kept = list(dict.fromkeys([*self.present_files, *self.results.present_files, *outdated]))
        if not (is_retrained and kept):
            return
        if not folder.state.model_is_archived:
            _archive(folder, kept)
            with folder.changing_state() as state:
                state.model_is_archived = True
        for name in outdated:
            (folder.path / name).unlink()
        log.info("The model and results that this training replaces are now in %s", folder.previous)

    def publish(self, step: Step[None]) -> None:
        super().publish(step)
        with self.folder.changing_state() as state:
            state.model_config, state.rebuilding = self.folder.config.read_text(encoding="utf-8"), False


def _archive(folder: Folder, names: list[str]) -> None:
    """Replace `EXP/previous` with these files and their settings. Files that the user put there stay."""
    with atomic.replacing(folder.previous) as previous:
        users_files = [name for name in atomic.files_in(folder.previous) if name not in _ARCHIVED_FILES]
        atomic.install(folder.previous, previous, users_files)
        atomic.install(folder.path, previous, names)
        atomic.write(previous / "config.toml", folder.state.model_config)


def mark_out_of_date(folder: Folder, *, model: bool, results: bool, cv: bool) -> None:
    """Keep a note beside whatever the experiment's settings and data no longer give."""
    rerun = f"ivec run --exp {folder.path}"
    notes = {
        folder.path: (model, "model.h5 is", rerun),
        folder.results: (results, "The results and report.html are", rerun),
        folder.path / "cv": (cv, "The cross-validation's results are", f"ivec cv {folder.path}"),
    }
    for directory, (is_out_of_date, subject, command) in notes.items():
        note = directory / OUT_OF_DATE_FILE
        if not is_out_of_date:
            note.unlink(missing_ok=True)
        elif not note.exists():
            atomic.write(note, f"{subject} out of date: the settings or the data have changed. To renew: {command}\n")
            if directory == folder.path:
                log.info("model.h5 and its results are out of date. They stay until a new model replaces them.")
