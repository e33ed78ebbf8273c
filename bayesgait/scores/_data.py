"""Comparisons or ratings as tensors: the argument of the score model and its guides."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.scores._item_covariance import ItemCovariance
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

    def rows(self, rows: Tensor | slice, weight: float = 1.0) -> Self:
        return replace(
            self,
            first=self.first[rows],
            second=None if self.second is None else self.second[rows],
            attribute=self.attribute[rows],
            habit=self.habit[rows],
            answer=None if self.answer is None else self.answer[rows],
            weight=weight,
        )


def score_data(
    labels: Labels, *, per_attribute: bool, device: torch.device | str, terms: Sequence[Term] = ()
) -> ScoreData:
    if labels.kind == "classes":
        raise InputError("The score model takes comparisons or ratings, and these labels are classes.")
    if len(labels.scale) < 2:
        raise InputError(
            f"Every rating is {labels.scale[0]}, so the scale is unknown. Declare it with --scale."
        )
    attributes = len(labels.attributes)
    habits = len(labels.annotators) * (attributes if per_attribute else 1)
    habit = labels.annotator * attributes + labels.attribute if per_attribute else labels.annotator
    signs = np.sign(np.array(labels.scale))[labels.answer]

    def tensor(index: np.ndarray) -> Tensor:
        return torch.tensor(index, dtype=torch.int64, device=device)

    return ScoreData(
        items=len(labels.items),
        attributes=attributes,
        habits=habits,
        grades=len(labels.scale),
        tie=len(labels.scale) % 2 == 1,
        sided=labels.second is None or bool((signs > 0).any() and (signs < 0).any()),
        first=tensor(labels.item * attributes + labels.attribute),
        second=None if labels.second is None else tensor(labels.second * attributes + labels.attribute),
        attribute=tensor(labels.attribute),
        habit=tensor(habit),
        answer=tensor(labels.answer),
        workload=tensor(np.bincount(habit, minlength=habits)).float(),
        per_attribute=per_attribute,
        terms=tuple(terms),
        covariates=covariates(terms, labels.items, device),
    )


def covariates(
    terms: Sequence[Term], items: Sequence[Hashable], device: torch.device | str
) -> dict[str, Tensor]:
    return {term.name: covariate_of(term, items, device) for term in terms if term.covariate is not None}
