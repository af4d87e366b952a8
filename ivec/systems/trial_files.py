"""`ivec score-trials`: from files of embeddings and of trials to a file of scores.

With a Kaldi PLDA, nothing slower than NumPy is imported, since that would take longer than a million trials do.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.io.embeddings import as_matrix, read_embeddings
from ivec.io.kaldi.objects import opened
from ivec.io.kaldi.plda import read_plda
from ivec.io.kaldi.records import read_records
from ivec.io.kaldi.trials import read_trials, write_scores
from ivec.models.calibration import LinearModel
from ivec.models.plda import TwoCovariancePlda
from ivec.models.vectors import paired_products
from ivec.models.verification import trial_factors

_HDF5_SIGNATURE = b"\x89HDF"


class _Verifier(NamedTuple):
    dims: int
    plda: TwoCovariancePlda | None
    normaliser: Callable[[np.ndarray], np.ndarray] | None = None
    """A Kaldi PLDA has none. It rescales each side of a trial instead."""
    calibration: LinearModel | None = None

    def normalised(self, path: Path) -> tuple[list[str], np.ndarray]:
        embeddings = read_embeddings([path])
        vectors = as_matrix(embeddings)
        if vectors.shape[1] != self.dims:
            raise IvecError(
                f"The vectors of {path} have {vectors.shape[1]} values, and the model takes {self.dims}. "
                "Compute them as those of the training set were."
            )
        return list(embeddings), self.normaliser(vectors) if self.normaliser else vectors

    def factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.plda and not self.normaliser:
            return self.plda.factors(means, counts, tests, rescale=True)
        return trial_factors(self.plda, means, counts, tests)


def _open_verifier(path: Path) -> _Verifier:
    with opened(path, "a model") as reader:
        is_kaldi = reader.file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE
    if is_kaldi:
        plda = read_plda(path)
        return _Verifier(len(plda.mean), plda)
    from ivec.systems.embedding import EmbeddingScorer
    from ivec.systems.model_file import read_header, read_scorer

    settings, scorer = read_header(path)[0], read_scorer(path)
    if settings.task != "verification" or not isinstance(scorer, EmbeddingScorer):
        raise IvecError(f"{path} does not verify speakers from embeddings. Train one on trials, with --embeddings.")
    backend, is_cosine = scorer.backend, settings.as_flat()["plda.scoring"] == "cosine"
    return _Verifier(
        len(scorer.normaliser.mean), None if is_cosine else backend.plda, scorer.normaliser, backend.trial_calibration
    )


def _speaker_means(spk2utt: Path, names: list[str], vectors: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    row_of, rows = {name: row for row, name in enumerate(names)}, {}
    for speaker, line in read_records(spk2utt, required=True).items():
        if not line or not row_of.keys() >= set(line.split()):
            raise IvecError(f"{spk2utt}: not every utterance of {speaker} has an enrolment vector. Correct that line.")
        rows[speaker] = [row_of[name] for name in line.split()]
    if not rows:
        raise IvecError(f"{spk2utt} is empty. Write a line for each speaker: speaker utterance utterance ...")
    means = [vectors[part].mean(axis=0, dtype=np.float64) for part in rows.values()]
    return list(rows), np.array(means), np.array([len(part) for part in rows.values()], float)


def _utterance_counts(num_utts: Path, names: list[str]) -> np.ndarray:
    counts = read_records(num_utts, required=True)
    for name in names:
        if not counts.get(name, "").isdecimal() or not int(counts[name]):
            raise IvecError(f"{num_utts} gives no number of utterances for {name}. Write a line such as: {name} 3")
    return np.array([counts[name] for name in names], float)


def score_trial_file(
    model: Path,
    enrol: Path,
    test: Path,
    trials: Path,
    scores: Path,
    *,
    spk2utt: Path | None = None,
    num_utts: Path | None = None,
    calibrated: bool = False,
) -> None:
    """Write a line `enrol test score` for each trial. The arguments are those of `ivec score-trials`."""
    if spk2utt and num_utts:
        raise IvecError("--spk2utt averages the enrolments, and --num-utts says that they are averaged. Give one.")
    inputs = [path for path in (model, enrol, test, trials, spk2utt, num_utts) if path]
    if scores.resolve() in map(Path.resolve, inputs) or (scores.exists() and not scores.is_file()):
        raise IvecError(f"{scores} is one of the inputs, or no plain file. Give another name for the scores.")
    verifier = _open_verifier(model)
    if calibrated and not verifier.calibration:
        raise IvecError(f"{model} holds no calibration. Leave --calibrated out.")
    test_names, tests = verifier.normalised(test)
    names, means = (test_names, tests) if enrol == test else verifier.normalised(enrol)
    counts = _utterance_counts(num_utts, names) if num_utts else np.ones(len(names))
    if spk2utt:
        names, means, counts = _speaker_means(spk2utt, names, means)
    asked = read_trials(trials, names, test_names)
    # Single precision is as exact as embeddings are, and halves the time.
    enrolled, tested = (factor.astype(np.float32) for factor in verifier.factors(means, counts, tests))
    values = paired_products(enrolled, tested, asked.pairs)
    if calibrated and verifier.calibration:
        values = verifier.calibration(values[:, None])
    write_scores(scores, asked, values)
