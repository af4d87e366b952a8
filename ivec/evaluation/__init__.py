"""The evaluation of held-out scores: metrics with intervals, controls, a permutation test and a verdict.

Start with `evaluate.evaluate`, which returns one split of `metrics.json`.
"""
