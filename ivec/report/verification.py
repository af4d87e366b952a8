"""The error rates, Cllr, and the DET and Tippett plots of speaker-verification trials."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ivec import metrics
from ivec.errors import IvecError
from ivec.report.context import Context
from ivec.report.files import FIGURE_FORMATS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DET_PERCENTAGES = (0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)
_TIPPETT_POINTS = 400


def evaluate_trials(targets: ArrayLike, scores: ArrayLike, llrs: ArrayLike | None = None) -> dict[str, Any]:
    """Measure the error rates of a list of trials.

    Parameters
    ----------
    targets : array of shape (trials,)
        1 marks a target trial.
    scores : array of shape (trials,)
        Higher scores speak for a target trial.
    llrs : array of shape (trials,), optional
        The same scores as calibrated log-likelihood ratios.

    Returns
    -------
    dict
        `eer` in percent, `min_dcf`, the `cllr` of `llrs`, the `raw_cllr` of `scores`, `min_cllr`, and the counts of the
        trials. The metrics are None unless there are both target and nontarget trials.
    """
    targets = np.asarray(targets) == 1
    if not np.isfinite(scores).all():
        trial = np.isfinite(scores).argmin() + 1
        raise IvecError(f"The score of trial {trial} is not finite. Check the features of its two recordings.")
    both_kinds = targets.any() and not targets.all()
    return {
        "eer": metrics.eer(targets, scores) if both_kinds else None,
        "min_dcf": metrics.min_dcf(targets, scores) if both_kinds else None,
        "cllr": float(metrics.cllr(targets, llrs)) if both_kinds and llrs is not None else None,
        "raw_cllr": float(metrics.cllr(targets, scores)) if both_kinds else None,
        "min_cllr": metrics.min_cllr(targets, scores) if both_kinds else None,
        "trials": len(targets),
        "targets": int(targets.sum()),
        "nontargets": int((~targets).sum()),
    }


def _probit(rates: ArrayLike) -> np.ndarray:
    """Return the rates as normal deviates. A table is interpolated, since a curve may have millions of points."""
    deviates = np.linspace(-5, 5, 2001)
    return np.interp(np.asarray(rates), [NormalDist().cdf(deviate) for deviate in deviates], deviates)


def det_plot(targets: ArrayLike, scores: ArrayLike, context: Context) -> dict[str, bytes]:
    """Return a plot of misses against false alarms, on axes that make normally distributed scores a straight line.

    `targets` and `scores` are those of `evaluate_trials`. The result has a file in each format.
    """
    from ivec.report import drawing  # evaluate_trials should not wait for matplotlib.

    eer = metrics.eer(targets, scores) if len(np.unique(np.asarray(targets) == 1)) == 2 else None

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

    return drawing.render_all(draw, context, FIGURE_FORMATS, (4.6, 4.4))


def tippett_curves(targets: ArrayLike, llrs: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return values of log₁₀ LR, the share of target trials at or below each, and that of nontarget trials above it."""
    is_target, values = np.asarray(targets) == 1, np.asarray(llrs, float) / np.log(10)
    same, different = np.sort(values[is_target]), np.sort(values[~is_target])
    # The most extreme ratios would leave no room for the part in which the curves cross.
    low, high = np.quantile(different, 0.02), np.quantile(same, 0.98)
    grid = np.linspace(min(low, same[0], -1), max(high, different[-1], 1), _TIPPETT_POINTS)
    below_same, below_different = (np.searchsorted(part, grid, side="right") / len(part) for part in (same, different))
    return grid, below_same, 1 - below_different


def tippett_plot(targets: ArrayLike, llrs: ArrayLike, context: Context) -> dict[str, bytes]:
    """Return a Tippett plot: the cumulative distributions of the likelihood ratios of both kinds of trial."""
    from ivec.report import drawing

    grid, same, different = tippett_curves(targets, llrs)

    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0.14, 0.13, 0.82, 0.74))
        axes.axvline(0, color=drawing.FAINT, linestyle="--", linewidth=1)
        axes.plot(grid, different, color=drawing.NEGATIVE, linewidth=2, label="different speakers, share above")
        axes.plot(grid, same, color=drawing.POSITIVE, linewidth=2, label="same speaker, share at or below")
        axes.set(xlabel="log10 likelihood ratio", ylabel="share of the trials", ylim=(0, 1), xlim=(grid[0], grid[-1]))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
        axes.grid(color=drawing.FAINT, alpha=0.4)

    return drawing.render_all(draw, context, FIGURE_FORMATS, (4.6, 4.4))
