"""Sizes of the UBM and T that suit the corpus, and the refusal of sizes that cannot be trained on it."""

from collections.abc import Sequence
from functools import cached_property

from ivec.config.schema import FlatSettings
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import are_short_clips
from ivec.models.sizes import check_gaussians, check_memory, check_rank, power_of_two_within
from ivec.screening.fingerprints import Fingerprints
from ivec.systems.base import System
from ivec.systems.ivector_support.pretrained import PretrainedExtractor, open_extractor
from ivec.systems.ivector_support.settings import IVectorSettings, TvSettings, UbmSettings
from ivec.systems.stages import Stage

FRAMES_PER_GAUSSIAN = 400
FRAMES_PER_GAUSSIAN_OF_INTERVIEWS = 1500  # On the stand-in, more Gaussians than this only cost time.
SAMPLED_FRAMES_PER_GAUSSIAN = 50
PLENTY_PER_GAUSSIAN = 4000  # With this many frames, every second frame trains T as well as all of them.
ENOUGH_PER_GAUSSIAN = 500  # With this many, a rough alignment of the training speech costs little accuracy.
GAUSSIANS_OF_LARGE_UBM, GAUSSIANS_PER_SHORTLISTED = 1024, 8
SPLICES_PER_RANK = 5
GAUSSIANS_FOR_CLIPS = 64  # A clip has too few frames to say anything about more.
WIDEST_UNPROJECTED, PROJECTED_DIMS = 120, 64


