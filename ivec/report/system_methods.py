"""The sentences of a methods section that describe a system, from its features to a session's raw score."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ivec.evaluation.labels import counted, in_prose
from ivec.frontends import specs
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.registry import FACE_TABLES
from ivec.models.verification import FEWEST_TO_RESERVE
from ivec.report import references as works
from ivec.report.references import cite
from ivec.systems.base import System

_FEATURES = {
    "prosody": f"log F0, voicing and log energy, from a pitch tracker modelled on Praat's {cite(works.PITCH)}",
    "egemaps": f"the 88 eGeMAPS functionals {cite(works.EGEMAPS)}, computed with openSMILE {cite(works.OPENSMILE)}",
    "embedding": "a precomputed embedding",
    "phones": "17 statistics of phone rate and duration, from a forced alignment with PocketSphinx",
    "covarep": f"the corpus's 74 COVAREP descriptors {cite(works.COVAREP)}",
    "formant": "the corpus's first five formants",
    "landmarks3d": "68 facial landmarks in three dimensions",
    "gaze": "gaze directions",
    "pose": "head position and rotation",
    "action-units": "facial action units",
    "geometry": "11 distances and 26 areas between facial landmarks",
}
_STATISTICS = {
    "mean": "the mean",
    "deviation": "the standard deviation",
    "delta": "the mean delta",
    "delta2": "the mean double delta",
    "polyfit": "the coefficients of a fitted polynomial",
}
_FUSIONS = {
    "logistic": "by logistic regression",
    "vote": "by the majority vote of {draws} SVMs with RBF kernels, each trained on a class-balanced draw",
    "confidence": "by the summed margins of {draws} SVMs with RBF kernels, each trained on a class-balanced draw",
    "and": "by a logical AND of their decisions",
}


def system_sentences(system: System) -> Iterator[str]:
    settings = system.settings
    if settings.corpus.embeddings or settings.frontend.name == "embedding":
        yield "Each session was represented by one embedding, which had been computed beforehand."
    elif settings.system != "multitask":  # It lists its own streams.
        for pipeline in system.pipelines:
            yield from _feature_sentences(pipeline)
    if system.augmentable and settings.augment.enabled:
        yield from _augmentation(system)
    if describe := _MODELS.get(settings.system):
        yield from describe(system)
    else:
        yield f"Sessions were scored with the system {settings.system}."


def _values(values: Iterable[float], conjunction: str = "and") -> str:
    return in_prose([f"{value:g}" for value in values], conjunction)


def _features(pipeline: FeaturePipeline) -> str:
    return ", joined with ".join(map(_frontend, pipeline.parts, pipeline.frontends, strict=True))


def _frontend(part: specs.Part, frontend: Any) -> str:
    if part.traits.spectral:
        coefficients = {
            "mfcc": "{0.cepstra} mel-frequency cepstral coefficients " + cite(works.MFCC),
            "tecc": "{0.cepstra} Teager-energy cepstral coefficients " + cite(works.TECC),
            "fbank": "{0.mel_bins} log mel energies",
        }[part.name].format(frontend)
        kaldi = "" if part.name == "tecc" else f", computed as in Kaldi {cite(works.KALDI)}"
        return f"{coefficients} of {frontend.frame_ms:g} ms frames every {1000 * frontend.frame_shift:g} ms{kaldi}"
    if part.name == "opensmile":
        kind = "ComParE 2016" if frontend.set == "compare" else "eGeMAPS"
        return f"{frontend.dims} low-level descriptors of {kind}, computed with openSMILE {cite(works.OPENSMILE)}"
    if part.name in ("encoder", "words"):
        model = Path(frontend.model).name if part.local else frontend.model
        if part.name == "words":
            return f"a sentence embedding of each transcribed utterance, from the pretrained model {model}"
        source = f" {cite(works.WHISPER)}" if "whisper" in model.lower() else ""
        return f"the outputs of layer {frontend.chosen_layer} of the pretrained speech encoder {model}{source}"
    if part.name in _FEATURES:
        return _FEATURES[part.name]
    if part.name == "file":
        return f"{frontend.dims} precomputed values per frame"
    return f"{frontend.dims} values from the front-end {specs.portable(str(part))}"


def _feature_sentences(pipeline: FeaturePipeline) -> Iterator[str]:
    settings = pipeline.settings
    audio = f"Audio was analysed at {pipeline.rate / 1000:g} kHz. " if pipeline.needs_audio else ""
    yield f"{audio}The features were {_features(pipeline)}."
    yield from _face_tracker([pipeline])
    steps = []
    if settings.deltas:
        orders = ("first", "first and second", "first, second and third")[settings.deltas - 1]
        steps.append(f"their {orders} derivatives were appended")
    if settings.cmn != "none":
        steps.append(
            {
                "sliding": f"the mean over a sliding window of {settings.cmn_seconds:g} s was subtracted",
                "session": "each session's mean was subtracted",
                "speaker": "mean and variance were normalised within each session",
            }[settings.cmn]
        )
    if settings.energy_vad:
        steps.append("frames of low energy were dropped")
    if settings.vtln:
        steps.append("linear vocal tract length normalisation was applied")
    if settings.pca:
        steps.append(f"a principal component analysis kept {counted(settings.pca, 'dimension')}")
    if steps:
        sentence = in_prose(steps, "and")
        yield f"{sentence[0].upper()}{sentence[1:]}."


def _face_tracker(pipelines: Iterable[FeaturePipeline]) -> Iterator[str]:
    if any(FACE_TABLES.intersection(pipeline.tables) for pipeline in pipelines):
        yield f"The facial measurements were read from tables in the format of OpenFace {cite(works.OPENFACE)}."


def _augmentation(system: System) -> Iterator[str]:
    augment, kinds = system.settings.augment, []
    if augment.warp:
        kinds.append(f"resampling by up to {augment.warp:.0%}")
    if augment.noise_snrs:
        kinds.append(f"white noise at {_values(augment.noise_snrs)} dB SNR")
    if augment.reverb_seconds:
        kinds.append(f"simulated reverberation of up to {_values(augment.reverb_seconds)} s")
    if augment.mp3_kbps:
        kinds.append(f"MP3 coding at {_values(augment.mp3_kbps)} kbit/s")
    kinds += [f"the audiomentations transform {transform.get('name')}" for transform in augment.transforms]
    if kinds:
        yield f"Only training speech was augmented, with copies made by {in_prose(kinds, 'and')}."
    if kinds and augment.share < 1:
        yield (
            f"A copy held {augment.share:.0%} of a session's speech, or up to 20 s if that was more, and a clip "
            "shorter than 8 s got only one copy."
        )
    if augment.oversample > 1:
        positive = system.settings.target.class_names[1]
        yield f"Sessions of the class “{positive}” were oversampled {augment.oversample} times."


def _stretch(system: System) -> str:
    splice = system.settings.splice
    return f"{splice.seconds:g} s of speech (one every {splice.shift:g} s)" if splice.seconds else "session"


def _extractor(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    ubm = f"universal background model (UBM) of {counted(flat['ubm.num_gauss'], 'Gaussian')} {cite(works.UBM)}"
    if flat["tv.extractor"]:
        yield f"A {ubm} and a total-variability matrix T were taken from an extractor that had been trained before."
    else:
        halves = ", half of them on each class" if flat["ubm.per_class"] else ""
        yield (
            f"A diagonal-covariance {ubm} was grown by splitting on up to {flat['ubm.frames']:,} training "
            f"frames{halves}, and refined by {counted(flat['ubm.iterations'], 'iteration')} of "
            "expectation-maximisation (EM)."
        )
        sample = f"up to about {max(flat['tv.splices'], 8 * flat['tv.rank']):,}" if flat["tv.splices"] else "all"
        yield (
            "A total-variability matrix T was initialised by a randomised singular value decomposition, and trained "
            f"by {counted(flat['tv.iterations'], 'EM iteration')} on {sample} stretches of training speech."
        )
        if flat["tv.posterior_covariance"] == "diagonal":
            yield "Its E-step took the i-vectors' posterior covariances to be diagonal."
        if flat["task"] == "verification" and flat["calibration.enabled"]:
            yield (f"Given {FEWEST_TO_RESERVE} training speakers or more, T left some out, for the calibration.")
    if flat["tv.shortlist"]:
        yield f"Each frame of the training speech was aligned to a shortlist of {flat['tv.shortlist']} Gaussians."
    if flat["tv.min_posterior"] > flat["ubm.min_posterior"]:
        yield f"Posteriors below {flat['tv.min_posterior']:g} were dropped from the training speech."
    if (step := flat["tv.frame_step"]) > 1:
        yield f"The statistics of the training speech were gathered from one frame in {step}."
    yield (
        f"An i-vector of {flat['tv.rank']} dimensions {cite(works.IVECTOR)} was extracted from each "
        f"{_stretch(system)}, and was centred, whitened and length-normalised {cite(works.LENGTH_NORMALISATION)}."
    )


def _ivectors(system: System) -> Iterator[str]:
    yield from _extractor(system)
    yield from _plda(system, "i-vector")


def _embeddings(system: System) -> Iterator[str]:
    if system.settings.frontend.name != "embedding":
        yield "Each session's embedding was the mean of its frames."
    yield (
        f"The embeddings were standardised, reduced to at most {system.settings.as_flat()['embedding.pca']} principal "
        f"components, whitened and length-normalised {cite(works.LENGTH_NORMALISATION)}."
    )
    yield from _plda(system, "embedding")


def _plda(system: System, vector: str) -> Iterator[str]:
    settings, flat = system.settings, system.settings.as_flat()
    plda = f"Gaussian probabilistic linear discriminant analysis {cite(works.PLDA)}"
    if flat["plda.rank"]:
        plda += f" of rank {flat['plda.rank']}"
    if settings.task == "verification":
        if flat["plda.scoring"] == "cosine":
            yield f"Each trial was scored by the cosine between its enrolment and test {vector}s."
            return
        yield f"Each trial was scored by the log-likelihood ratio of {plda}, trained on the training speakers."
        if share := flat["plda.smoothing"]:
            yield f"Its between-speaker covariance was shrunk by {share:.0%} towards a multiple of the identity."
        return
    if settings.task == "regression":
        yield ridge_sentence(system)
    else:
        what = "log-likelihood in each class" if settings.target.is_multiclass else "log-likelihood ratio"
        yield f"{plda} gave each {vector} a {what} {cite(works.NASIR)}."
        if flat["plda.speaker_aware"]:
            yield f"A further level of the model, for the speaker, gave the session's score from its {vector}s."
        elif flat.get("splice.seconds"):
            yield "These were averaged over the session."
    if system.augmentable and settings.augment.enabled and flat["plda.copy_weight"] > 1:
        weight = flat["plda.copy_weight"]
        yield f"Differences between the copies of a session were weighted {weight:g} times as nuisance variation."


def ridge_sentence(system: System) -> str:
    vector = "mean i-vector" if system.embeds_ivectors else "embedding"
    return f"A ridge regression estimated {score_phrase(system)} from the session's {vector}."


def score_phrase(system: System) -> str:
    return system.settings.target.column or "the score"


def _summaries(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    if (face_set := flat["summary.face_set"]) != "none":
        summary = f"the facial feature set {face_set}"
    else:
        summary = f"{in_prose([_STATISTICS[name] for name in flat['summary.statistics']], 'and')} of each feature"
    yield f"Each {_stretch(system)} was summarised by {summary} {cite(works.NASIR)}."
    if any(counts := flat["summary.selected"]):
        kept = in_prose([str(count or "all") for count in counts], "or")
        yield f"The dimensions were ranked by mutual information with the target, and {kept} of them were kept."


def _tuning(system: System, folds: int, grids: dict[str, Iterable[Any]]) -> Iterator[str]:
    listed = {name: [str(value) for value in values] for name, values in grids.items()}
    if fixed := [f"its {name} was {values[0]}" for name, values in listed.items() if len(values) == 1]:
        yield f"Without tuning, {in_prose(fixed, 'and')}."
    tuned = [f"the {name} ({', '.join(values)})" for name, values in listed.items() if len(values) > 1]
    if len(system.settings.as_flat()["summary.selected"]) > 1:
        tuned.append("the number of dimensions")
    if tuned:
        yield f"A grid search on up to {folds} folds of the training speakers chose {in_prose(tuned, 'and')}."


def _one_against_rest(system: System) -> str:
    return " for each class against the rest" if system.settings.target.is_multiclass else ""


def _window_svm(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    yield from _summaries(system)
    yield (
        f"A linear support vector machine {cite(works.SVM)} was trained on the standardised summaries"
        f"{_one_against_rest(system)}, by stochastic gradient descent averaged over "
        f"{counted(flat['svm.runs'], 'run')}. Its margins were averaged over the session."
    )
    grids = {"loss": flat["svm.losses"], "penalty": flat["svm.penalties"], "penalty weight": flat["svm.alphas"]}
    yield from _tuning(system, flat["svm.folds"], grids)


def _session_svm(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    yield from _summaries(system)
    if (cut := flat["svm.sub_sessions"]) != "none":
        which = " of the smaller classes" if cut == "smaller" else ""
        yield f"Training sessions{which} that were long enough were cut into sub-sessions."
    classes = _one_against_rest(system)
    yield f"A support vector machine {cite(works.SVM)} was trained on the standardised summaries{classes}."
    grids = {"kernel": flat["svm.kernels"], "cost": flat["svm.costs"]}
    if set(flat["svm.kernels"]) != {"linear"}:
        grids["gamma"] = flat["svm.gammas"]
    if "polynomial" in flat["svm.kernels"]:
        grids["degree"] = flat["svm.degrees"]
    yield from _tuning(system, flat["svm.folds"], grids)


def _forest(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    yield from _summaries(system)
    yield (
        f"A random forest {cite(works.FOREST)} estimated {score_phrase(system)} from each summary, and the session's "
        f"estimate was their mean, trimmed by {flat['forest.trim']:.0%} at each end."
    )
    yield from _tuning(system, flat["forest.folds"], {"number of trees": flat["forest.trees"]})


def _multitask(system: System) -> Iterator[str]:
    flat, streams = system.settings.as_flat(), []
    for spec, pipeline in zip(flat["multitask.streams"], system.pipelines, strict=True):
        streams.append(f"i-vectors of {_features(pipeline)}" if spec == "ivectors" else _features(pipeline))
    yield f"A multitask attention network {cite(works.QURESHI)} read these streams: {'; '.join(streams)}."
    yield from _face_tracker(system.pipelines)
    if system.trains_ivectors:
        yield from _extractor(system)
    yield (
        f"Each stream had an LSTM encoder ({in_prose(flat['multitask.forms'], 'or')}), and the encodings were fused by "
        f"attention and trained for {flat['multitask.task']} of {score_phrase(system)}. The encoders' forms and the "
        f"numbers of epochs (at most {flat['multitask.epochs']}) were chosen on {flat['multitask.folds']} folds of the "
        "training speakers."
    )
    if (seeds := flat["multitask.seeds"]) > 1:
        yield f"The outputs of {seeds} networks with different seeds were averaged."


def _fusion(system: System) -> Iterator[str]:
    flat = system.settings.as_flat()
    how = _FUSIONS[flat["fusion.method"]].format(draws=flat["fusion.draws"])
    if system.settings.target.is_regression:
        yield f"The estimates of {len(system.members)} systems were averaged."
    else:
        yield f"The scores of {len(system.members)} systems were fused {how}."
        if flat["fusion.method"] != "and":
            yield "The fusion learned only from scores of training speakers whom the systems were refitted without."
    for number, member in enumerate(system.members, 1):
        yield f"System {number}: {' '.join(system_sentences(member))}"


_MODELS: dict[str, Callable[[System], Iterator[str]]] = {
    "ivector": _ivectors,
    "face-ivector": _ivectors,
    "embedding": _embeddings,
    "extractor": _extractor,
    "window-svm": _window_svm,
    "face-svm": _window_svm,
    "session-svm": _session_svm,
    "forest": _forest,
    "multitask": _multitask,
    "fusion": _fusion,
}
