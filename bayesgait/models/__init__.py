"""The Pyro generative models."""

from bayesgait.models._class_model import ClassModel
from bayesgait.models._scores import ScoreModel

__all__ = ["ClassModel", "ScoreModel"]
