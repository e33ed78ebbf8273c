"""Shehata et al.'s objective, heads and metrics. Private. Their baselines are in ``inference/``."""
