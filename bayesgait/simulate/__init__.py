"""Walkers and annotators with known truth."""
