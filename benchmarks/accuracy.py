"""Cross-validates front-ends and systems on one set of folds, and prints the tables of docs/accuracy.md.

The corpus needs labels, scores and English words, and no dev split. A second call does only what is missing.
"""

import argparse
import json
import shlex
import sys
from pathlib import Path

from processes import run_together

IVECTORS = "--num-gauss 256 --ivector-dim 100"
SHARED = "--set augment.enabled=false --set calibration.folds=3 --set cv.repeats=1"
FRONTENDS = ["mfcc", "fbank", "tecc", "prosody", "mfcc+prosody", "opensmile", "opensmile=egemaps", "encoder"]
FRONTENDS += ["encoder+mfcc", "encoder=facebook/wav2vec2-base-960h"]
ROWS = {spec: f"{IVECTORS} --frontend {spec}" for spec in FRONTENDS} | {
    "per-class": f"{IVECTORS} --set ubm.per_class=true",
    "speaker": f"{IVECTORS} --set frontend.cmn=speaker",
    "vtln": f"{IVECTORS} --set frontend.vtln=true",
    "window-svm-mfcc": "--system window-svm --frontend mfcc",
    "window-svm-tecc": "--system window-svm --frontend tecc",
    "window-svm-opensmile": "--system window-svm --frontend opensmile",
    "session-svm-egemaps": "--system session-svm --frontend egemaps",
    "session-svm-phones": "--system session-svm --frontend phones",
    "session-svm-both": "--system session-svm --frontend egemaps+phones",
    "session-svm-words": "--system session-svm --frontend words",
    "forest-mfcc": "--system forest --frontend mfcc",
    "forest-opensmile": "--system forest --frontend opensmile",
    "multitask-mfcc": "--system multitask --frontend mfcc",
    "multitask-four": f"--system multitask --set multitask.streams=ivectors,mfcc,prosody,words {IVECTORS}",
    "fusion-encoder": "--system fusion --members mfcc,encoder",
    "fusion-phones": "--system fusion --members mfcc,session-svm-phones",
    "fusion-vote": "--system fusion --members mfcc,session-svm-phones --set fusion.method=vote",
}


def cells(figures: dict) -> str:
    low, high = figures["intervals"]["auc"]
    others = ("" if figures.get(name) is None else f"{figures[name]:.2f}" for name in ("macro_f1", "cllr", "rmse"))
    return " | ".join([f"{figures['auc']:.2f} [{low:.2f}, {high:.2f}]", *others])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path, help="gets an experiment for each row")
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"of: {', '.join(ROWS)}")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    ivec = f"cd {shlex.quote(str(options.work))} && {shlex.quote(sys.executable)} -m ivec"
    print("| Row | AUC | Macro F1 | Cllr | RMSE | Seconds |\n|---|---|---|---|---|---|")
    for name in options.rows:
        exp = name.replace("/", "-")
        command = f"{ivec} run --corpus {shlex.quote(str(options.corpus.resolve()))} --exp {exp} {SHARED} {ROWS[name]}"
        cost = run_together([command], options.work / f"{exp}.log")
        figures = json.loads((options.work / exp / "results/metrics.json").read_text())["cv"]
        print(f"| {name} | {cells(figures)} | {cost.seconds:.0f} |", flush=True)
