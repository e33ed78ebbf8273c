"""Shehata et al.'s objective, heads, metrics and baselines. Private."""
