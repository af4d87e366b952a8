"""`ivec.evaluate`, which judges a trained model on another study."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ivec import parallel
from ivec.api.experiment import Experiment
from ivec.api.options import changed_settings, checked_splits, threads_of
from ivec.api.reporting import reporting
from ivec.api.results import Results
from ivec.api.study_table import table_in
from ivec.errors import IvecError, as_path
from ivec.experiment.cross_corpus import default_folder, evaluate_model
from ivec.parallel.devices import on_device
from ivec.systems.model_file import MODEL_FILE

FilePath = str | os.PathLike[str]


def evaluate(
    model: Experiment | FilePath,
    corpus: Any,
    out: FilePath | None = None,
    *,
    root: FilePath | None = None,
    splits: Sequence[str] = ("train", "dev"),
    evaluate_test: bool = False,
    all_speech: bool = False,
    adapt: bool = False,
    frontend: str | None = None,
    nj: int | None = None,
    device: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Results:
    """Judge a model on another study, with no training, as `ivec evaluate` does.

    Parameters
    ----------
    model : Experiment or path
        An experiment, or its `model.h5`.
    corpus : path or DataFrame
        The other study, in any form that `ivec.train` takes.
    out : path, optional
        A new folder for the results and the report. By default it is `exp/evaluate-` and the corpus's name.
    root : path, optional
        The folder at which a DataFrame's relative paths start. By default it is the working folder.
    splits : list of str
        The splits to score. Train and dev, both unheard, stand together under "dev".
    evaluate_test : bool
        Score the test split too.
    all_speech : bool
        Only the participant is heard in recordings without speaker turns, so nothing is diarized.
    adapt : bool
        Adapt the back end to this study's audio, without its labels.
    frontend : str, optional
        Your own front-end, if the model was trained with it. An `Experiment` finds it by itself.
    nj, device, quiet : optional
        As for `ivec.train`.
    **options
        `target`, `exclude`, `allow_pipes`, `config`, `set` and single settings, as for `ivec.train`. Only those of the
        corpus, of diarization and of the channel can be set.

    Returns
    -------
    Results
        The scores, the metrics and the figures.

    Raises
    ------
    IvecError
        If the study is at fault, or the model was trained on some of its recordings.

    Examples
    --------
    >>> ivec.evaluate("exp/study/model.h5", "other/sessions.csv", adapt=True).metrics["dev"]["auc"]
    """
    with reporting(quiet):
        if isinstance(model, Experiment):
            frontend = frontend or model.own_frontends()
            model = model.path / MODEL_FILE
        path, table = as_path(model, "The model"), table_in(corpus, root)
        if corpus is None:
            raise IvecError("Give the study on which to judge the model.")
        wanted = checked_splits(splits) + (["test"] if evaluate_test else [])
        with table.written_briefly() if table else nullcontext(corpus) as source:
            changes = changed_settings(options | {"corpus": source})
            if out:
                folder = as_path(out, "out")
            elif table:
                folder = Path("exp", f"evaluate-{path.resolve().parent.name}-{table.digest}")
            else:
                folder = default_folder(path, changes["corpus.path"])
            with parallel.using(threads_of(nj)), on_device(device):
                evaluate_model(path, changes, folder, wanted, frontend=frontend, all_speech=all_speech, adapt=adapt)
        return Results(folder, folder / "results", table.integer_ids if table else ())
