"""Inference that knows no model: it sees a log density, or a model and a guide. Private."""
