"""The i-vector / PLDA system."""
