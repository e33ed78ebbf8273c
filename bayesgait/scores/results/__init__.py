"""Summaries of the draws: tables, effects, verdicts and predictions."""
