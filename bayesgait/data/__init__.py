"""Readers and validated, immutable data sets. Private."""
