"""The plot of `score-session --plot`: each splice's llr along the interview or, without splices, the attention.

Below the splices stand the turns that diarization found.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivec.errors import IvecError
from ivec.evaluation.labels import printable
from ivec.report.context import Context
from ivec.report.drawing import ACCENT, FAINT, INK, MUTED, NEGATIVE, POSITIVE, draw_attention, render
from ivec.systems import details
from ivec.systems.scores import SessionScore

MAX_SESSIONS = 50


def timeline_plot(scores: Sequence[SessionScore], context: Context, format: str) -> bytes:
    """Return a file with a panel for each session.

    Parameters
    ----------
    scores : sequence of SessionScore
        There can be up to 50.
    context : Context
        It gives the names of the classes.
    format : {"png", "svg", "pdf"}
        The kind of file.
    """
    if not 0 < len(scores) <= MAX_SESSIONS:
        raise IvecError(f"A plot holds 1 to {MAX_SESSIONS} sessions, not {len(scores)}. Plot them in smaller groups.")
    streams = max(len(details.under(score.details, details.ATTENTION)) for score in scores)
    height = max(3.0 if any(score.turns for score in scores) else 2.3, 0.55 * streams) * len(scores) + 0.7

    def draw(figure: Figure) -> None:
        margins = {"left": 0.09, "right": 0.98, "top": 1 - 0.75 / height, "bottom": 0.65 / height, "hspace": 0.55}
        panels = figure.subplots(len(scores), squeeze=False, gridspec_kw=margins)[:, 0]
        for axes, score in zip(panels, scores, strict=True):
            _draw_session(axes, score, context)
        if any(score.splice_llrs for score in scores):
            names = [printable(name) for name in context.target.class_names]
            down, up = names if len(names) == 2 else ("any other class", "the decision")
            legend = f"Each splice points up for {up} and down for {down}. The line is their mean so far."
            figure.text(0.09, 1 - 0.25 / height, legend, color=MUTED, size=9)
        figure.text(0.005, 0.005, "A research tool: this is no diagnosis.", va="bottom", color=MUTED, size=8)

    return render(draw, context, format, (9, height))


def _draw_session(axes: Axes, score: SessionScore, context: Context) -> None:
    axes.set_title(_title(score, context))
    attention = details.under(score.details, details.ATTENTION)
    if score.splice_llrs and len(score.splice_times) == len(score.splice_llrs):
        _draw_splices(axes, score)
        _draw_turns(axes, score)
    elif attention:
        draw_attention({stream: np.array([share]) for stream, share in attention.items()}, axes)
    elif score.turns:
        axes.set(xlabel="minutes into the recording", yticks=[])
        _draw_turns(axes, score)
    else:
        axes.text(0.5, 0.5, "This system scores the session as a whole.", ha="center", color=MUTED)
        axes.set_axis_off()


def _title(score: SessionScore, context: Context) -> str:
    facts = [] if score.class_index is None else [f"decision: {context.target.class_names[score.class_index]}"]
    if score.probability is not None:
        prior = "" if score.prior is None else f" (prior {score.prior:.2f})"
        facts.append(f"probability {score.probability:.2f}{prior}")
    if score.severity is not None:
        name = context.target.column or ("severity" if context.target.cutoff is not None else "score")
        bounds = "" if score.severity_low is None else f" (90%: {score.severity_low:.1f} to {score.severity_high:.1f})"
        facts.append(f"{name} {score.severity:.1f}{bounds}")
    return printable(f"{score.session}   {', '.join(facts)}")


def _draw_splices(axes: Axes, score: SessionScore) -> None:
    minutes, llrs = np.divide(score.splice_times, 60), np.array(score.splice_llrs)
    running_mean = np.cumsum(llrs) / np.arange(1, len(llrs) + 1)
    colours = np.where(llrs > 0, POSITIVE, NEGATIVE).tolist()
    axes.axhline(0, color=FAINT, linewidth=1)
    axes.vlines(minutes, 0, llrs, colors=colours, alpha=0.5)
    axes.scatter(minutes, llrs, c=colours, s=12)
    axes.plot(minutes, running_mean, color=INK, linewidth=1.5)
    axes.set(xlabel="minutes into the recording", ylabel="llr of a splice", xlim=(0, None))


def _draw_turns(axes: Axes, score: SessionScore) -> None:
    """Draw a row of turns for each voice that diarization found, below whatever the panel holds."""
    names = list(dict.fromkeys(name for *_, name in score.turns))
    if not names:
        return
    bottom, top = axes.get_ylim()
    row_height = 0.14 * (top - bottom)
    for row, name in enumerate(names, 1):
        spans = [(start / 60, (stop - start) / 60) for start, stop, speaker in score.turns if speaker == name]
        level = bottom - row * row_height
        axes.broken_barh(spans, (level, 0.7 * row_height), color=ACCENT if name == "Participant" else FAINT)
        axes.text(-0.005, level, name, transform=axes.get_yaxis_transform(), ha="right", color=MUTED, size=7.5)
    axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
    axes.set(xlim=(0, max(stop for _, stop, _ in score.turns) / 60), ylim=(level - 0.3 * row_height, top))
