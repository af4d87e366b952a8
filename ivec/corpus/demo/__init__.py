"""Writes the synthetic demo corpus."""
