"""The defaults of the training functions, which the estimators share. This module imports nothing."""

NUM_GAUSS = 512
GMM_ITERATIONS = 4
UBM_FRAMES = 500_000
MIN_POSTERIOR = 0.025  # as in Kaldi's sid recipes

RANK = 100
TOTAL_VARIABILITY_ITERATIONS = 3

WHITENING_SHRINKAGE = 1e-4
PLDA_ITERATIONS = 10
