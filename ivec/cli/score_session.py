"""The `score-session` command."""

import json
from pathlib import Path

import click

from ivec.cli.console import CONTEXT, Command
from ivec.cli.options import PATH, device_option, interviewer_option, threads_option
from ivec.errors import IvecError
from ivec.parallel.devices import on_device
from ivec.progress import log
from ivec.report.context import SYNTHETIC, Context
from ivec.systems.scores import SessionScore

_PLOT_FORMATS = ("png", "svg", "pdf")


@click.command(cls=Command, context_settings=CONTEXT)
@click.option("--model", "model_path", type=PATH, required=True, metavar="FILE", help="An experiment's model.h5.")
@click.option(
    "--transcript",
    "transcripts",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Who speaks when. Repeat it where each speaker has a file. [found beside the audio, or by diarization]",
)
@click.option("--participant", metavar="NAME", help="The speaker who is to be scored, such as Speaker2.")
@interviewer_option
@click.option("--all-speech", is_flag=True, help="Only the participant is heard, so no transcript is needed.")
@click.option("--frontend", metavar="SPEC", help="Your own front-end or features, if the model was trained with them.")
@click.option(
    "--prior",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="The share of speakers of the positive class to assume. [that of the training set]",
)
@click.option("--channel", type=click.IntRange(0), metavar="N", help="The channel to score, from 0. [as in training]")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each input.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the evidence along the interview: .png, .svg or .pdf.")
@threads_option
@device_option
@click.argument("inputs", type=PATH, nargs=-1, required=True, metavar="INPUT...")
def main(
    *,
    model_path: Path,
    transcripts: tuple[Path, ...],
    participant: str | None,
    interviewers: tuple[Path, ...],
    all_speech: bool,
    frontend: str | None,
    prior: float | None,
    channel: int | None,
    as_json: bool,
    plot: Path | None,
    nj: int | None,
    device: str | None,
    inputs: tuple[Path, ...],
) -> None:
    """Score interviews. Each INPUT is an audio or video file, or a session's folder or archive.

    This is a research tool, and gives no diagnosis.
    """
    from ivec import parallel
    from ivec.systems.model_file import load

    if transcripts and len(inputs) > 1:
        raise IvecError(
            "--transcript belongs to one recording. Give one input, or put each transcript beside its audio."
        )
    if plot and plot.suffix[1:].lower() not in _PLOT_FORMATS:
        raise IvecError(f"--plot cannot write {plot}. End its name in .png, .svg or .pdf.")
    model = load(model_path, frontend=frontend)
    context = Context(target=model.settings.target, synthetic=model.training.synthetic)
    if context.synthetic:
        log.info("The model was trained on the demo corpus. %s", SYNTHETIC)

    scores = []
    with parallel.using(nj), on_device(device):
        outcomes = model.score_many(
            inputs,
            transcript=transcripts or None,
            participant=participant,
            interviewer=interviewers,
            all_speech=all_speech,
            prior=prior,
            channel=channel,
        )
        for recording, outcome in zip(inputs, outcomes, strict=True):
            if isinstance(outcome, IvecError):
                named = len(inputs) == 1 or recording.name in str(outcome)
                click.echo(f"Error: {'' if named else f'{recording}: '}{outcome}", err=True)
            else:
                scores.append(outcome)
                click.echo(json.dumps(outcome.row()) if as_json else _described(outcome, context))
    if plot and scores:
        from ivec.io import atomic
        from ivec.report.timeline import timeline_plot

        atomic.write(plot, timeline_plot(scores, context, plot.suffix[1:].lower()))
    if len(scores) < len(inputs):
        raise SystemExit(1)


def _described(score: SessionScore, context: Context) -> str:
    from ivec.evaluation.labels import printable

    splices = f" in {score.splices} splice(s)" if score.splices else ""
    target, lines = context.target, [f"  speech          {score.speech_seconds:.1f} s{splices}, {score.speech_source}"]
    if score.class_index is None:
        answer = f"{target.score_name} {score.severity:.4g}"
    else:
        answer = (
            str(score.decision)
            if target.is_multiclass
            else f"{target.class_names[score.class_index]} (decision {score.decision})"
        )
    if score.llr is not None:
        lines.append(f"  llr             {score.llr:.3f}")
    if score.calibrated_llr is not None:
        lines.append(f"  calibrated_llr  {score.calibrated_llr:.3f}")
        lines.append(f"  probability     {score.probability:.3f}, from a prior of {score.prior:.3f}")
    for name, probability in sorted(score.probabilities.items(), key=lambda item: -item[1]):
        lines.append(f"  {name:<15} {probability:.3f}")
    if score.severity is not None:
        lines.append(f"  {target.column or 'severity':<15} {score.severity:.4g}")
        if score.severity_low is not None:
            lines[-1] += f", with a 90% interval of {score.severity_low:.4g} to {score.severity_high:.4g}"
    source = ", by a model of synthetic speech" if context.synthetic else ""
    return "\n".join(map(printable, [f"{score.session}: {answer}{source}", *lines]))
