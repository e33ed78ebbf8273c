"""Findings in words, plots, and the HTML report. Private."""
