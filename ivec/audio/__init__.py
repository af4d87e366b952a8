"""Waveforms: reading, finding speech, augmentation."""
