"""Expectation propagation and generalised EM for the class model. Private."""
