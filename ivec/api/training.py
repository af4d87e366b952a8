"""`ivec.train`, which is `ivec run`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ivec.api.experiment import Experiment
from ivec.api.options import LAST_STAGE, request_from
from ivec.api.reporting import reporting
from ivec.errors import IvecError
from ivec.experiment.folder import Folder
from ivec.experiment.request import Request
from ivec.systems.stages import Stage

if TYPE_CHECKING:
    from ivec.experiment.experiment import ResolvedExperiment

FilePath = str | os.PathLike[str]

_FOLDER_OF_TABLES = Path("exp", "study")


def train(
    corpus: Any = None,
    exp: FilePath | None = None,
    *,
    root: FilePath | None = None,
    target: str | None = None,
    embeddings: FilePath | Sequence[FilePath] | None = None,
    system: str | None = None,
    frontend: str | Callable[..., Any] | None = None,
    num_gauss: int | None = None,
    ivector_dim: int | None = None,
    seed: int | None = None,
    extractor: FilePath | None = None,
    members: Sequence[FilePath] | None = None,
    exclude: Iterable[str | int] | None = None,
    allow_pipes: bool | None = None,
    config: FilePath | None = None,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    from_: FilePath | None = None,
    evaluate_test: bool = False,
    stage: int | None = None,
    stop_stage: int = LAST_STAGE,
    nj: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    cmd: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Experiment:
    """Train and evaluate a system, as `run.sh` and `ivec run` do. Only what is missing or out of date is computed.

    The experiment remembers its corpus and settings, so a later call need name only what changes.

    Parameters
    ----------
    corpus : path or DataFrame, optional
        A study's table, a corpus's folder, or a table in memory with the columns of `sessions.csv`: a pandas or polars
        DataFrame, a dict of columns or a list of rows. A copy of that is kept in the experiment's folder `table`.
        A new experiment without a corpus gets a synthetic demo.
    exp : path, optional
        The experiment's folder. By default it is `exp/` and the corpus's name, or `exp/study` for a DataFrame.
    root : path, optional
        The folder at which a DataFrame's relative paths start. By default it is the working folder.
    target : str, optional
        The column to predict, which holds classes or a number. By default these are `label` and `score`.
    embeddings : path or list of paths, optional
        Files with a vector for each session, such as x-vectors, which go straight into the back end in place of audio.
    system : str, optional
        The system, which is "ivector" by default.
    frontend : str or function, optional
        A name that `ivec frontends` lists, or your own as ``"my.py:features"``. Join several with ``+``. A function
        must come from a file that can be imported.
    num_gauss, ivector_dim : int, optional
        The number of Gaussians in the UBM, and the rank of T. By default they suit the amount of speech.
    seed : int, optional
        The seed of augmentation and training.
    extractor : path, optional
        Reuse the UBM and T of this `model.h5`, or of a folder of Kaldi's.
    members : list of Experiment or path, optional
        The finished experiments that ``system="fusion"`` combines.
    exclude : list, optional
        The sessions to leave out.
    allow_pipes : bool, optional
        Run the commands in a `wav.scp`.
    config : path, optional
        A file of settings, in the form of an experiment's `config.toml`.
    set : dict, optional
        Any settings, as in ``{"tv.iterations": 3}``. They override `config`.
    from_ : Experiment or path, optional
        Start from that experiment's corpus, settings and finished stages. This is `--from`.
    evaluate_test : bool
        Score the test split too.
    stage : int, optional
        Redo this stage and the later ones, even if they are up to date.
    stop_stage : int
        The last stage to run, from 0 to 7.
    nj : int, optional
        The number of threads. By default all cores that are allowed are used.
    device : str, optional
        Where PyTorch works: "cpu" or "cuda". By default it is a GPU if there is one.
    scheduler : str, optional
        The address of a Dask cluster over which to spread the work.
    cmd : str, optional
        Launch each stage through Kaldi's `run.pl` or `slurm.pl`.
    quiet : bool
        Show no messages and no progress bars.
    **settings
        Any setting, with `_` in place of its dot, as in ``tv_iterations=3`` or ``task="regression"``.

    Returns
    -------
    Experiment
        It has the model, the results, the metrics and the figures.

    Raises
    ------
    IvecError
        If the corpus or an option is at fault. The message spells options as the command does: `--stop-stage`.

    Examples
    --------
    >>> table = pd.read_excel("study.xlsx")
    >>> experiment = ivec.train(table, exp="exp/study", root="recordings", target="diagnosis")
    >>> ivec.train(exp="exp/age", from_=experiment, target="age").metrics
    """
    options = dict(locals())
    for own in ("settings", "root", "quiet"):
        del options[own]
    options |= settings
    from ivec.api.study_table import table_in

    with reporting(quiet):
        table = table_in(corpus, root)
        if table is None:
            request = request_from(options)
            run_stages(request, request.stages)
            return Experiment(request.exp)

        request = request_from(options | {"corpus": None, "exp": exp or (None if from_ else _FOLDER_OF_TABLES)})
        folder = Folder(request.exp)
        if not exp and folder.config.exists() and not table.path_in(folder.tables).exists():
            raise IvecError(f"{request.exp} holds an experiment on another table. Name a folder with exp.")
        with folder.locked(None), table.written_in(folder.tables) as path:
            request = replace(request, changes=request.changes | {"corpus.path": str(path)}, locked=True)
            run_stages(request, request.stages)
        return Experiment(request.exp)


def run_stages(
    request: Request, stages: Sequence[Stage], opened: ResolvedExperiment | None = None
) -> ResolvedExperiment | None:
    """Run these stages here or through the request's launcher. `opened` and the result are those of `run`."""
    from ivec.experiment.experiment import working_in
    from ivec.experiment.launcher import launch
    from ivec.experiment.run import run

    with working_in(request) as folder:
        if request.launcher:
            launch(folder, request, stages)
            return None
        return run(folder, request, stages, opened)
