"""Who is in which camp, and what the camps dispute."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import torch

from bayesgait.core._errors import name_list
from bayesgait.scores.results._columns import described, grid
from bayesgait.scores.results._draws import ScoreDraws

_SURE = 0.9


@dataclass(frozen=True, eq=False)
class Camps:
    """Two camps, of which the first is the larger.

    Attributes
    ----------
    members
        For each ``annotator``: their ``camp``, which is 1, 2 or blank if they are not clearly on a side.
    disputed
        For each ``item`` and ``attribute``: the ``difference``, how much higher camp 1 sees it than camp 2
        does, with its interval. The most disputed come first.
    """

    members: pd.DataFrame
    disputed: pd.DataFrame

    @classmethod
    def of(cls, posterior: ScoreDraws, level: float) -> Self | None:
        """None unless the model has camps, and somebody is clearly on each side."""
        if "camp" not in posterior.terms:
            return None
        labels, sides = posterior.labels, posterior.terms["camp"][:, :: posterior.data.sets]
        above = (sides > sides.mean(1, True)).float().mean(0).numpy()
        first, second = sorted((above > _SURE, above < 1 - _SURE), key=lambda own: -own.sum())
        if not second.any():
            return None
        camp = pd.Series(first + 2 * second, dtype="Int64").where(first | second)
        one, other = (sides[:, torch.from_numpy(own)].mean(1) for own in (first, second))
        apart = (one - other)[:, None, None] * posterior.terms["camp_view"]
        table = grid(item=labels.items, attribute=labels.attributes)
        table = table.assign(**described("difference", apart, level))
        table = table.sort_values("difference", key=abs, ascending=False, kind="stable", ignore_index=True)
        return cls(pd.DataFrame({"annotator": list(labels.annotators), "camp": camp}), table)

    def finding(self) -> str:
        first, second = (
            name_list(self.members["annotator"][self.members["camp"].eq(at).fillna(False)]) for at in (1, 2)
        )
        return (
            f"Camps: {first} see some items otherwise than {second} do, most of all "
            f"{name_list(self.disputed['item'].unique()[:3])} (see disputed.csv). Scores are those of the "
            "population, and their intervals allow for doubt about the camps' shares in it."
        )
