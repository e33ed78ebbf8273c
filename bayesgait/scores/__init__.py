"""Scores from comparisons and ratings: the model, its inference and its result. Private."""
