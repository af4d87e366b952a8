"""The evidence along an interview or, from a system that has no splices, the attention per stream."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivec.errors import IvecError
from ivec.evaluation.labels import printable
from ivec.report.context import Context
from ivec.report.drawing import FAINT, INK, MUTED, NEGATIVE, POSITIVE, draw_shares, render
from ivec.systems import details
from ivec.systems.scores import SessionScore

MOST_SESSIONS = 50


def timeline_plot(scores: Sequence[SessionScore], context: Context, format: str) -> bytes:
    """One panel per session, as a png, svg or pdf file."""
    if not 0 < len(scores) <= MOST_SESSIONS:
        raise IvecError(f"A plot holds 1 to {MOST_SESSIONS} sessions, not {len(scores)}. Plot them in smaller groups.")
    streams = max(len(details.under(score.details, details.ATTENTION)) for score in scores)
    height = max(2.3, 0.55 * streams) * len(scores) + 0.7

    def draw(figure: Figure) -> None:
        margins = {"left": 0.09, "right": 0.98, "top": 1 - 0.75 / height, "bottom": 0.65 / height, "hspace": 0.55}
        panels = figure.subplots(len(scores), squeeze=False, gridspec_kw=margins)[:, 0]
        for axes, score in zip(panels, scores, strict=True):
            _draw_session(axes, score, context)
        negative, positive = map(printable, context.class_names)
        key = f"Each splice points up for {positive} and down for {negative}. The line is their mean so far."
        if any(score.splice_llrs for score in scores):
            figure.text(0.09, 1 - 0.25 / height, key, color=MUTED, size=9)
        figure.text(0.005, 0.005, "A research tool: this is no diagnosis.", va="bottom", color=MUTED, size=8)

    return render(draw, context, format, (9, height))


def _draw_session(axes: Axes, score: SessionScore, context: Context) -> None:
    facts = [f"decision: {context.class_names[score.decision]}"]
    if score.probability is not None:
        prior = "" if score.prior is None else f" (prior {score.prior:.2f})"
        facts.append(f"probability {score.probability:.2f}{prior}")
    if score.severity is not None:
        facts.append(f"severity {score.severity:.1f}")
    axes.set_title(printable(f"{score.session}   {', '.join(facts)}"))
    if not score.splice_llrs and (shares := details.under(score.details, details.ATTENTION)):
        draw_shares({name: np.array([share]) for name, share in shares.items()}, axes)
        return
    if not score.splice_llrs or len(score.splice_times) != len(score.splice_llrs):
        axes.text(0.5, 0.5, "This system scores the session as a whole.", ha="center", color=MUTED)
        axes.set_axis_off()
        return
    minutes, llrs = np.divide(score.splice_times, 60), np.array(score.splice_llrs)
    colours = np.where(llrs > 0, POSITIVE, NEGATIVE).tolist()
    axes.axhline(0, color=FAINT, linewidth=1)
    axes.vlines(minutes, 0, llrs, colors=colours, alpha=0.5)
    axes.scatter(minutes, llrs, c=colours, s=12)
    axes.plot(minutes, np.cumsum(llrs) / np.arange(1, len(llrs) + 1), color=INK, linewidth=1.5)
    axes.set(xlabel="minutes into the recording", ylabel="llr of a splice", xlim=(0, None))
