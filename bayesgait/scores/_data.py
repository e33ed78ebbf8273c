"""Comparisons or ratings as tensors: the argument of the score model and its guides."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, grade_mask
from bayesgait.scores._item_covariance import ItemCovariance
from bayesgait.scores._observation import Observation
from bayesgait.scores._tastes import Cells, repeated_cells
from bayesgait.scores._terms import Term, covariate_of


@dataclass(frozen=True, eq=False)
class ScoreData:
    """Made by :meth:`ScoreModel.prepare`.

    Attributes
    ----------
    items, attributes, habits, grades
        I, R, H and K.
    tie
        Whether a comparison's scale has a middle grade.
    sided
        False when the winner is always listed on one side, so that sides say nothing about annotators.
    first, second : (N,)
        Positions in the flattened (I, R) scores. ``second`` is None for ratings.
    attribute, habit, answer : (N,)
        Positions among the attributes, the sets of habits and the grades. No answers means: sample them.
    workload : (H,)
        Labels of each set of habits, in the whole table.
    observation
        The attributes' scales.
    cells, seen
        The C cells that have a taste, if any; and for each side, (N,) as :meth:`Cells.place` gives them.
    trusted : (H,)
        Those who are known to use the scale the right way round, if any.
    weight
        Labels that each row stands for, in a mini-batch.
    subset, subset_weight : (B,)
        In a mini-batch of items: those whose scores are sampled, and the weights of their priors.
    covariance
        The scores' prior correlations, when items have features.
    terms, covariates
        The user's own terms, and the (I,) covariates of those that have one.
    fixed
        The values of sites that the user has conditioned on.
    """

    items: int
    attributes: int
    habits: int
    grades: int
    tie: bool
    sided: bool
    first: Tensor
    second: Tensor | None
    attribute: Tensor
    habit: Tensor
    answer: Tensor | None
    workload: Tensor
    observation: Observation
    cells: Cells | None = None
    seen: tuple[Tensor, ...] = ()
    trusted: Tensor | None = None
    weight: float = 1.0
    subset: Tensor | None = None
    subset_weight: Tensor | None = None
    covariance: ItemCovariance | None = None
    per_attribute: bool = False
    terms: tuple[Term, ...] = ()
    covariates: Mapping[str, Tensor] = field(default_factory=dict)
    fixed: Mapping[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.first)

    def unobserved(self) -> Self:
        """The same questions without their answers, for Pyro's ``Predictive``."""
        return replace(self, answer=None)

    @property
    def sides(self) -> list[Tensor]:
        return [self.first] if self.second is None else [self.first, self.second]

    def rows(self, rows: Tensor | slice, weight: float = 1.0) -> Self:
        return replace(
            self,
            first=self.first[rows],
            second=None if self.second is None else self.second[rows],
            attribute=self.attribute[rows],
            habit=self.habit[rows],
            answer=None if self.answer is None else self.answer[rows],
            seen=tuple(side[rows] for side in self.seen),
            weight=weight,
        )

    def with_cells(self, cells: Cells | None) -> Self:
        """The same rows, where these cells have tastes of their own."""
        seen = tuple(cells.place(self.habit, side) for side in self.sides) if cells else ()
        return replace(self, cells=cells or None, seen=seen)

    def to(self, device: torch.device) -> Self:
        return _moved(self, device)


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, tuple):
        return tuple(_moved(part, device) for part in value)
    if isinstance(value, dict):
        return {name: _moved(part, device) for name, part in value.items()}
    if isinstance(value, ScoreData | Observation | Cells | ItemCovariance):
        return replace(value, **_moved(vars(value), device))
    return value


def score_data(
    labels: Labels,
    *,
    per_attribute: bool,
    device: torch.device | str,
    terms: Sequence[Term] = (),
    taste: bool = False,
    trusted: Sequence[Hashable] = (),
) -> ScoreData:
    if labels.kind == "classes":
        raise InputError("The score model takes comparisons or ratings, and these labels are classes.")
    if len(labels.scale) < 2:
        raise InputError(
            f"Every rating is {labels.scale[0]}, so the scale is unknown. Declare it with --scale."
        )
    attributes = len(labels.attributes)
    own = attributes if per_attribute else 1
    habit = labels.annotator * attributes + labels.attribute if per_attribute else labels.annotator
    sides = [
        item * attributes + labels.attribute for item in (labels.item, labels.second) if item is not None
    ]
    signs = np.sign(np.array(labels.scale))[labels.answer]
    named = positions(labels.annotators, trusted)
    if (named < 0).any():
        raise InputError(
            f"There is no annotator {trusted[int(named.argmin())]!r} to trust. They are "
            f"{name_list(labels.annotators)}."
        )

    def tensor(index: np.ndarray) -> Tensor:
        return torch.tensor(index, dtype=torch.int64, device=device)

    data = ScoreData(
        items=len(labels.items),
        attributes=attributes,
        habits=len(labels.annotators) * own,
        grades=len(labels.scale),
        tie=len(labels.scale) % 2 == 1,
        sided=labels.second is None or (labels.sided and bool((signs > 0).any() and (signs < 0).any())),
        first=tensor(sides[0]),
        second=None if labels.second is None else tensor(sides[1]),
        attribute=tensor(labels.attribute),
        habit=tensor(habit),
        answer=tensor(labels.answer),
        workload=tensor(np.bincount(habit, minlength=len(labels.annotators) * own)).float(),
        observation=Observation.of(grade_mask(labels), paired=labels.second is not None, device=device),
        per_attribute=per_attribute,
        trusted=tensor(np.isin(np.arange(len(labels.annotators)), named).repeat(own)).bool()
        if len(named)
        else None,
        terms=tuple(terms),
        covariates=covariates(terms, labels.items, device),
    )
    return data.with_cells(Cells.of(tensor(repeated_cells(habit, sides)), attributes)) if taste else data


def covariates(
    terms: Sequence[Term], items: Sequence[Hashable], device: torch.device | str
) -> dict[str, Tensor]:
    return {term.name: covariate_of(term, items, device) for term in terms if term.covariate is not None}
