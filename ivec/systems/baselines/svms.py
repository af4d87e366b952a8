"""The SVM systems of Nasir et al. (2016): linear ones on windows, and a kernel SVM on whole sessions."""

from collections import Counter
from collections.abc import Sequence

from ivec.config.schema import FlatSettings
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import Copy, sub_sessions
from ivec.systems.base import face_frontends
from ivec.systems.baselines.summaries.learners import KernelLearner, Learner, SgdLearner
from ivec.systems.baselines.summaries.settings import SvmSystemSettings
from ivec.systems.baselines.summaries.system import SummarySystem

SUB_SESSIONS, SHORTEST_SUB_SESSION_SECONDS = 3, 5
MOST_KERNEL_WINDOWS = 10_000


class _SvmSystem(SummarySystem):
    settings: SvmSystemSettings
    settings_class = SvmSystemSettings
    handles_many_classes = True

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        if self.settings.severity.regressor == "raw":
            raise IvecError("severity.regressor = raw needs an estimate of the score, and an SVM has none. Use ridge.")


class WindowSvmSystem(_SvmSystem):
    """A linear SVM, trained by SGD, classifies each window. The session's score is the sum of the margins."""

    @property
    def learner(self) -> Learner:
        return SgdLearner(self.settings.svm, self.settings.seed)


class FaceSvmSystem(WindowSvmSystem):
    """The window SVM on the paper's largest set of facial features."""

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        if "frontend.name" in choices or "summary.face_set" in choices:
            return super().defaults(choices)
        face_set = {"summary.face_set": "VideoFeatSet2"}
        return super().defaults(face_set) | face_set

    def other_frontend(self, tables: set[str]) -> str | None:
        return face_frontends(tables)


class SessionSvmSystem(_SvmSystem):
    """A kernel SVM classifies one vector per session. Training sessions are also cut into sub-sessions."""

    extra = "opensmile"

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        session_level = {
            "frontend.name": "egemaps",
            "splice.seconds": 0.0,
            "summary.statistics": ("mean", "deviation"),
            "summary.selected": (10, 30, 0),
        }
        return super().defaults(choices) | session_level | self.face_set_defaults(choices)

    def copies(self, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        copies, class_sizes = super().copies(sessions), Counter(session.label for session in sessions)
        for session in sessions:
            balancing = round(max(class_sizes.values()) / class_sizes[session.label])
            wanted = {"both": SUB_SESSIONS, "smaller": balancing, "none": 1}[self.settings.svm.sub_sessions]
            parts = min(wanted, int(session.seconds / SHORTEST_SUB_SESSION_SECONDS))
            if parts > 1:
                copies[session.name] += sub_sessions(parts)
        return copies

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        windows = sum(map(self.estimated_splices, training))
        if windows > max(MOST_KERNEL_WINDOWS, len(training)):
            raise IvecError(
                f"splice.seconds = {self.settings.splice.seconds:g} gives about {windows} windows, and the grid of "
                f"kernel SVMs would take hours on more than {MOST_KERNEL_WINDOWS}. "
                "Set it to 0, or use --system window-svm."
            )

    @property
    def learner(self) -> Learner:
        return KernelLearner(self.settings.svm)
