"""Defaults that follow the corpus, and refusal of settings that cannot work on it, before any work starts."""

from collections.abc import Sequence

from ivec.corpus.session import Session
from ivec.corpus.survey import listed
from ivec.errors import IvecError
from ivec.experiment.configuration import Flat, build, flatten
from ivec.frontends.chain import Chain
from ivec.frontends.copies import plan_copies
from ivec.frontends.features import planned_seconds
from ivec.frontends.settings import BUILT_IN
from ivec.models.sizes import check_gaussians, check_rank, power_of_two_within
from ivec.systems.settings import Settings
from ivec.systems.splices import Splicer
from ivec.systems.training import needs_folds

FRAMES_PER_GAUSSIAN = 400
PLENTY_PER_GAUSSIAN = 4000  # with this many frames, every other one teaches as much
SPLICES_PER_RANK = 5
_OWN_FRONTEND: Flat = {"frontend.deltas": 0, "frontend.cmn": "none"}
_VERIFICATION = {"splice.seconds": 0.0, "augment.enabled": False, "tv.iterations": 1}


def _amounts(settings: Settings, chain: Chain, sessions: Sequence[Session]) -> tuple[list[int], list[int]]:
    """Each session's frames and splices, about."""
    frames = [int(planned_seconds(session) / chain.frame_shift) for session in sessions]
    return frames, list(map(Splicer.of(settings.splice, chain.frame_shift).count, frames))


def settle(chosen: Flat, training: Sequence[Session], *, has_trials: bool) -> tuple[Settings, Flat, Chain]:
    """The settings in force, those of them that were not chosen but follow from the rest, and their front-end."""
    task = "verification" if has_trials else "depression"
    if chosen.get("task", task) != task:
        raise IvecError(
            "The corpus has dev/trials, which makes it one for speaker verification. Use egs/verification/run.sh."
            if has_trials
            else "Speaker verification needs a corpus with Kaldi data directories train/ and dev/, and dev/trials. "
            "Give one with --corpus."
        )
    usual = build({})
    automatic: Flat = {"task": task} | (
        _VERIFICATION if has_trials else {name: flatten(usual)[name] for name in _VERIFICATION}
    )
    built_in = build(chosen).frontend.name in BUILT_IN
    automatic |= {name: flatten(usual)[name] for name in _OWN_FRONTEND} if built_in else _OWN_FRONTEND
    settings = build(automatic | chosen)
    chain = Chain(settings.frontend, settings.audio.rate)
    frames, splices = map(sum, _amounts(settings, chain, training))
    fitting = min(frames // FRAMES_PER_GAUSSIAN, settings.ubm.frames // 50)
    automatic["ubm.num_gauss"] = min(usual.ubm.num_gauss, power_of_two_within(fitting))
    gaussians = build(automatic | chosen).ubm.num_gauss
    automatic["tv.frame_step"] = 2 if has_trials and frames > PLENTY_PER_GAUSSIAN * gaussians else 1
    supervector = gaussians * chain.dims
    automatic["tv.rank"] = max(min(usual.tv.rank, splices // SPLICES_PER_RANK, supervector), 2)
    return build(automatic | chosen), {name: value for name, value in automatic.items() if name not in chosen}, chain


def check_trainable(settings: Settings, chain: Chain, training: Sequence[Session]) -> None:
    if settings.task == "depression":
        _check_labels(settings, training)
    if settings.augment.enabled and settings.augment.transforms:
        from ivec.audio.augment import build_transform  # audiomentations is slow to import

        for description in settings.augment.transforms:
            build_transform(description)
    frames, splices = _amounts(settings, chain, training)
    copies = plan_copies(training, settings.augment, settings.seed)
    with_copies = sum(count * len(copies[session.name]) for count, session in zip(splices, training, strict=True))
    kept = 1 - 1 / settings.calibration.folds if needs_folds(settings) else 1
    # Copies add frames but no new speech, so they do not count here.
    check_gaussians(settings.ubm.num_gauss, min(sum(frames), settings.ubm.frames), "ubm.num_gauss (--num-gauss)")
    check_rank(
        settings.tv.rank, int(kept * with_copies), settings.ubm.num_gauss * chain.dims, "tv.rank (--ivector-dim)"
    )


def _check_labels(settings: Settings, training: Sequence[Session]) -> None:
    if unlabelled := [session.name for session in training if session.label is None]:
        raise IvecError(f"Training sessions without a label: {listed(unlabelled)}. Label them, or use --exclude.")
    for label, name in enumerate(settings.corpus.class_names):
        if (speakers := len({session.speaker for session in training if session.label == label})) < 2:
            raise IvecError(
                f"The training set has {speakers} speaker(s) of the class '{name}', and needs two or more. "
                "Check the labels and corpus.cutoff, or add speakers."
            )
    if settings.plda.rank > 1:
        raise IvecError(
            f"plda.rank = {settings.plda.rank} does not fit two classes: their means span one direction, "
            "so the limit is 1. Leave it at 0."
        )
