"""Simulated annotators of scores, each with a known habit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.simulate._simulation import numbered

HABITS = ("careful", "noisy", "random", "reversed", "biased", "narrow")
PANEL = ("careful", "careful", "careful", "careful", "noisy", "random", "reversed", "biased", "narrow")

_CAREFUL_NOISE, _NOISY_NOISE = 0.5, 1.3


class Panel:
    """Annotators of these habits, and how they are asked. See :func:`simulate_comparisons`."""

    def __init__(
        self,
        habits: Sequence[str],
        grades: int,
        answers: int | None = None,
        taste: float = 0.0,
        camps: float = 0.0,
        seed: int = 0,
        repeats: int = 1,
    ) -> None:
        unknown, count = [habit for habit in habits if habit not in HABITS], len(habits)
        if unknown or not count:
            raise InputError(
                f"Annotators' habits are among {name_list(HABITS, 9)}, not {name_list(unknown) or 'none'}."
            )
        if answers is not None and not 1 <= answers <= count:
            raise InputError(
                f"Each question can have 1 to {count} answers, one per annotator, not {answers}."
            )
        if not (0 <= taste < np.inf and 0 <= camps < np.inf):
            raise InputError(f"taste and camps are standard deviations, from 0 up, not {taste} and {camps}.")
        if repeats < 1:
            raise InputError(f"Each walker is rated at least once, so repeats cannot be {repeats}.")
        self.people = pd.DataFrame({"annotator": numbered("a", count), "habit": list(habits)})
        if camps:  # In turn, so that the habits are spread over both camps.
            self.people["camp"] = 1 + np.arange(count) % 2
        self.grades, self._answers, self._repeats = grades, answers or count, repeats
        self._taste, self._camps = taste, camps
        # Tastes have their own random numbers, so that adding them changes nothing else in a simulation.
        self._tastes_rng = np.random.default_rng([seed, 2])

    def ask(
        self, walkers: pd.DataFrame, sides: np.ndarray, attributes: Sequence[str], rng: np.random.Generator
    ) -> pd.DataFrame:
        """Comparisons of (2, Q) rows of ``walkers``, or ratings of (1, Q), who are all new to the panel."""
        count, questions, grades = len(self.people), sides.shape[1], self.grades
        shape = questions, self._answers, self._repeats, len(attributes)
        question, turn, _, attribute = np.indices(shape).reshape(4, -1)
        # A run of annotators from a random start, in a random order: distinct, with no table of all pairings.
        orders = np.stack([rng.permutation(count) for _ in range(16)])
        order, start = (rng.integers(0, options, (questions,)) for options in (len(orders), count))
        who = turn if self._answers == count else orders[order[question], (start[question] + turn) % count]
        shown = sides[:, question]
        scores = walkers[list(attributes)].to_numpy()[shown, attribute]
        scores = scores + self._deviations(who, shown * len(attributes) + attribute)
        signal = scores[0] - scores[1] if (paired := len(sides) == 2) else scores[0]
        answer = judge(signal, self.people["habit"].to_numpy()[who], grades, np.sqrt(len(sides)), rng)
        names = ("first", "second") if paired else ("item",)
        table = pd.DataFrame(dict(zip(names, walkers["item"].to_numpy()[shown], strict=True)))
        table["annotator"] = self.people["annotator"].to_numpy()[who]
        table["attribute"] = np.array(attributes)[attribute]
        if not paired:
            return table.assign(rating=answer + 1)
        return table.assign(label=answer - grades // 2 + ((grades % 2 == 0) & (answer >= grades // 2)))

    def _deviations(self, who: np.ndarray, score: np.ndarray) -> np.ndarray:
        """(sides, N) for (N,) annotators on (sides, N) numbered scores: their own taste, and their camp's."""
        scores = score.max(initial=-1) + 1
        cells, cell = np.unique(who * scores + score, return_inverse=True)
        own = self._tastes_rng.standard_normal(len(cells))[cell.reshape(score.shape)]
        shared = self._tastes_rng.standard_normal(scores)[score]
        return self._taste * own + self._camps * np.where(who % 2, -shared, shared)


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
