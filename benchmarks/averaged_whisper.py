"""A baseline from outside: Whisper's encoder as transformers runs it, averaged over a session, under linear models.

It is cross-validated on the folds of the first experiment, and each experiment is set against it.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from accuracy import cells
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from transformers import WhisperFeatureExtractor, WhisperModel

from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import read_speech
from ivec.evaluation.bootstrap import SpeakerBootstrap, differences, summarise
from ivec.evaluation.predictions import Predictions
from ivec.experiment.crossval import cross_validate, experiment_folds, pooled
from ivec.experiment.experiment import finished
from ivec.experiment.folder import Folder

MODEL, RATE, HOP = "openai/whisper-tiny", 16000, 320

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("experiments", nargs="+", type=Path)
plans = {path.name: finished(Folder(path)).plan for path in parser.parse_args().experiments}
first = next(iter(plans.values()))
sessions = first.sessions
spectrogram, encoder = WhisperFeatureExtractor.from_pretrained(MODEL), WhisperModel.from_pretrained(MODEL).encoder


@torch.inference_mode()
def averaged(samples: np.ndarray) -> np.ndarray:
    windows = np.split(samples, range(30 * RATE, len(samples), 30 * RATE))
    outputs = encoder(spectrogram(windows, sampling_rate=RATE, return_tensors="pt").input_features).last_hidden_state
    unpadded = [output[: len(window) // HOP] for output, window in zip(outputs, windows, strict=True)]
    return torch.cat(unpadded).mean(0).numpy()


speech = (np.concatenate(read_speech(session, AudioSettings()).segments) for session in sessions)
vectors = np.array(list(map(averaged, speech)), float)
labels, scores = np.array([(session.label, session.score) for session in sessions]).T
llrs, severities = np.zeros((2, len(sessions)))
for fold in experiment_folds(first)[0]:
    held_out = np.array([session in fold.held_out.sessions for session in sessions])
    scaled = StandardScaler().fit(vectors[~held_out]).transform(vectors)
    grid = {"C": np.logspace(-4, 1, 11)}
    classifier = GridSearchCV(LogisticRegression(class_weight="balanced"), grid, scoring="neg_log_loss")
    llrs[held_out] = classifier.fit(scaled[~held_out], labels[~held_out]).decision_function(scaled[held_out])
    ridge = RidgeCV(np.logspace(0, 4, 17)).fit(scaled[~held_out], scores[~held_out])
    severities[held_out] = ridge.predict(scaled[held_out]).clip(*first.settings.corpus.score_range)

bootstrap = SpeakerBootstrap(sessions, 0)
baseline = bootstrap.measure([Predictions(sessions, llrs, (llrs > 0).astype(float), llrs, severities)])
print(f"| Averaged Whisper | {cells(summarise(baseline))} |")
for name, plan in plans.items():
    difference = differences(bootstrap.measure([Predictions.of_system(pooled(cross_validate(plan)[0]))]), baseline)
    shown = (
        "{} {:+.3f} [{:+.3f}, {:+.3f}]".format(key, difference[key], *difference["intervals"][key])
        for key in ("auc", "macro_f1", "cllr", "rmse")
    )
    print(f"{name} minus it:", ", ".join(shown))
