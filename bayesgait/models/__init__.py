"""The Pyro generative models."""

from bayesgait.models._scores import ScoreModel

__all__ = ["ScoreModel"]
