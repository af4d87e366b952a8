"""An experiment's cross-validated UAR beside that of openSMILE's ComParE functionals with a linear SVM.

The SVM is trained on the folds that `results/cv.csv` names, so the difference is paired. It needs the opensmile extra.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import opensmile
from sklearn.metrics import recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path, help="an experiment on short clips, which has been cross-validated")
exp = parser.parse_args().exp

audio = dict(line.split(None, 1) for line in (exp / "data/train/wav.scp").read_text().splitlines())
with (exp / "results/cv.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
functionals = np.concatenate([smile.process_file(audio[row["session"]]).to_numpy() for row in rows])
labels, folds = [row["label"] for row in rows], PredefinedSplit([int(row["fold"]) for row in rows])

print(f"ivec: UAR {recall_score(labels, [row['decision'] for row in rows], average='macro'):.3f}")
for cost in (1e-4, 1e-3, 1e-2):
    svm = make_pipeline(StandardScaler(), LinearSVC(C=cost, class_weight="balanced"))
    decisions = cross_val_predict(svm, functionals, labels, cv=folds)
    print(f"ComParE and a linear SVM with C = {cost:g}: UAR {recall_score(labels, decisions, average='macro'):.3f}")
