"""The Pyro generative models."""

from bayesgait.classes._model import ClassModel
from bayesgait.scores._model import ScoreModel

__all__ = ["ClassModel", "ScoreModel"]
