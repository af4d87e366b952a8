"""The options that `run.sh`, `ivec run` and every stage share."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ivec.errors import IvecError
from ivec.experiment.request import Request
from ivec.systems.registry import SYSTEMS
from ivec.systems.stages import Stage

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path, readable=False)
_LAST_STAGE = int(Stage.SCORE)
_STAGE = click.IntRange(0, _LAST_STAGE)
_SHORTHANDS = {
    "seed": "seed",
    "num_gauss": "ubm.num_gauss",
    "ivector_dim": "tv.rank",
    "frontend": "frontend.name",
    "system": "system",
    "extractor": "tv.extractor",
    "members": "fusion.members",
    "exclude": "corpus.exclude",
    "target": "corpus.target",
}


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


threads_option = click.option("--nj", type=click.IntRange(1, 4096), metavar="N", help="Threads. [the cores allowed]")
device_option = click.option("--device", metavar="NAME", help="For PyTorch: cpu or cuda. [a GPU if there is one]")
interviewer_option = click.option(
    "--interviewer",
    "interviewers",
    type=PATH,
    multiple=True,
    metavar="CLIP",
    help="A recording of an interviewer alone. Repeat it for several.",
)
parallel_options = together(
    threads_option,
    device_option,
    click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
)
corpus_options = together(
    click.option("--target", metavar="COLUMN", help="The column to predict: classes or a number. [label and score]"),
    click.option("--exclude", metavar="SESSION,...", multiple=True, help="Leave these sessions out."),
    click.option("--allow-pipes", is_flag=True, help="Run the commands in wav.scp."),
    click.option("--config", type=PATH, metavar="FILE", help="Settings, in the form of EXP/config.toml."),
    click.option("--set", "assignments", metavar="SECTION.KEY=VALUE", multiple=True, help="Any one setting."),
)
size_options = together(
    click.option("--seed", metavar="N", help="The seed of augmentation and training."),
    click.option("--num-gauss", metavar="N", help="Gaussians in the UBM."),
    click.option("--ivector-dim", metavar="N", help="The rank of T."),
)
recipe_options = together(
    click.option("--corpus", type=PATH, metavar="DIR", help="The corpus, or a sessions.csv. [a synthetic demo]"),
    click.option("--exp", type=PATH, metavar="EXP", help="The experiment's folder. [exp/NAME_OF_CORPUS]"),
    click.option("--stage", type=_STAGE, metavar="N", help="Redo this stage and later ones. [only what is needed]"),
    click.option("--stop-stage", type=_STAGE, default=_LAST_STAGE, metavar="N", help="The last stage to run."),
    size_options,
    click.option("--frontend", metavar="SPEC", help="See `ivec frontends`. Join several with +. [mfcc]"),
    click.option("--system", metavar="NAME", help=f"{', '.join(SYSTEMS)}. [ivector]"),
    click.option("--extractor", metavar="MODEL", help="Reuse the UBM and T of this model.h5, or of Kaldi's folder."),
    click.option("--members", metavar="EXP,...", help="The finished experiments of --system fusion."),
    corpus_options,
    click.option("--from", "source", type=PATH, metavar="OTHER_EXP", help="Start from that experiment's valid stages."),
    click.option("--evaluate-test", is_flag=True, help="Score the test split too."),
    parallel_options,
    click.option("--cmd", metavar="LAUNCHER", help="Launch each stage through Kaldi's run.pl or slurm.pl."),
    click.option("--locked", is_flag=True, hidden=True),
)


def changed_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the options give. --set wins over --config, and a setting's own option over both."""
    from ivec.config.parsing import parse_assignment, parse_value, read_config

    changes = read_config(options["config"]) if options["config"] else {}
    changes |= dict(map(parse_assignment, options["assignments"]))
    given: dict[str, Any] = options | {"exclude": ",".join(options["exclude"]) if options["exclude"] else None}
    for option, name in _SHORTHANDS.items():
        if given.get(option) is not None:
            changes[name] = parse_value(name, given[option], "--" + option.replace("_", "-"))
    if options["allow_pipes"]:
        changes["corpus.allow_pipes"] = True
    if corpus := options.get("corpus") or changes.get("corpus.path"):
        changes["corpus.path"] = str(Path(corpus).resolve())
    return changes


def request_from(options: dict[str, Any]) -> Request:
    changes = changed_settings(options)
    if options["cmd"] is not None:
        _check_launcher(options["cmd"])
    if options["source"] and not options["exp"]:
        raise IvecError("--from starts a new experiment. Name its folder with --exp.")
    return Request(
        exp=options["exp"] or _default_exp(changes.get("corpus.path", "")),
        changes=changes,
        source=options["source"],
        stage=options["stage"],
        stop_stage=options["stop_stage"],
        evaluate_test=options["evaluate_test"],
        threads=options["nj"],
        device=options["device"],
        scheduler=options["scheduler"],
        launcher=options["cmd"],
        locked=options["locked"],
    )


def _default_exp(corpus: str) -> Path:
    from ivec.config.parsing import read_config
    from ivec.experiment.folder import Folder

    exp = Path("exp", Path(corpus or "demo").stem)
    folder = Folder(exp)
    if corpus and folder.config.exists() and (other := read_config(folder.config).get("corpus.path", corpus)) != corpus:
        raise IvecError(f"{exp} holds an experiment on {other or 'the demo corpus'}. Name a folder with --exp.")
    return exp


def _check_launcher(command: str) -> None:
    try:
        program, *_ = shlex.split(command)
    except ValueError:
        raise IvecError(
            "--cmd is empty or has an open quote. Give a launcher, such as --cmd 'slurm.pl --mem 4G'."
        ) from None
    if shutil.which(program) is None:
        raise IvecError(f"--cmd: there is no program {program}. Give the path of Kaldi's run.pl, slurm.pl or queue.pl.")
