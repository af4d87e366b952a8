"""The benchmark's table and plot."""

from pathlib import Path
from statistics import mean
from typing import Any

from ivec.report.table import Table

SAME_ACCURACY = {"chain": "WAV to i-vectors, ivec run", "recipe": "WAV to i-vectors, run.sh"}
EQUAL_WORK = {
    "features": "Features",
    "ubm": "UBM, 20 iterations",
    "posteriors": "Posteriors",
    "tv": "One iteration of T",
    "extract": "Extraction",
    "score": "One interview, new process",
}


def as_text(case: str, sides: dict[str, Any], blas_peak: float) -> str:
    kaldi, ours = sides["kaldi"], sides["ivec"]

    def row(step: str, name: str) -> list[str]:
        theirs, seconds, needed = kaldi["seconds"][step], ours["seconds"][step], ours["operations"].get(step)
        floor = [f"{needed / blas_peak:.2f}", f"{needed / blas_peak / seconds:.0%}"] if needed else ["", ""]
        return [name, f"{theirs:.2f}", f"{seconds:.2f}", f"{theirs / seconds:.1f}x", *floor]

    def rates(side: dict[str, Any]) -> str:
        return f"{mean(side['eer']):.2f}% ({', '.join(f'{rate:.2f}' for rate in side['eer'])})"

    columns = ["Kaldi, s", "ivec, s", "ratio", "floor, s", "of BLAS peak"]
    peer, seconds = ours["ubm_beside_scikit_learn"]
    as_good = mean(ours["eer"]) <= mean(kaldi["eer"])
    return "\n\n".join(
        [
            f"== {case}; BLAS peak {blas_peak / 1e9:.0f} GFLOP/s; {ours['operations']['density']:.0%} of counts > 0",
            Table(
                ["time to the same accuracy" if as_good else "time, at WORSE accuracy", *columns[:3]],
                [row(*named)[:4] for named in SAME_ACCURACY.items()],
            ).text(),
            Table(["equal work", *columns], [row(*named) for named in EQUAL_WORK.items()]).text(),
            f"Equal error rate: Kaldi {rates(kaldi)}, ivec {rates(ours)}\n"
            f"Peak memory: Kaldi {kaldi['peak_bytes'] / 1e9:.2f} GB, ivec {ours['peak_bytes'] / 1e9:.2f} GB\n"
            f"A UBM iteration: scikit-learn {peer:.2f} s, ivec {seconds:.3f} s, {peer / seconds:.1f}x\n"
            "Stages of the chain, s: "
            + ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in ours["profile"].items()),
            "",
        ]
    )


def draw(cases: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    steps, figure = SAME_ACCURACY | EQUAL_WORK, Figure(figsize=(8, 5), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(cases)
    for number, (case, sides) in enumerate(cases.items()):
        ratios = [sides["kaldi"]["seconds"][step] / sides["ivec"]["seconds"][step] for step in steps]
        places = [index - 0.4 + height * (number + 0.5) for index in range(len(steps))]
        axes.bar_label(axes.barh(places, ratios, height, label=case), fmt="%.1fx", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axhline(len(SAME_ACCURACY) - 0.5, color="grey", linestyle=":")
    axes.set(xscale="log", xlim=(0.5, 200), xlabel="Kaldi's time over ivec's")
    axes.set_title("Above the dots, time to the same accuracy; below, equal work", fontsize=10)
    axes.set_yticks(range(len(steps)), steps.values())
    axes.invert_yaxis()
    axes.legend(title="Gaussians/rank/normalisation", loc="lower right", fontsize=8, title_fontsize=8)
    figure.savefig(path, dpi=110)
