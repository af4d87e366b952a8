"""The user's own front-ends and precomputed features."""
