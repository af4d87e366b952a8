"""Front-ends that analyse the waveform."""
