"""Expectation propagation and generalised EM for the robust multi-class GP (Long and Hua 2015)."""
