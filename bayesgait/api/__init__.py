"""Fitting and loading: joins data, models, engines and results. Private."""
