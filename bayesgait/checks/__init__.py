"""Predictive checks, metrics, plots and the HTML report."""
