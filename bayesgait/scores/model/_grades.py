"""Ratings and graded comparisons: where the boundaries lie, and how a perceived grade becomes an answer.

An annotator has one transition matrix, over G levels. With one short scale the levels are its grades. With
a scale for each attribute, or a long one, grades and levels are both spread evenly over one line: a grade
perceived falls on a level that it overlaps, and if the matrix moves it, the answer is a grade that the new
level overlaps. So a reversed or erratic annotator is the same on every scale.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from bayesgait.scores.model import _bins
from bayesgait.scores.model._bins import answer_probabilities, as_steps, pick
from bayesgait.scores.model._blocks import Shared
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._observation import Observation, Perception, Terms

LONGEST_PLAIN_SCALE = 11
BEYOND = 1e3
"""The boundary of a grade that lies outside an attribute's scale."""
_LEVELS = 7
_SHARPNESS = 4.0


@dataclass(frozen=True, eq=False)
class Grades(Observation):
    """The K grades are those of all attributes together, and V scales are distinct.

    Attributes
    ----------
    layout : (R, gaps, K - 1), outside : (R, K - 1)
        The boundaries are the gaps times the one, plus the other. A shorter scale leaves gaps unused.
    gauge : (R, gaps, K - 1)
        The gaps are this times the boundaries.
    scale : (R,)
        Each attribute's position among the V.
    onto : (V, K, G), back : (V, G, K)
        The share of each grade that lies in each level, and of each level in each grade.
    longest
        The most grades of any one attribute.
    """

    layout: Tensor
    outside: Tensor
    gauge: Tensor
    scale: Tensor
    onto: Tensor
    back: Tensor
    longest: int
    paired: bool

    @classmethod
    def of(cls, has: np.ndarray, *, paired: bool) -> Self:
        sizes = has.sum(1)
        gaps = int(((sizes - 1) // 2 if paired else sizes - 2).max())
        layout, outside = np.zeros((len(has), gaps, has.shape[1] - 1)), np.zeros((len(has), has.shape[1] - 1))
        for attribute, size in enumerate(sizes):
            below = has[attribute].cumsum()[:-1]
            inside = (below > 0) & (below < size)
            own = _layout(size, paired=paired)
            layout[attribute][: len(own), inside] = own[:, below[inside] - 1]
            outside[attribute] = BEYOND * ((below == size) * 1.0 - (below == 0))
        scales, scale = np.unique(has, axis=0, return_inverse=True)
        levels = int(sizes.max()) if sizes.max() <= LONGEST_PLAIN_SCALE else _LEVELS
        shared = np.stack([_overlaps(own, levels) for own in scales])
        onto, back = shared * scales.sum(1)[:, None, None], shared.transpose(0, 2, 1) * levels

        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32 if values.dtype == float else None, device="cpu")

        gauge = np.linalg.pinv(layout).transpose(0, 2, 1)
        parts: Any = map(tensor, (has, layout, outside, gauge, scale.ravel(), onto, back))
        return cls(*parts, longest=int(sizes.max()), paired=paired)  # type: ignore[misc]

    @property
    def levels(self) -> int:
        return self.onto.shape[-1]

    @property
    def long(self) -> bool:
        """Whether a scale has so many gaps that they need a common size of their own."""
        return self.longest > LONGEST_PLAIN_SCALE

    @property
    def used(self) -> Tensor:
        """(R, gaps) which gaps each attribute has."""
        return self.layout.abs().sum(-1) > 0

    @property
    def usual_gap(self) -> Tensor:
        """(R, 1) at most 1, and such that a long scale spans what one of seven grades does."""
        return (5 / (self.has.sum(1, keepdim=True) - 2)).clamp_max(1)

    def is_plain(self, transition: Tensor) -> bool:
        """Whether these matrices' rows and columns are the grades themselves."""
        return len(self.onto) == 1 and transition.shape[-1] == self.has.shape[1]

    @property
    def absolute(self) -> bool:
        return not self.paired

    def sites(self) -> list[Shared]:
        attributes, gaps, _ = self.layout.shape
        return [Shared("gap", (attributes, gaps))] * (gaps > 0) + [
            Shared("gap_scale", (attributes,))
        ] * self.long

    @property
    def within(self) -> Tensor:
        """(R, gaps, K) marks the grades that lie in each gap."""
        return pad(self.layout.diff().clamp(0, 1), (1, 1)) * self.has[:, None]

    def told_of_gaps(self, table: Table) -> Tensor:
        """(R, gaps) the answers that fall in each gap and have others on both sides, which measure it."""
        assert table.answer is not None
        counts = (
            (table.attribute * table.grades + table.answer)
            .bincount(minlength=self.has.numel())
            .view_as(self.has)
        )
        counts = counts + counts.flip(1) if self.paired else counts
        below, above = counts.cumsum(1) - counts, counts.sum(1, True) - counts.cumsum(1)
        return (self.within * torch.minimum(counts, torch.minimum(below, above))[:, None]).sum(-1)

    def derive(self, sites: Mapping[str, Tensor]) -> Terms:
        """``boundaries`` (..., R, K - 1), which are symmetric for comparisons and have a mean of 0."""
        gap = sites.get("gap", sites["score"].mT[..., :0])
        if "gap_scale" in sites:
            gap = gap * (sites["gap_scale"][..., None] * self.usual_gap)
        boundaries = (gap[..., None] * self.layout).sum(-2)
        return {"boundaries": boundaries + self.outside if len(self.onto) > 1 else boundaries}

    def _own_boundaries(self, terms: Terms) -> Tensor:
        """(K - 1, ..., H, R) before each annotator's width stretches them. H is 1 if nobody has a spacing.

        A spacing of x makes a gap about (1 + x)^2 times as wide. The labels tell equally much of that root
        whatever its size, even of a grade that someone never gives.
        """
        boundaries = terms["boundaries"][..., None, :, :]
        if "spacing" in terms:
            root = softplus(terms["spacing"] + 1, _SHARPNESS)[..., None]
            gaps = (boundaries[..., None, :] * self.gauge).sum(-1)
            gained = (gaps * (root * root - 1).mT)[..., None] * self.layout
            boundaries = boundaries + gained.sum(-2)
        return boundaries.movedim(-1, 0)

    def row_boundaries(self, terms: Terms, table: Table) -> Tensor:
        """(K - 1, ..., N or 1) those of each row's annotator and attribute."""
        boundaries = self._own_boundaries(terms).flatten(-2)
        if "spacing" in terms:
            return pick(boundaries, table.habit * table.attributes + table.attribute)
        return pick(boundaries, table.attribute) if table.attributes > 1 else boundaries

    def edges(self, seen: Perception, terms: Terms, table: Table, *, widen: float = 1.0) -> Tensor:
        """(K - 1, ..., N) each row's boundaries, standardised by what its annotator perceives (Eq. 4)."""
        boundaries, precision = self.row_boundaries(terms, table), (widen * seen.variance).rsqrt()
        return torch.addcmul(seen.mean * -precision, boundaries, seen.width * precision)

    def log_probability(self, seen: Perception, terms: Terms, table: Table, answer: Tensor) -> Tensor:
        if "transition" not in terms:
            return _bins.log_bin_probability(self.edges(seen, terms, table), answer)
        steps = self.steps(terms["transition"], table.habit, table.attribute, answer)
        chance = _bins.mixed_probability(self.edges(seen, terms, table, widen=2.0), *steps)
        return (chance.relu() + 1e-9).log()

    def probabilities(self, seen: Perception, terms: Terms, table: Table) -> Tensor:
        edges = self.edges(seen, terms, table)
        if "transition" not in terms:
            found = _bins.log_bin_probabilities(edges).exp().movedim(0, -1)
        else:
            found = self.answers(
                _bins.bin_probabilities(edges), terms["transition"], table.habit, table.attribute
            )
        return found * self.has[table.attribute] if len(self.onto) > 1 else found

    def curves(self, seen: Perception, terms: Terms, attribute: int) -> Tensor:
        boundaries = self._own_boundaries(terms)[..., attribute, None]
        bins = _bins.bin_probabilities((boundaries * seen.width - seen.mean) * seen.variance.rsqrt()).movedim(
            0, -1
        )
        curves = bins @ self.matrices(terms["transition"], attribute) if "transition" in terms else bins
        return curves * self.has[attribute]

    def matrices(self, transition: Tensor, attribute: int) -> Tensor:
        """(..., H, G, G) -> (..., H, K, K): one attribute's answers, given the grade perceived."""
        if self.is_plain(transition):
            return transition
        return _on_scale(transition, self.onto[self.scale[attribute]], self.back[self.scale[attribute]])

    def _tabled(
        self, transition: Tensor, habit: Tensor, attribute: Tensor, answer: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        """(K, ..., n) every column that a row could need, and (N,) their places; unless those are many."""
        scales, grades, _ = self.onto.shape
        if self.is_plain(transition):
            return transition.movedim(-2, 0).flatten(-2), habit * grades + answer
        if transition.shape[-3] * scales * grades > len(habit):
            return None
        table = _on_scale(transition[..., None, :, :], self.onto, self.back).movedim(-2, 0).flatten(-3)
        return table, (habit * scales + self.scale[attribute]) * grades + answer

    def columns(self, transition: Tensor, habit: Tensor, attribute: Tensor, answer: Tensor) -> Tensor:
        """(K, ..., N) the chance of each row's answer, given each grade perceived."""
        if tabled := self._tabled(transition, habit, attribute, answer):
            return pick(*tabled)
        staying, arriving = self.routes(transition, habit, attribute, answer)
        scale, found = self.scale[attribute], torch.zeros((), device=habit.device)
        for at, onto in enumerate(self.onto.to(transition.dtype)):
            found = found + torch.tensordot(onto, arriving * (scale == at), 1)
        own = (self.onto[scale, answer].T * staying.movedim(0, -2)).sum(-2)
        grades = torch.arange(self.has.shape[1], device=habit.device).view(-1, *[1] * own.dim())
        return found + (grades == answer) * own

    def steps(
        self, transition: Tensor, habit: Tensor, attribute: Tensor, answer: Tensor
    ) -> tuple[Tensor, Tensor]:
        """:meth:`columns` as :func:`as_steps`, which is quickest before they are spread over the rows."""
        if not (tabled := self._tabled(transition, habit, attribute, answer)):
            return as_steps(self.columns(transition, habit, attribute, answer))
        (steps, middle), place = as_steps(tabled[0]), tabled[1]
        return pick(steps, place), pick(middle, place)

    def routes(
        self, transition: Tensor, habit: Tensor, attribute: Tensor, answer: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(G, ..., N) from each level, the chances of staying, and of moving to each row's answer."""
        staying, moving = _parted(transition)
        scales, _, grades = self.back.shape
        table = moving @ self.back.movedim(0, 1).flatten(1).to(transition.dtype)
        place = (habit * scales + self.scale[attribute]) * grades + answer
        return pick(staying.movedim(-1, 0), habit), pick(table.movedim(-2, 0).flatten(-2), place)

    def answers(self, bins: Tensor, transition: Tensor, habit: Tensor, attribute: Tensor) -> Tensor:
        """Eq. 5 for every answer: (K, ..., N) grades perceived -> (..., N, K)."""
        if self.is_plain(transition):
            return answer_probabilities(bins, transition, habit)
        staying, moving = _parted(transition)
        staying = pick(staying.movedim(-1, 0), habit)
        found = torch.zeros_like(bins)
        for at, (onto, back) in enumerate(
            zip(self.onto.to(bins.dtype), self.back.to(bins.dtype), strict=True)
        ):
            own = bins * (self.scale[attribute] == at)
            arrived = answer_probabilities(torch.tensordot(onto.T, own, 1), moving, habit).movedim(-1, 0)
            found = found + own * torch.tensordot(onto, staying, 1) + torch.tensordot(back.T, arrived, 1)
        return found.movedim(0, -1)


def _layout(size: int, *, paired: bool) -> np.ndarray:
    """(gaps, size - 1): symmetric about zero for comparisons (Eq. 3), and with a mean of zero for ratings."""
    if not paired:
        steps = np.triu(np.ones((size - 2, size - 1)), 1)
        return steps - steps.mean(1, keepdims=True)
    margins = np.triu(np.ones(((size - 1) // 2,) * 2))
    return np.hstack([-margins[:, ::-1], np.zeros((len(margins), 1 - size % 2)), margins])


def _overlaps(has: np.ndarray, levels: int) -> np.ndarray:
    """(K, G) the length that each grade and level share, of a line of length 1."""
    top, ends = has.cumsum()[:, None] / has.sum(), np.arange(levels + 1) / levels
    lengths = np.minimum(top, ends[1:]) - np.maximum(top - has[:, None] / has.sum(), ends[:-1])
    return np.where(lengths > 1e-9, lengths, 0)


def _on_scale(transition: Tensor, onto: Tensor, back: Tensor) -> Tensor:
    """(..., G, G) over levels -> (..., K, K) over grades."""
    (staying, moving), onto, back = _parted(transition), onto.to(transition.dtype), back.to(transition.dtype)
    return onto @ moving @ back + (staying[..., None, :] * onto).sum(-1).diag_embed()


def _parted(transition: Tensor) -> tuple[Tensor, Tensor]:
    """The diagonal, and the rest."""
    diagonal = torch.eye(transition.shape[-1], device=transition.device)
    return (transition * diagonal).sum(-1), transition * (1 - diagonal)
