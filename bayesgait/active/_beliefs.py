"""What the choosers of class labels are given."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesgait.active._criteria import Floats
from bayesgait.classes.annotators._base import Crowd, accuracy_prior
from bayesgait.classes.annotators._matrices import flip_matrix
from bayesgait.core._ids import Index


class Active(NamedTuple):
    """Which halves of a question are chosen. The others are drawn at random, for comparisons."""

    items: bool = True
    annotators: bool = True


BOTH = Active()


@dataclass(frozen=True, eq=False)
class Panel:
    """Those who can be asked: ``accuracy`` (A,), its Beta ``tally`` (A, 2), and ``confusion`` (A, C, C)."""

    accuracy: Floats
    tally: Floats
    confusion: Floats

    @classmethod
    def of(cls, crowd: Crowd, places: Index | None = None) -> Self:
        """The crowd's annotators at ``places``, where -1 is a newcomer, who has the prior."""
        tally = crowd.tally.new_tensor([accuracy_prior(len(crowd.mistakes))])
        accuracy = tally[:, 0] / tally.sum(1)
        known = (crowd.accuracy, crowd.tally, crowd.confusion)
        new = (accuracy, tally, flip_matrix(accuracy, crowd.mistakes))
        places = np.arange(len(crowd.tally)) if places is None else places
        return cls(
            *(
                np.concatenate([a.cpu().numpy(), b.cpu().numpy()])[places]
                for a, b in zip(known, new, strict=True)
            )
        )

    def confusion_at(self, accuracy: Floats) -> Floats:
        """(..., A, C, C) the matrices at (..., A) accuracies, with which each row's odds move."""
        accuracy = accuracy.clip(1e-6, 1 - 1e-6)
        odds = accuracy / (1 - accuracy) * self.tally[:, 1] / self.tally[:, 0]
        moved = self.confusion * (1 + np.eye(self.confusion.shape[-1]) * (odds[..., None, None] - 1))
        return moved / moved.sum(-1, keepdims=True)
