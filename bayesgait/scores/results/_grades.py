"""From scores to the grades that a typical annotator would give, in the scale's own numbers.

A typical annotator has the usual acuity, width and size of tastes, no offset, and no lapses.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bayesgait.runs._record import Located
from bayesgait.scores.model._likelihood import perceive
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._columns import described, grid
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._questions import as_table, with_items
from bayesgait.scores.results._verdicts import consensus


@dataclass(frozen=True, eq=False)
class Seen:
    """(S, J, R) the Gaussian that typical annotators perceive for some items, in a fit's ratings."""

    posterior: ScoreDraws
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, posterior: ScoreDraws, new: Located | None = None, scores: Tensor | None = None) -> Self:
        """The fit's own items, or the ``new``, which may have draws of their ``scores`` already.

        It includes whatever is known to shift what is seen in each. An attribute that only other tables
        have is NaN.
        """
        labels, groups = posterior.labels, [] if new is None else [new]
        items, attributes = labels.items if new is None else new.items, len(labels.attributes)
        questions = grid(item=items, attribute=labels.attributes)
        drawn = {} if scores is None else {"score": scores, "residual": 0 * scores}
        terms = with_items(posterior.terms, [posterior.new_terms(own) | drawn for own in groups])
        if (residual := terms.pop("residual", None)) is not None:
            # Evenly spread over the draws, by the golden ratio, so that no seed is needed.
            shares = (0.5 + torch.arange(len(residual), device="cpu") * (5**0.5 - 1) / 2) % 1
            spread = torch.special.ndtri(shares.clamp(1e-3, 1 - 1e-3))[:, None, None]
            terms["score"] = terms["score"] + residual.sqrt() * spread
        usual = consensus(terms)
        if "taste_scale" in terms:
            usual |= {"taste_scale": terms["taste_scale"], "taste_size": usual["acuity"]}
        seen = perceive(usual, as_table(posterior, questions, groups))
        shape = (posterior.draw_count, len(items), attributes)
        unrated = torch.from_numpy(np.bincount(labels.attribute, minlength=attributes) == 0)
        mean = (seen.mean / seen.width).view(shape).masked_fill(unrated, torch.nan)
        return cls(posterior, mean, (seen.variance / seen.width**2).expand_as(seen.mean).reshape(shape))

    def of_subjects(self, scores: Tensor, subject: Tensor, expected: Tensor) -> Self:
        """In one more item of each subject, which is shifted as these are.

        These items have ``scores`` and a (J,) ``subject``, and the subjects have ``expected`` scores.
        """
        own = self.posterior.shared["score_scale"].square()[:, None]
        shift, variance = (subject_means(values, subject) for values in (self.mean - scores, self.variance))
        return replace(self, mean=expected + shift, variance=variance + own)

    def at_least(self, attribute: int) -> dict[float, Tensor]:
        """For each grade but the lowest, (S, J) the chance of that grade or more."""
        has = self.posterior.data.observation.has[attribute]
        values = self.posterior.labels.grade_values(attribute)
        boundaries = self.posterior.terms["boundaries"][:, attribute, has.nonzero()[:-1, 0]]
        mean, precision = self.mean[..., attribute], self.variance[..., attribute].rsqrt()
        return {
            value: torch.special.ndtr((mean - boundary[:, None]) * precision)
            for value, boundary in zip(values[1:].tolist(), boundaries.T, strict=True)
        }

    def grades(self) -> Tensor:
        """(S, J, R) the mean grade."""
        found = []
        for attribute in range(self.mean.shape[2]):
            values = self.posterior.labels.grade_values(attribute)
            chances = zip(np.diff(values).tolist(), self.at_least(attribute).values(), strict=True)
            found.append(sum((step * chance for step, chance in chances), torch.tensor(float(values[0]))))
        return torch.stack(found, -1)

    def columns(self, level: float) -> dict[str, np.ndarray]:
        """(J R,) the mean grade with its interval, and the chance of each grade or more."""
        chances = defaultdict[float, np.ndarray](lambda: np.full(self.mean.shape[1:], np.nan))
        for attribute in range(self.mean.shape[2]):
            for grade, chance in self.at_least(attribute).items():
                chances[grade][:, attribute] = chance.mean(0).numpy()
        at_least = {f"p_at_least_{grade:g}": chances[grade].ravel() for grade in sorted(chances)}
        return described("grade", self.grades(), level, "grade_") | at_least
