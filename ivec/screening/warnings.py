"""What may mislead a study, in sentences. `ivec check` prints them, and a run's verdict repeats them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ivec.audio.quality import MIN_VARIATION_DB, Quality, SpeechLimits
from ivec.corpus.leakage import Splits, linked_groups
from ivec.corpus.problems import Problem, say_once
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.errors import IvecError, listed
from ivec.screening.screen import Screening

_SIGNIFICANT_Z = 2.8  # This is a two-sided p of 0.005, since several properties are compared.
_LEAST_AUC = 0.65
_LEAST_DIFFERENCE = {"bandwidth": 250.0, "level": 1.0, "background level": 3.0}
_LEAST_RELATIVE_DIFFERENCE = 0.02
_LEAST_VOWEL_STEADINESS = 0.05
_MANY_CLIPS = 50


def study_warnings(splits: Splits, screening: Screening, target: Target) -> list[str]:
    # The test split's labels must not steer any choice.
    development = [*splits.get("train", []), *splits.get("dev", [])]
    return [
        *_repeated_recordings(splits, screening),
        *_repeated_voices(splits.get("train", []), screening),
        *_poor_audio(screening.qualities),
        *_confounds(development, screening, target),
    ]


def _repeated_recordings(splits: Splits, screening: Screening) -> Iterator[str]:
    """Warn of sessions of one split that hold the same speech."""
    repeated, copy_of = [], linked_groups(screening.copies)
    for sessions in splits.values():
        speech = {
            session.name: copy_of.get(session.name)
            or (screening.hashes.get(session.name, session.name), session.segments)
            for session in sessions
        }
        counts = Counter(speech.values())
        repeated += [name for name in speech if counts[speech[name]] > 1]
    if repeated:
        yield f"{len(repeated)} sessions repeat a recording within their split: {listed(repeated)}."


def _repeated_voices(training: Sequence[Session], screening: Screening) -> Iterator[str]:
    if screening.same_voices:
        groups = listed([" = ".join(group) for group in screening.same_voices], 8)
        yield (
            f"{len(screening.same_voices)} voice(s) in the training set seem to have several names, which therefore "
            f"share a fold: {groups}. Give one person one name in the speaker column."
        )
    is_unnamed = all(session.speaker == session.name for session in training)
    if is_unnamed and len(training) >= _MANY_CLIPS and 2 * screening.voices_compared < len(training):
        yield (
            "No speakers are named, and ivec cannot tell from these recordings whether a voice recurs. If anybody was "
            "recorded more than once, the result is inflated: add a speaker column."
        )


def _poor_audio(qualities: Mapping[str, Quality]) -> list[str]:
    """Name the sessions that a model of this corpus would refuse."""
    limits, warnings = SpeechLimits.of(list(qualities.values())), []
    for name, quality in qualities.items():
        try:
            # A corpus of held vowels is steady too, but it has harmonics.
            is_unvoiced = quality.steadiness < _LEAST_VOWEL_STEADINESS
            quality.check(f"Session {name}", limits._replace(variation=MIN_VARIATION_DB) if is_unvoiced else limits)
        except IvecError as error:
            warnings.append(Problem(str(error), name))
    return say_once(warnings, names=qualities)


def _confounds(sessions: Sequence[Session], screening: Screening, target: Target) -> Iterator[str]:
    """Warn of properties of the recordings from which a model could tell the classes apart without the voice."""
    sessions = [session for session in sessions if target.is_known_for(session) and session.name in screening.qualities]
    if not sessions:
        return
    qualities = [screening.qualities[session.name] for session in sessions]
    properties = {
        ("bandwidth", "Hz"): [quality.bandwidth for quality in qualities],
        ("level", "dBFS"): [quality.level for quality in qualities],
        ("background level", "dBFS"): [quality.loud - quality.variation for quality in qualities],
        ("length", "s"): [session.duration for session in sessions],
        ("length of the segments", "s"): [session.seconds for session in sessions],
    }
    if all(session.seconds == session.duration for session in sessions):
        del properties["length of the segments", "s"]
    for (name, unit), measured in properties.items():
        findings = []
        for first_name, second_name, in_second in _contrasts(sessions, target):
            first, second = np.array(measured)[~in_second], np.array(measured)[in_second]
            auc, z = _rank_test(first, second)
            auc = max(auc, 1 - auc)
            least_difference = _LEAST_DIFFERENCE.get(name, _LEAST_RELATIVE_DIFFERENCE * first.mean())
            if abs(first.mean() - second.mean()) >= least_difference and auc >= _LEAST_AUC and abs(z) >= _SIGNIFICANT_Z:
                means = f"{first.mean():.0f} {unit} for {first_name} and {second.mean():.0f} {unit} for {second_name}"
                findings.append((auc, means))
        if findings:
            auc, means = max(findings)
            yield (
                f"The {name} differs by {target.score_name if target.is_regression else 'class'}: on average {means} "
                f"(AUC {auc:.2f} alone). A model may learn that instead of the voice."
            )


def _contrasts(sessions: Sequence[Session], target: Target) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield the names of two groups, and which sessions are in the second."""
    labels, names = np.array([session.label for session in sessions]), [repr(name) for name in target.class_names]
    if target.is_regression:
        scores = np.array([session.score for session in sessions], float)
        contrasts = [("the lower half", "the upper half", scores > np.median(scores))]
    elif target.is_multiclass:
        contrasts = [("the other classes", name, labels == label) for label, name in enumerate(names)]
    else:
        contrasts = [(names[0], names[1], labels == 1)]
    return (contrast for contrast in contrasts if contrast[2].any() and not contrast[2].all())


def _rank_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the AUC of the second group over the first, and the z of Mann and Whitney's test, corrected for ties.

    scipy.stats has this test, but takes longer to import than a small corpus takes to check.
    """
    _, positions, counts = np.unique(np.concatenate([first, second]), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[positions]
    excess = ranks[len(first) :].sum() - len(second) * ranks.mean()
    pairs = len(first) * len(second)
    deviation = math.sqrt(pairs * ranks.var() / (len(ranks) - 1))
    return 0.5 + excess / pairs, excess / deviation if deviation else 0.0
