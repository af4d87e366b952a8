"""Defaults that follow the corpus, and refusal of settings that cannot work on it, before any work starts."""

from collections.abc import Sequence

from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.experiment.configuration import Flat, build, flatten
from ivec.frontends.specs import is_spectral, parse
from ivec.models.sizes import check_gaussians, check_memory, check_rank, power_of_two_within
from ivec.systems.ivector.reuse import Reused
from ivec.systems.settings import Settings
from ivec.systems.shape import System
from ivec.systems.splices import Splicer
from ivec.systems.training import needs_folds

FRAMES_PER_GAUSSIAN = 400
PLENTY_PER_GAUSSIAN = 4000  # with this many frames, every other one teaches as much
SPLICES_PER_RANK = 5
WIDEST_UNPROJECTED, PROJECTED_DIMS = 120, 64
_VERIFICATION = {"splice.seconds": 0.0, "augment.enabled": False, "tv.iterations": 1}
_IVECTOR_SIZES = ("frontend.pca", "ubm.num_gauss", "tv.frame_step", "tv.rank")
_USUAL = flatten(build({}))


def _amounts(system: System, sessions: Sequence[Session]) -> tuple[list[int], list[int]]:
    """Each session's frames and splices in the first stream, about."""
    shift = system.chains[0].frame_shift
    frames = [int(session.seconds / shift) for session in sessions]
    return frames, list(map(Splicer.of(system.settings.splice, shift).count, frames))


def _dims(system: System) -> int:
    return system.settings.frontend.pca or system.chains[0].dims


def _task_defaults(chosen: Flat, has_trials: bool) -> Flat:
    task = "verification" if has_trials else "depression"
    if chosen.get("task", task) != task:
        raise IvecError(
            "The corpus has dev/trials, which makes it one for speaker verification. Use egs/verification/run.sh."
            if has_trials
            else "Speaker verification needs a corpus with Kaldi data directories train/ and dev/, and dev/trials. "
            "Give one with --corpus."
        )
    if has_trials and (name := build(chosen).system) != "ivector":
        raise IvecError(f"--system {name} does not verify speakers. Leave --system out.")
    return {"task": task} | (_VERIFICATION if has_trials else {name: _USUAL[name] for name in _VERIFICATION})


def _frontend_defaults(settings: Settings) -> Flat:
    slow = any(part.built_in and part.built_in.slow for spec in settings.frontend_specs() for part in parse(spec))
    plain: Flat = {"frontend.deltas": 0, "frontend.cmn": "none"}
    return ({name: _USUAL[name] for name in plain} if is_spectral(settings.frontend.name) else plain) | (
        {"augment.enabled": False} if slow else {}
    )


def _ivector_defaults(known: Flat, training: Sequence[Session]) -> Flat:
    system = System(build(known))
    settings, (frames, splices) = system.settings, map(sum, _amounts(system, training))
    sizes: Flat = {"frontend.pca": PROJECTED_DIMS if system.chains[0].dims > WIDEST_UNPROJECTED else 0}
    fitting = min(frames // FRAMES_PER_GAUSSIAN, settings.ubm.frames // 50)
    sizes["ubm.num_gauss"] = max(min(_USUAL["ubm.num_gauss"], power_of_two_within(fitting)), 1 + settings.ubm.per_class)
    gaussians, projected = ((sizes | known)[name] for name in ("ubm.num_gauss", "frontend.pca"))
    sizes["tv.frame_step"] = 2 if settings.task == "verification" and frames > PLENTY_PER_GAUSSIAN * gaussians else 1
    supervector = gaussians * (projected or system.chains[0].dims)
    sizes["tv.rank"] = max(min(_USUAL["tv.rank"], splices // SPLICES_PER_RANK, supervector), 2)
    return sizes


def settle(chosen: Flat, training: Sequence[Session], *, has_trials: bool) -> tuple[Settings, Flat]:
    """The settings in force, and those of them that were not chosen but follow from the rest."""
    settings = build(chosen)
    trainer = System(settings).trainer
    own = trainer.defaults(settings, chosen)
    if settings.tv.extractor:
        reused = Reused.open(settings.tv.extractor)
        reused.require_frontend(chosen)
        own |= reused.settings
    automatic = _task_defaults(chosen, has_trials) | _frontend_defaults(build(own | chosen)) | own
    if trainer.trains_ivectors(settings):
        automatic = _ivector_defaults(automatic | chosen, training) | automatic
    else:  # so that config.toml's lines for them do not count as choices once there are i-vectors
        automatic = {name: _USUAL[name] for name in _IVECTOR_SIZES} | automatic
    return build(automatic | chosen), {name: value for name, value in automatic.items() if name not in chosen}


def check_trainable(system: System, training: Sequence[Session]) -> None:
    settings = system.settings
    if settings.classifies:
        _check_labels(settings, training)
    for chain in system.chains:
        chain.check()
    if settings.augment.enabled and settings.augment.transforms:
        from ivec.audio.augment import build_transform  # audiomentations is slow to import

        for description in settings.augment.transforms:
            build_transform(description)
    if system.trainer.trains_ivectors(settings):
        _check_ivectors(system, training)
    elif settings.frontend.pca or settings.frontend.vtln or settings.tv.extractor:
        raise IvecError(
            f"frontend.pca, frontend.vtln and --extractor belong to i-vectors, which {settings.system} does not use. "
            "Set them to 0, false and ''."
        )
    system.trainer.check(system, training)


def check_fits_memory(system: System) -> None:
    if system.trainer.trains_ivectors(system.settings):
        check_memory(system.settings.ubm.num_gauss, _dims(system), system.settings.tv.rank)


def _check_ivectors(system: System, training: Sequence[Session]) -> None:
    settings, chain = system.settings, system.chains[0]
    if settings.tv.extractor:
        Reused.open(settings.tv.extractor).check(system)
        return
    if settings.frontend.pca > chain.dims:
        raise IvecError(f"frontend.pca = {settings.frontend.pca} exceeds the front-end's {chain.dims} dimensions.")
    if settings.frontend.vtln and not (len(chain.parts) == 1 and hasattr(chain.frontends[0], "warping")):
        raise IvecError(f"frontend.vtln warps mfcc, fbank or tecc, not {settings.frontend.name}. Set it to false.")
    if settings.ubm.per_class and (not settings.classifies or settings.ubm.num_gauss % 2):
        raise IvecError("ubm.per_class needs two classes, which share ubm.num_gauss equally. Give an even number.")
    frames, splices = _amounts(system, training)
    copies = system.trainer.copies(system, training)
    with_copies = sum(count * len(copies[session.name]) for count, session in zip(splices, training, strict=True))
    kept = 1 - 1 / settings.calibration.folds if needs_folds(settings) else 1
    # Copies add frames but no new speech, so they do not count here.
    check_gaussians(settings.ubm.num_gauss, min(sum(frames), settings.ubm.frames), "ubm.num_gauss (--num-gauss)")
    supervector = settings.ubm.num_gauss * _dims(system)
    check_rank(settings.tv.rank, int(kept * with_copies), supervector, "tv.rank (--ivector-dim)")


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
