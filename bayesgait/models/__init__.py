"""The Pyro generative models."""

from bayesgait.classes._model import ClassModel
from bayesgait.scores.model._model import ScoreModel
from bayesgait.scores.model._terms import Term

__all__ = ["ClassModel", "ScoreModel", "Term"]
