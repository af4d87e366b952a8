"""Sessions in, scores out."""
