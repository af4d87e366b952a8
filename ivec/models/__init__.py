"""The statistical models. They take and return arrays, and know nothing of audio, sessions or experiments.

The i-vector chain uses them in this order:

    gmm.py                 the UBM                                  train_gmm
    aligner.py             the posteriors of frames                 Aligner
    baum_welch.py          the statistics of splices                batches
    total_variability.py   the matrix T                             train_total_variability
    extractor.py           the i-vectors                            Inference
    vectors.py             whitening and length normalisation       Normaliser
    plda.py                G-PLDA                                   train_plda
    calibration.py         calibrated log-likelihood ratios         fit_calibration

`estimators/` wraps the same functions for scikit-learn, and `_kernels/` holds the low-level compiled code.
"""
