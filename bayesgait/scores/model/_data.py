"""A study as tensors: the argument of the score model and its guides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import Distribution

from bayesgait.scores.model._blocks import Basis, Block, Own, Picks, Shared, Sites
from bayesgait.scores.model._observation import Observation
from bayesgait.scores.model._terms import on_device

SUFFIX = "_table"
OF_A_TABLE = {
    *("gap", "gap_scale", "location", "concentration", "transition", "log_gain", "kind", "kind_spread"),
    *("log_ambiguity", "log_acuity", "log_width", "spacing", "offset", "panel"),
    *("ambiguity_spread", "acuity_spread", "width_spread", "spacing_spread", "offset_spread"),
}
"""The sites that each table has for itself. Those of the second end in ``_table2``, and so on."""


@dataclass(frozen=True, eq=False)
class Table:
    """N questions of one kind.

    Attributes
    ----------
    observation
        Their kind, with its scales.
    items, attributes, habits
        I, R and H.
    first, second : (N,)
        Positions in the flattened (I, R) scores. Only a comparison has a ``second``.
    attribute, habit, answer : (N,)
        Positions among the attributes, the sets of habits and the grades. No answers means: sample them.
    loads
        The blocks that these questions depend on, besides the scores, each with its design.
    workload : (H,)
        Labels of each set of habits, in the whole table.
    sided
        False when the winner is always listed on one side, so that sides say nothing about annotators.
    trusted : (H,)
        Those who are known to use the scale the right way round, if any.
    own
        The items' own part, where its sum with the noise is the unit.
    weight
        Labels that each row stands for, in a mini-batch.
    """

    observation: Observation
    items: int
    attributes: int
    habits: int
    first: Tensor
    second: Tensor | None
    attribute: Tensor
    habit: Tensor
    answer: Tensor | None
    loads: tuple[tuple[Block, Picks], ...]
    workload: Tensor
    sided: bool = True
    per_attribute: bool = False
    suffix: str = ""
    trusted: Tensor | None = None
    own: Own | None = None
    ranking: Tensor | None = None
    weight: float = 1.0

    def __len__(self) -> int:
        return len(self.first)

    @property
    def grades(self) -> int:
        return self.observation.has.shape[1]

    @property
    def sets(self) -> int:
        """Of habits, for each annotator."""
        return self.attributes if self.per_attribute else 1

    @property
    def sides(self) -> list[Tensor]:
        return [self.first] if self.second is None else [self.first, self.second]

    @property
    def scores(self) -> Picks:
        """The design of the scores themselves."""
        index = torch.stack(self.sides)
        return Picks(index, torch.tensor([[1.0], [-1.0]], device=index.device)[: len(index)].expand_as(index))

    def load(self, name: str) -> tuple[Block, Picks] | None:
        return next((load for load in self.loads if load[0].name == name), None)

    def view(self, sites: Mapping[str, Tensor]) -> Sites:
        """The sites that concern this table, with its own under their plain names."""
        plain = {name: name.partition(SUFFIX)[0] for name in sites}
        return {
            plain[name] if plain[name] in OF_A_TABLE else name: value
            for name, value in sites.items()
            if plain[name] not in OF_A_TABLE or name == plain[name] + self.suffix
        }

    def in_parts(self, size: int) -> list[slice]:
        """The rows, about ``size`` at a time. Rankings are never parted."""
        size = size if self.ranking is None else len(self)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def rows(self, rows: Tensor | slice, weight: float = 1.0) -> Self:
        columns = ("first", "second", "attribute", "habit", "answer", "ranking")
        kept = {name: getattr(self, name)[rows] for name in columns if getattr(self, name) is not None}
        loads = tuple((block, design.rows(rows)) for block, design in self.loads)
        return replace(self, **kept, loads=loads, weight=weight)


@dataclass(frozen=True, eq=False)
class ScoreData:
    """Made by :meth:`ScoreModel.prepare`.

    Attributes
    ----------
    tables
        The labels.
    shared
        The sites that are not blocks: their sds, the boundaries and so on.
    habits
        The blocks that change how the signal is answered.
    parts, own
        The blocks of the score, each with its design onto the items; and the items' own part.
    seen
        The blocks that shift what is seen.
    subjects : (I,)
        Each item's subject, if there are subjects; -1 for one that has none.
    subset, subset_weight : (B,)
        In a mini-batch of items: those whose scores are sampled, and the weights of their priors.
    fixed
        The values of sites that the user has conditioned on.
    """

    tables: tuple[Table, ...]
    shared: tuple[Shared, ...]
    habits: tuple[Block, ...]
    parts: tuple[tuple[Block, Picks | Basis], ...]
    own: Own
    seen: tuple[Block, ...]
    subjects: Tensor | None = None
    subset: Tensor | None = None
    subset_weight: Tensor | None = None
    fixed: Mapping[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    @property
    def items(self) -> int:
        return self.tables[0].items

    @property
    def attributes(self) -> int:
        return self.tables[0].attributes

    @property
    def device(self) -> torch.device:
        return self.own.attribute.device

    @property
    def covariance(self) -> Basis | None:
        """The basis of the GP that makes the scores of alike items go together, if items have inputs."""
        return next((design for _, design in self.parts if isinstance(design, Basis)), None)

    @property
    def linear(self) -> tuple[Block, ...]:
        """The blocks that the signal is linear in, in the order of their stacked vector."""
        return (*(block for block, _ in self.parts), self.own, *self.seen)

    @property
    def personal(self) -> tuple[Block, ...]:
        """The blocks of what one annotator sees in one item. They can have nearly a value for each label."""
        return tuple(block for block in self.seen if block.habit is not None and block.node is not None)

    def unobserved(self) -> Self:
        """The same questions without their answers, for Pyro's ``Predictive``."""
        return self.changed(lambda table: replace(table, answer=None))

    def changed(self, change: Callable[[Table], Table]) -> Self:
        return replace(self, tables=tuple(map(change, self.tables)))

    def to(self, device: torch.device | str) -> Self:
        return _moved(self, torch.device(device))


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, Distribution):
        return on_device(value, device)
    if isinstance(value, tuple):
        return tuple(_moved(part, device) for part in value)
    if isinstance(value, dict):
        return {name: _moved(part, device) for name, part in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{name: _moved(getattr(value, name), device) for name in value.__dataclass_fields__}
        )
    return value
