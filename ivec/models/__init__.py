"""Models of arrays: GMM, total variability, PLDA, calibration."""
