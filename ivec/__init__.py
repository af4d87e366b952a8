"""A fast i-vector / PLDA toolkit."""
