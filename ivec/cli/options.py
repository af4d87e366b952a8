"""The options that `run.sh`, `ivec run` and every stage share. Each has the name of `ivec.train`'s parameter."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ivec.api.options import LAST_STAGE, MAX_THREADS
from ivec.systems.registry import SYSTEMS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path, readable=False)
_STAGE = click.IntRange(0, LAST_STAGE)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _joined(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def _none_unless_given(_context: click.Context, _option: click.Parameter, is_given: bool) -> bool | None:
    """A flag that is left out does not override what the experiment remembers."""
    return is_given or None


threads_option = click.option(
    "--nj", type=click.IntRange(1, MAX_THREADS), metavar="N", help="Threads. [the cores allowed]"
)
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
    click.option("--embeddings", metavar="PATH,...", help="A vector for each session, in place of its audio."),
    click.option("--exclude", metavar="SESSION,...", multiple=True, callback=_joined, help="Leave these sessions out."),
    click.option("--allow-pipes", is_flag=True, callback=_none_unless_given, help="Run the commands in wav.scp."),
    click.option("--config", type=PATH, metavar="FILE", help="Settings, in the form of EXP/config.toml."),
    click.option("--set", metavar="SECTION.KEY=VALUE", multiple=True, help="Any one setting."),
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
    click.option("--stop-stage", type=_STAGE, default=LAST_STAGE, metavar="N", help="The last stage to run."),
    size_options,
    click.option("--frontend", metavar="SPEC", help="See `ivec frontends`. Join several with +. [mfcc]"),
    click.option("--system", metavar="NAME", help=f"{', '.join(SYSTEMS)}. [ivector]"),
    click.option("--extractor", metavar="MODEL", help="Reuse the UBM and T of this model.h5, or of Kaldi's folder."),
    click.option("--members", metavar="EXP,...", help="The finished experiments of --system fusion."),
    corpus_options,
    click.option("--from", "from_", type=PATH, metavar="OTHER_EXP", help="Start from that experiment's valid stages."),
    click.option("--evaluate-test", is_flag=True, help="Score the test split too."),
    parallel_options,
    click.option("--cmd", metavar="LAUNCHER", help="Launch each stage through Kaldi's run.pl or slurm.pl."),
    click.option("--locked", is_flag=True, hidden=True),
)
