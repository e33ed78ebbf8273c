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
