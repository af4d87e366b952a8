"""The share of an experiment's dev sessions that its model calls depressed, clean and with white noise added."""

import argparse
from pathlib import Path

import ivec
from ivec.corpus.kaldi.writing import read_data_dir
from ivec.corpus.settings import CorpusSettings
from ivec.frontends.base import SessionReader
from ivec.frontends.copies import Copy
from ivec.systems.model import SessionFeatures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path)
exp = parser.parse_args().exp
model, sessions = (
    ivec.load(exp / "model.h5"),
    read_data_dir(exp / "data/dev", CorpusSettings().target_of(), allow_pipes=False),
)
audio = model.settings.audio
for snr in (None, 25, 20, 15):
    called = 0
    for seed, session in enumerate(sessions):
        reader = (Copy("noisy", "noise", snr, seed) if snr else Copy()).of(SessionReader(session, audio))
        streams = [pipeline.stream(reader) for pipeline in model.system.pipelines]
        called += model.score_features(session, SessionFeatures(reader.speech.seconds, streams, [])).decision
    print(f"{f'{snr} dB' if snr else 'clean'}: {called / len(sessions):.2f} ({called} of {len(sessions)})")
