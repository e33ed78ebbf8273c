"""What the choosers are given, and the entropy by which they all measure."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from bayesgait.classes.annotators._crowd import Crowd
from bayesgait.classes.annotators._flip import accuracy_prior
from bayesgait.core._ids import Index

Floats = NDArray[np.float64]


def entropy(probabilities: Floats) -> Floats:
    """(..., C) -> (...) in nats."""
    return entr(probabilities).sum(-1)


class Active(NamedTuple):
    """Which halves of a question are chosen. The others are drawn at random, for comparisons."""

    items: bool = True
    annotators: bool = True


BOTH = Active()


@dataclass(frozen=True, eq=False)
class Panel:
    """Those who can be asked.

    Attributes
    ----------
    accuracy : (A,)
    tally : (A, 2)
        Its Beta distribution.
    confusion : (A, C, C)
    labels : (A,)
        How many they have given, or have been asked for already.
    """

    accuracy: Floats
    tally: Floats
    confusion: Floats
    labels: Index

    @classmethod
    def of(cls, crowd: Crowd, places: Index, labels: Index) -> Self:
        """The crowd's annotators at ``places``. A newcomer, at -1, is expected to be like their average."""
        accuracy, confusion = (
            np.concatenate([own, own.mean(0, keepdims=True)])[places]
            for own in (crowd.accuracy.cpu().numpy(), crowd.confusion.cpu().numpy())
        )
        weight = np.append(crowd.tally.sum(1).cpu().numpy(), sum(accuracy_prior(len(crowd.truth))))[places]
        return cls(accuracy, weight[:, None] * np.stack([accuracy, 1 - accuracy], 1), confusion, labels)

    def confusion_at(self, accuracy: Floats) -> Floats:
        """(..., A, C, C) the matrices at (..., A) accuracies, with which each row's odds move."""
        accuracy = accuracy.clip(1e-6, 1 - 1e-6)
        odds = accuracy / (1 - accuracy) * self.tally[:, 1] / self.tally[:, 0]
        moved = self.confusion * (1 + np.eye(self.confusion.shape[-1]) * (odds[..., None, None] - 1))
        return moved / moved.sum(-1, keepdims=True)
