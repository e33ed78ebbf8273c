"""What an anchored run keeps of the runs before it: their items' scores, as those runs reported them."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import name_list
from bayesgait.core._ids import take
from bayesgait.core._labels import Labels, components
from bayesgait.inputs._input_map import section
from bayesgait.runs._record import interval


@dataclass(frozen=True, eq=False)
class Cohort:
    """The J items that one earlier run was the first to score.

    Attributes
    ----------
    items : (J,)
        Positions among the anchored run's items.
    mean, ambiguity : (J, R)
    scores, grades : (S, J, R)
        That run's draws of centred scores and of expected grades. Comparisons have no draws of grades.
    chances : (J R, G)
        Its ``p_at_least`` columns, if it had any.
    """

    items: Tensor
    mean: Tensor
    ambiguity: Tensor
    scores: Tensor
    grades: Tensor
    chances: Tensor = field(default_factory=lambda: torch.zeros((0, 0), device="cpu"))


@dataclass(frozen=True, eq=False)
class Anchor:
    """The published cohorts, oldest first. The oldest one's mean score is the scale's origin."""

    cohorts: tuple[Cohort, ...]

    def cohort_of(self, items: int) -> np.ndarray:
        """(I,) each item's cohort. The new items come last."""
        found = np.full(items, len(self.cohorts))
        for at, cohort in enumerate(self.cohorts):
            found[cohort.items.numpy()] = at
        return found

    def is_new(self, items: int) -> np.ndarray:
        return self.cohort_of(items) == len(self.cohorts)

    def moved(self, places: np.ndarray) -> Self:
        """For a later run, in which the items stand at these places."""
        place = torch.from_numpy(places)
        return type(self)(tuple(replace(cohort, items=place[cohort.items]) for cohort in self.cohorts))

    def as_published(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        """A table of every item by every attribute, with the earlier runs' own figures in their rows."""
        table = table.assign(published=False)
        for cohort in self.cohorts:
            attributes, draws = cohort.mean.shape[1], cohort.scores.numpy()
            rows = (cohort.items.numpy()[:, None] * attributes + np.arange(attributes)).ravel()
            lower, upper = np.quantile(draws, interval(level), axis=0)
            figures = {"mean": cohort.mean.numpy(), "sd": draws.std(0), "lower": lower, "upper": upper}
            figures["ambiguity"] = cohort.ambiguity.numpy()
            figures |= zip(table.filter(like="p_at_least"), cohort.chances.numpy().T, strict=False)
            for name, values in (figures | _grades(cohort.grades, level)).items():
                table.loc[rows, name] = values.ravel().astype(float)
            table.loc[rows, "published"] = True
        return table

    def totals_as_published(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        """The same, for a table of every item's total grade."""
        table = table.assign(published=False)
        for cohort in self.cohorts:
            figures = _grades(cohort.grades.sum(-1), level) | {"published": True}
            for name, values in figures.items():
                table.loc[cohort.items.numpy(), name] = values
        return table

    def findings(self, labels: Labels, scores: Tensor, level: float) -> list[str]:
        """The new cohort's mean, from (S, I, R) centred draws."""
        new = self.is_new(len(labels.items))
        lines = [
            f"Anchored: {np.sum(~new):,} items keep their published scores, and {new.sum():,} are new. The "
            "known annotators are taken to rate as they did before."
        ]
        for attribute, name, panels in zip(range(8), labels.attributes, components(labels), strict=False):
            if (linked := new & (panels > 0) & np.isin(panels, panels[~new])).any():
                means = scores[:, linked, attribute].mean(1).numpy()
                lower, upper = np.quantile(means, interval(level))
                lines.append(
                    f"  {name}: the {linked.sum():,} linked new items average {means.mean():+.2f} "
                    f"({100 * level:g}% interval {lower:+.2f} to {upper:+.2f}); the first run's average 0."
                )
        return lines

    def cautions(self, labels: Labels) -> list[str]:
        new = self.is_new(len(labels.items))
        adrift = np.array([(panels > 0) & ~np.isin(panels, panels[~new]) for panels in components(labels)])
        if not adrift.any():
            return []
        items = name_list(take(labels.items, np.flatnonzero(adrift.any(0))))
        if labels.second is not None:
            return [
                f"The new items {items} are not linked to the anchor: no chain of comparisons leads to a "
                "published item, so their level on its scale is unknown. Compare some with published items."
            ]
        raters = take(labels.annotators, np.unique(labels.annotator[adrift[labels.attribute, labels.item]]))
        return [
            f"The new annotators {name_list(raters)} are not linked to the anchor: they share no item with "
            f"its annotators, so the level of the items {items} cannot be told from their severity. Have "
            "them rate some published items, or have a known annotator rate some of theirs."
        ]

    def state(self) -> dict[str, Tensor]:
        return {
            f"{at}.{own.name}": getattr(cohort, own.name)
            for at, cohort in enumerate(self.cohorts)
            for own in fields(cohort)
        }

    @classmethod
    def restore(cls, tensors: dict[str, Tensor]) -> Self | None:
        count = sum(name.endswith(".items") for name in tensors)
        return cls(tuple(Cohort(**section(tensors, f"{at}.")) for at in range(count))) if count else None


def _grades(draws: Tensor, level: float) -> dict[str, np.ndarray]:
    if not len(draws):
        return {}
    values = draws.double().numpy()
    lower, upper = np.quantile(values, interval(level), axis=0)
    return {"grade": values.mean(0), "grade_lower": lower, "grade_upper": upper}
