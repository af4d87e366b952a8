"""The papers' other systems: SVMs, the random forest, face i-vectors, fusion, and the multitask network."""
