"""Fitted objects, prediction and the run folder. Private."""
