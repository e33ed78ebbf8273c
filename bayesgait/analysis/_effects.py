"""What every contrast of items does with its draws: checks that labels link the groups, and gives grades."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayesgait.analysis._label_likelihood import indicators
from bayesgait.core._ids import Index
from bayesgait.runs._record import interval
from bayesgait.scores._draws import ScoreDraws

DRAWS = 4_000
_PLOTTED = 500


def estimable(fixed: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """(P,) which coefficients of (n, P) columns are still determined when (n, C) others are free."""
    left = fixed / np.abs(fixed).max(0).clip(min=1e-300)
    left = left - panels @ np.linalg.lstsq(panels, left, rcond=None)[0]
    _, singular, right = np.linalg.svd(left, full_matrices=False)
    return np.square(right[singular > 1e-8]).sum(0) > 1 - 1e-8


def unlinked(paired: bool) -> str:
    """Why a difference between panels cannot be estimated."""
    if paired:
        return "no label, or chain of labels, compares an item of one group with an item of the other"
    return (
        "the groups were rated by panels that share no item and no annotator, so only the prior tells a "
        "difference between the groups from a difference in their annotators' severity"
    )


def described(name: str, draws: np.ndarray, level: float) -> dict[str, Any]:
    low, high = interval(level)
    lower, middle, upper = np.quantile(draws, (low, 0.5, high))
    positive = np.nan if np.isnan(middle) else (draws > 0).mean()
    return {name: middle, "lower": lower, "upper": upper, "p_positive": positive}


def described_grades(draws: np.ndarray | None, level: float) -> dict[str, Any]:
    if draws is None:
        return {}
    found = described("grade", draws, level)
    return {"grade": found["grade"], "grade_lower": found["lower"], "grade_upper": found["upper"]}


class Scale:
    """One attribute's scale in a fit: its unit, and the grades that its scores stand for.

    Attributes
    ----------
    unit
        The labelled items' sd.
    draws, stretch : (DRAWS,)
        Draws of the fit, and how far each stretches the unit. A likelihood is taken with the unit known.
    """

    def __init__(self, posterior: ScoreDraws, attribute: int) -> None:
        self._posterior, self._attribute = posterior, attribute
        self._scores = posterior.terms["score"][..., attribute].numpy()
        sds = self._scores[:, posterior.counts[:, attribute] > 0].std(1, float).clip(min=1e-3)
        self.unit, self.draws = float(sds.mean()), np.arange(DRAWS) % len(sds)
        self.stretch = sds[self.draws] / self.unit

    def grades(self, scores: np.ndarray, draws: Index, variance: np.ndarray | float = 0.0) -> np.ndarray:
        """(S, n) the mean grade from a typical annotator, of uncentred scores with this (S, 1) variance."""
        terms = self._posterior.terms
        noise = torch.from_numpy(np.ones((len(draws), 1)) + variance).sqrt().float()
        if "taste_scale" in terms:
            noise = noise.hypot(terms["taste_scale"][draws, self._attribute, None])
        scale, seen = np.array(self._posterior.labels.scale, float), torch.from_numpy(scores).float() / noise
        boundaries, grades = terms["boundaries"][draws, self._attribute] / noise, scale[0] + 0 * seen
        for step, boundary in zip(np.diff(scale), boundaries.T, strict=True):
            grades += step * torch.special.ndtr(seen - boundary[:, None])
        return grades.double().numpy()

    def realised(
        self, items: Index, fixed: np.ndarray, reading: np.ndarray, effects: np.ndarray
    ) -> tuple[np.ndarray | None, pd.DataFrame]:
        """Draws of (DRAWS, P) effects in grades; and each item's mean ``score`` and ``grade``.

        The fit's scores of n items are moved along the (n, P) columns until the (P, n) ``reading`` of them
        gives the effects. The effect in grades is the same reading of the mean grades of all such items,
        whose scores vary about the columns' prediction as these do.
        """
        columns, scores = (fixed - fixed.mean(0)).T, self._scores[:, items].astype(float)
        rest = scores - scores @ reading.T @ columns
        centre = float(self._posterior.centre[:, 0, self._attribute].mean())
        means = pd.DataFrame({"score": rest.mean(0) + effects.mean(0) @ columns - centre}, items)
        if self._posterior.paired:
            return None, means
        kinds, kind = np.unique(columns, axis=1, return_inverse=True)
        level, variance = (part[self.draws, None] for part in (rest.mean(1), rest.var(1)))
        grades = self.grades(level + effects @ kinds, self.draws, variance)
        few = self.draws[:_PLOTTED]
        own = self.grades(rest[few] + effects[:_PLOTTED] @ columns, few).mean(0)
        return grades @ (reading @ indicators(kind.ravel(), kinds.shape[1])).T, means.assign(grade=own)


def profiles(attribute: Hashable, means: pd.DataFrame, **keys: Any) -> pd.DataFrame:
    """The mean of each subject's items at each visit, for the plot. The keys have a value for each item."""
    table = means.reset_index(drop=True).assign(**{name: list(values) for name, values in keys.items()})
    table = table.groupby(list(keys), sort=False).mean().reset_index()
    table.insert(0, "attribute", attribute)
    return table


def gathered(parts: list[pd.DataFrame], visits: Sequence[Hashable]) -> pd.DataFrame:
    """Profiles in one table, with the visits in this order. A baseline may be in several of the parts."""
    table = (
        pd.concat(parts).groupby(["attribute", "subject", "arm", "visit"], sort=False).mean().reset_index()
    )
    return table.assign(visit=pd.Categorical(table["visit"], visits))
