"""Walkers and annotators with known truth."""

from bayesgait.simulate._classes import simulate_classes
from bayesgait.simulate._scores import simulate_comparisons, simulate_ratings
from bayesgait.simulate._simulation import Simulation

__all__ = ["Simulation", "simulate_classes", "simulate_comparisons", "simulate_ratings"]
