"""Kaldi's files: archives of features and vectors, and trained models."""
