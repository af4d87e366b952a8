"""The error rates and the DET plot of speaker-verification trials."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ivec import metrics
from ivec.errors import IvecError
from ivec.report.context import Context

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DET_PERCENTAGES = (0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)


def evaluate_trials(targets: ArrayLike, scores: ArrayLike) -> dict[str, Any]:
    """Measure the error rates of a list of trials.

    Parameters
    ----------
    targets : array of shape (trials,)
        1 marks a target trial.
    scores : array of shape (trials,)
        Higher scores speak for a target trial.

    Returns
    -------
    dict
        `eer` in percent, `min_dcf`, and the counts of the trials. The first two are None unless there are both
        target and nontarget trials.
    """
    targets = np.asarray(targets) == 1
    if not np.isfinite(scores).all():
        trial = np.isfinite(scores).argmin() + 1
        raise IvecError(f"The score of trial {trial} is not finite. Check the features of its two recordings.")
    both_kinds = targets.any() and not targets.all()
    return {
        "eer": metrics.eer(targets, scores) if both_kinds else None,
        "min_dcf": metrics.min_dcf(targets, scores) if both_kinds else None,
        "trials": len(targets),
        "targets": int(targets.sum()),
        "nontargets": int((~targets).sum()),
    }


def _probit(rates: ArrayLike) -> np.ndarray:
    """Return the rates as normal deviates. A table is interpolated, since a curve may have millions of points."""
    deviates = np.linspace(-5, 5, 2001)
    return np.interp(np.asarray(rates), [NormalDist().cdf(deviate) for deviate in deviates], deviates)


def det_plot(targets: ArrayLike, scores: ArrayLike, context: Context, format: str = "png") -> bytes:
    """Return a plot of misses against false alarms, on axes that make normally distributed scores a straight line.

    `targets` and `scores` are those of `evaluate_trials`, and `format` is png, svg or pdf.
    """
    from ivec.report import drawing  # evaluate_trials should not wait for matplotlib.

    eer = evaluate_trials(targets, scores)["eer"]

    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0.14, 0.13, 0.82, 0.8))
        ticks = _probit(np.divide(DET_PERCENTAGES, 100))
        names = [f"{percentage:g}" for percentage in DET_PERCENTAGES]
        drawing.draw_diagonal(axes, ticks[0] - 0.1, ticks[-1])
        if eer is None:
            axes.set_title("A curve needs both target and nontarget trials")
        else:
            false_alarms, misses = metrics.det_points(targets, scores)
            axes.plot(_probit(false_alarms), _probit(misses), color=drawing.ACCENT, linewidth=2)
            axes.plot(_probit(eer / 100), _probit(eer / 100), "o", color=drawing.POSITIVE)
            axes.set_title(f"Equal error rate {eer:.2f}%")
        axes.set_xticks(ticks, names)
        axes.set_yticks(ticks, names)
        axes.set(xlabel="false alarms (%)", ylabel="misses (%)")
        axes.grid(color=drawing.FAINT, alpha=0.4)

    return drawing.render(draw, context, format, (4.6, 4.4))
