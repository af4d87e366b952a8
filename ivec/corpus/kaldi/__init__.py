"""Kaldi data directories as a kind of corpus."""
