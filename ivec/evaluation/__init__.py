"""Metrics with intervals, controls, and checks for leakage."""