class IVectorDefaults(System):
    """The defaults and checks of every system that can train i-vectors on its first pipeline."""

    settings: IVectorSettings

    @property
    def trains_ivectors(self) -> bool:
        return True

    @property
    def trains_on_half_precision(self) -> bool:
        return not self.pretrained  # Its i-vectors are to be those that its own toolkit extracts.

    @cached_property
    def pretrained(self) -> PretrainedExtractor | None:
        return open_extractor(self.settings.tv.extractor) if self.settings.tv.extractor else None

    @cached_property
    def pretrained_recordings(self) -> frozenset[str]:
        return self.pretrained.recordings if self.pretrained else frozenset()

    @cached_property
    def pretrained_fingerprints(self) -> Fingerprints | None:
        return self.pretrained.fingerprints if self.pretrained else None

    def caveats(self) -> list[str]:
        return self.pretrained.caveats() if self.pretrained else []

    def extractor_defaults(self, choices: FlatSettings) -> FlatSettings:
        return self.pretrained.defaults(choices) if self.pretrained else {}

    def corpus_defaults(self, training: Sequence[Session], decided: FlatSettings) -> FlatSettings:
        if not self.trains_ivectors:
            return {}
        settings, dims = self.settings, self.pipelines[0].dims
        frames = sum(map(self.estimated_frames, training))
        splices = sum(map(self.estimated_splices, training))

        pca = decided.get("frontend.pca", PROJECTED_DIMS if dims > WIDEST_UNPROJECTED else 0)
        most_gaussians = min(frames // FRAMES_PER_GAUSSIAN, settings.ubm.frames // SAMPLED_FRAMES_PER_GAUSSIAN)
        if settings.task != "verification":
            limit = GAUSSIANS_FOR_CLIPS if are_short_clips(training) else frames // FRAMES_PER_GAUSSIAN_OF_INTERVIEWS
            most_gaussians = min(most_gaussians, limit)
        fewest_gaussians = 2 if settings.ubm.per_class else 1
        gaussians = max(min(UbmSettings().num_gauss, power_of_two_within(most_gaussians)), fewest_gaussians)
        gaussians = decided.get("ubm.num_gauss", gaussians)
        takes_shortcuts = settings.task == "verification" and not self.pretrained
        return {
            "frontend.pca": pca,
            "ubm.num_gauss": gaussians,
            "tv.rank": max(min(TvSettings().rank, splices // SPLICES_PER_RANK, gaussians * (pca or dims)), 2),
        } | (_shortcuts_for_verification(frames, gaussians) if takes_shortcuts else {})

    @property
    def _ubm_dims(self) -> int:
        return self.settings.frontend.pca or self.pipelines[0].dims

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        settings = self.settings
        classes = len(settings.target.class_names) if self.scores_sessions else 0
        if settings.plda.rank >= classes > 0:
            raise IvecError(
                f"plda.rank = {settings.plda.rank} does not fit {classes} classes: their means span no more than "
                f"{classes - 1} direction(s), which is the limit. Leave it at 0."
            )
        if not self.trains_ivectors:
            if self.pretrained:
                raise IvecError(
                    f"--extractor makes i-vectors, which {settings.system} does not read here. Set it to ''."
                )
        elif self.pretrained:
            self.pretrained.check(settings, self.pipelines[0])
        else:
            self._check_transforms()
            self._check_sizes(training)

    def _check_transforms(self) -> None:
        frontend, pipeline = self.settings.frontend, self.pipelines[0]
        if frontend.pca > pipeline.dims:
            raise IvecError(f"frontend.pca = {frontend.pca} exceeds the front-end's {pipeline.dims} dimensions.")
        if frontend.vtln and not (len(pipeline.frontends) == 1 and hasattr(pipeline.frontends[0], "warping")):
            raise IvecError(f"frontend.vtln warps mfcc, fbank or tecc, not {frontend.name}. Set it to false.")

    def _check_sizes(self, training: Sequence[Session]) -> None:
        settings, ubm = self.settings, self.settings.ubm
        if ubm.per_class and (not self.scores_sessions or len(settings.target.class_names) != 2 or ubm.num_gauss % 2):
            raise IvecError("ubm.per_class needs two classes, which share ubm.num_gauss equally. Give an even number.")
        # Copies add frames but no new speech, so they do not count towards the Gaussians.
        frames = min(sum(map(self.estimated_frames, training)), ubm.frames)
        check_gaussians(ubm.num_gauss, frames, "ubm.num_gauss (--num-gauss)")
        copies = self.copies(training)
        shift = self.pipelines[0].frame_shift
        splices = sum(
            self.splicer.count(int(copy.seconds_of(session) / shift))
            for session in training
            for copy in copies[session.name]
        )
        share_in_fold = 1 - 1 / settings.calibration.folds if self.needs_folds else 1
        supervector_dims = ubm.num_gauss * self._ubm_dims
        check_rank(settings.tv.rank, int(share_in_fold * splices), supervector_dims, "tv.rank (--ivector-dim)")

    def check_memory(self) -> None:
        if self.trains_ivectors:
            check_memory(self.settings.ubm.num_gauss, self._ubm_dims, self.settings.tv.rank)

    def describe(self, stage: Stage) -> list[str]:
        if stage != Stage.TRAIN_UBM:
            return super().describe(stage)
        settings = self.settings
        lines = [f"{settings.ubm.num_gauss} Gaussians, rank {settings.tv.rank}"]
        if settings.frontend.pca:
            lines.insert(0, f"PCA from {self.pipelines[0].dims} to {settings.frontend.pca} dimensions")
        return lines


def _shortcuts_for_verification(frames: int, gaussians: int) -> FlatSettings:
    """Return the approximations in training T that so much speech makes up for. docs/performance.md has their cost."""
    if frames <= ENOUGH_PER_GAUSSIAN * gaussians:
        return {}
    shortcuts = {"tv.frame_step": 2 if frames > PLENTY_PER_GAUSSIAN * gaussians else 1, "tv.min_posterior": 0.1}
    if gaussians < GAUSSIANS_OF_LARGE_UBM:
        return shortcuts
    return shortcuts | {
        "tv.min_posterior": 0.15,
        "tv.shortlist": gaussians // GAUSSIANS_PER_SHORTLISTED,
        "tv.posterior_covariance": "diagonal",
    }
