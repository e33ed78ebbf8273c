"""What an anchored run keeps of the runs before it: their items' scores, as those runs reported them."""

from dataclasses import dataclass, field, fields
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
from bayesgait.scores.model._declare import nodes
from bayesgait.scores.results._columns import described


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

    def as_published(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        """A table of every item by every attribute, with the earlier runs' own figures in their rows."""
        table = table.assign(published=False)
        for cohort in self.cohorts:
            figures = described("mean", cohort.scores, level) | {"sd": cohort.scores.numpy().std(0)}
            figures |= {"mean": cohort.mean.numpy(), "ambiguity": cohort.ambiguity.numpy()}
            figures |= zip(table.filter(like="p_at_least"), cohort.chances.numpy().T, strict=False)
            figures |= described("grade", cohort.grades, level, "grade_") if len(cohort.grades) else {}
            _publish(table, nodes(cohort.items.numpy(), cohort.mean.shape[1]), figures)
        return table

    def totals_as_published(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        """The same, for a table of every item's total grade."""
        table = table.assign(published=False)
        for cohort in self.cohorts:
            _publish(table, cohort.items, described("grade", cohort.grades.sum(-1), level, "grade_"))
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


def _publish(table: pd.DataFrame, rows: Tensor, figures: dict[str, np.ndarray]) -> None:
    for name, values in figures.items():
        table.loc[rows.numpy(), name] = values.ravel().astype(float)
    table.loc[rows.numpy(), "published"] = True
