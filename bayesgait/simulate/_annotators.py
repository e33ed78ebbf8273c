"""Simulated annotators of scores, each with a known habit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list

HABITS = ("careful", "noisy", "random", "reversed", "biased", "narrow")
PANEL = ("careful", "careful", "careful", "careful", "noisy", "random", "reversed", "biased", "narrow")

_CAREFUL_NOISE, _NOISY_NOISE = 0.5, 1.3


def panel(habits: Sequence[str]) -> pd.DataFrame:
    unknown = [habit for habit in habits if habit not in HABITS]
    if unknown or not len(habits):
        raise InputError(
            f"Annotators' habits are among {name_list(HABITS, 9)}, not {name_list(unknown) or 'none'}."
        )
    digits = max(2, len(str(len(habits))))
    names = [f"a{number:0{digits}}" for number in range(1, len(habits) + 1)]
    return pd.DataFrame({"annotator": names, "habit": list(habits)})


def camp(annotator: np.ndarray) -> np.ndarray:
    """1 or 2, in turn, so that the habits of a panel are spread over both camps."""
    return 1 + annotator % 2


class Tastes:
    """Lasting deviations from the true scores: each annotator's own, and one that divides two camps.

    They have their own random numbers, so that adding them changes nothing else in a simulation.
    """

    def __init__(self, taste: float, camps: float, seed: int) -> None:
        if not (0 <= taste < np.inf and 0 <= camps < np.inf):
            raise InputError(f"taste and camps are standard deviations, from 0 up, not {taste} and {camps}.")
        self.taste, self.camps = taste, camps
        self._rng = np.random.default_rng([seed, 2])

    def draw(self, annotator: np.ndarray, score: np.ndarray) -> np.ndarray:
        """(sides, N) deviations of (N,) annotators on (sides, N) numbered scores, all new to them."""
        if not (self.taste or self.camps) or not score.size:
            return np.zeros(score.shape)
        scores = score.max() + 1
        cells, cell = np.unique(annotator * scores + score, return_inverse=True)
        own = self._rng.standard_normal(len(cells))[cell.reshape(score.shape)]
        shared = self._rng.standard_normal(scores)[score]
        return self.taste * own + self.camps * np.where(camp(annotator) == 1, shared, -shared)


def judge(
    signal: np.ndarray, habit: np.ndarray, grades: int, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """Positions on a scale of ``grades``, given (N,) signals of sd ``spread`` and (N,) habits.

    The habits act on the answers directly, so this is not the model's own likelihood.
    """
    width = 4 * spread / (grades + 1)
    noise = np.where(habit == "noisy", _NOISY_NOISE, _CAREFUL_NOISE)
    seen = signal + noise * rng.standard_normal(len(signal))
    seen = np.select([habit == "reversed", habit == "biased"], [-seen, seen + 0.7 * spread], seen)
    seen = np.where(habit == "narrow", 0.35 * seen, seen)
    answer = np.searchsorted((np.arange(1, grades) - grades / 2) * width, seen)
    return np.where(habit == "random", rng.integers(grades, size=len(signal)), answer)
