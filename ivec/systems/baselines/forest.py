"""The random forest of Nasir et al. (2016), which estimates the score of each window."""

from collections.abc import Sequence

from ivec.corpus.session import Session
from ivec.systems.base import require_scores
from ivec.systems.baselines.summaries.learners import ForestLearner, Learner
from ivec.systems.baselines.summaries.settings import ForestSystemSettings
from ivec.systems.baselines.summaries.system import SummarySystem


class ForestSystem(SummarySystem):
    settings: ForestSystemSettings
    settings_class = ForestSystemSettings
    selected_of_all_face_features = (300,)

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        require_scores(self, training)

    @property
    def learner(self) -> Learner:
        return ForestLearner(self.settings.forest, self.settings.seed, self.settings.corpus.cutoff)
