"""The recipe's stages. A system says which of its steps belong to each."""

from enum import IntEnum


class Stage(IntEnum):
    PREPARE = 0
    AUGMENT = 1
    FEATURES = 2
    TRAIN_UBM = 3
    TRAIN_TV = 4
    EMBED = 5
    FIT = 6
    SCORE = 7

    @property
    def command(self) -> str:
        return _COMMANDS[self][0]

    @property
    def description(self) -> str:
        return _COMMANDS[self][1]


# The commands are named after what the i-vector system does in each stage.
_COMMANDS = {
    Stage.PREPARE: ("prepare", "Read the corpus and write Kaldi data directories."),
    Stage.AUGMENT: ("augment", "Plan the warped and noisy copies of the training speech."),
    Stage.FEATURES: ("features", "Run the front-end over originals and copies."),
    Stage.TRAIN_UBM: ("train-ubm", "Train the GMM-UBM."),
    Stage.TRAIN_TV: ("train-tv", "Train the total-variability matrix."),
    Stage.EMBED: ("extract", "Extract one length-normalised i-vector per splice."),
    Stage.FIT: ("train-plda", "Train G-PLDA, calibration and severity, and write model.h5."),
    Stage.SCORE: ("score", "Score the sessions, and write the results and the report."),
}
