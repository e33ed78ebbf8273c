"""The formula's effects, in scores and in grades, read from the draws."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import name_list
from bayesgait.runs._record import interval
from bayesgait.scores.model._blocks import Shared
from bayesgait.scores.model._declare import arms, exposure
from bayesgait.scores.results._columns import grid
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.results._tables import rated
from bayesgait.scores.study._study import components

_CONFOUNDED = 0.5
"""The share of a term's variance that may lie between raters before the result says so."""


@dataclass(frozen=True, eq=False)
class Effects:
    """(S, P, R) draws of each term's effect on the score, and on a typical annotator's mean grade.

    A term that no labels can tell from the annotators' severity is NaN.
    """

    posterior: ScoreDraws
    terms: tuple[str, ...]
    scores: np.ndarray
    grades: np.ndarray | None

    @classmethod
    def of(cls, posterior: ScoreDraws) -> Self:
        """Inputs play no part: a video shows the treatment's effect, and the GP would absorb it."""
        posterior = posterior.labels_alone or posterior
        layout, ratings = posterior.study.layout, rated(posterior)
        blank = np.where(unlinked(posterior), np.nan, 0)
        scores = np.concatenate(
            [_effects(posterior, "coefficient") + blank, _effects(posterior, "shift_coefficient")], 1
        )
        grades = None if ratings is None else _in_grades(ratings) + 0 * scores
        return cls(posterior, (*layout.effects.names, *layout.shifts.names), scores, grades)

    def table(self, level: float) -> pd.DataFrame:
        layout, draws = self.posterior.study.layout, self.draws()
        table = draws.columns.to_frame(index=False).assign(**summary("estimate", draws.to_numpy(), level))
        if self.grades is not None:
            grades = summary("grade", self.grades.swapaxes(1, 2).reshape(draws.shape), level)
            table["grade"], table["grade_lower"], table["grade_upper"], _ = grades.values()
        subject, used = layout.subjects()[0], layout.inside & (self.posterior.counts.T > 0)
        sizes = [(len(set(subject[own])), own.sum()) for own in used]
        table[["subjects", "items"]] = np.repeat(sizes, len(self.terms), 0)
        return table

    def draws(self) -> pd.DataFrame:
        """A column for each row of the table."""
        columns = pd.MultiIndex.from_frame(grid(attribute=self.posterior.labels.attributes, term=self.terms))
        return pd.DataFrame(self.scores.swapaxes(1, 2).reshape(len(self.scores), -1), columns=columns)

    def spreads(self, level: float) -> pd.DataFrame:
        """The sd of each random effect, and of the items' own parts; in each arm, where arms differ."""
        posterior, rows = self.posterior, []
        data, sites, layout = posterior.prepared, posterior.shared | posterior.terms, posterior.study.layout
        sds = {
            b.term.name: sites[b.spread.name] for b in data.linear if b.term and isinstance(b.spread, Shared)
        }
        sds["item"] = sites["score_scale"]
        if (logs := sites.get("log_arm_size")) is not None:
            sds["item"] = sds["item"][:, None] * (logs - logs.mean(1, True)).exp()
        for at, attribute in enumerate(posterior.labels.attributes):
            for name, sd in sds.items():
                by_arm = zip(arms(layout), sd[..., at].T, strict=True) if sd.dim() == 3 else [("", sd[:, at])]
                ids = {"attribute": attribute, "between": name}
                rows += [ids | {"arm": arm} | summary("sd", own.numpy(), level) for arm, own in by_arm]
        return pd.DataFrame(rows).drop(columns="p_positive")


def summary(name: str, draws: np.ndarray, level: float) -> dict[str, Any]:
    """The median of (S, ...) draws, their interval, and their chance of being above zero."""
    (low, high), draws = interval(level), draws.astype(float)
    lower, middle, upper = np.quantile(draws, (low, 0.5, high), axis=0)
    return {name: middle, "lower": lower, "upper": upper, "p_positive": np.heaviside(draws, 0).mean(0)}


def _effects(posterior: ScoreDraws, site: str) -> np.ndarray:
    """(S, P, R) for the columns as they were written."""
    layout = posterior.study.layout
    effects = layout.effects if site == "coefficient" else layout.shifts
    values = (posterior.shared | posterior.terms).get(site, posterior.terms["score"][:, :0])
    return effects.basis(posterior.record.settings.scores.priors) @ values.double().numpy()


def _in_grades(ratings: ScoreDraws) -> np.ndarray:
    """(S, P, R) the same contrasts of mean grades.

    For an effect of items, those are of all items like the study's: their scores vary about the fixed
    effects' prediction as the study's own do. A shift is applied to the study's items themselves.
    """
    layout, seen = ratings.study.layout, Seen.of(ratings)
    seen = replace(seen, mean=seen.mean[:, layout.inside], variance=seen.variance[:, layout.inside])
    found = [np.zeros((len(seen.mean), 0, seen.mean.shape[2]))]
    if layout.effects.names:
        columns = layout.item_columns(layout.described)[layout.inside].to_numpy() - layout.effects.centre
        predicted = torch.from_numpy(columns @ _effects(ratings, "coefficient")).float()
        variance, level = torch.var_mean(seen.mean - predicted, 1, correction=0, keepdim=True)
        variance = (variance + seen.variance.mean(1, True)).expand_as(predicted)
        usual = replace(seen, mean=level + predicted, variance=variance)
        found.append(np.linalg.pinv(columns) @ usual.grades().double().numpy())
    shifts = _effects(ratings, "shift_coefficient").swapaxes(0, 1)
    for effect, step in zip(shifts, layout.shifts.step, strict=True):
        half: Tensor = torch.from_numpy(effect * step / 2).float()[:, None]
        high, low = (replace(seen, mean=seen.mean + shift).grades().mean(1, True) for shift in (half, -half))
        found.append((high - low).double().numpy() / step)
    return np.concatenate(found, 1)


def unlinked(posterior: ScoreDraws) -> np.ndarray:
    """(P, R) which effects of items could be anything, if each linked part of the labels were shifted."""
    layout, found = posterior.study.layout, []
    columns = layout.item_columns(layout.described)
    for panel in components(posterior.study):
        used = layout.inside & (panel > 0)
        left = (columns[used] - columns[used].groupby(panel[used]).transform("mean")) / columns.std()
        _, singular, right = np.linalg.svd(np.pad(left, ((0, 1), (0, 0))), full_matrices=False)
        found.append(np.square(right[singular > 1e-8]).sum(0) < 1 - 1e-8)
    return np.stack(found, 1)


def effect_cautions(posterior: ScoreDraws) -> list[str]:
    layout, found = posterior.study.layout, list[str]()
    if not layout.effects.names:
        return found
    names, lost = np.array(layout.effects.names), unlinked(posterior)
    if lost.any():
        why = (
            "the groups were rated by panels that share no item and no annotator, so a difference between "
            "them cannot be told from one in their annotators' severity"
        )
        if posterior.paired:
            why = "no label, or chain of labels, compares an item of one group with an item of the other"
        attributes = name_list(np.array(posterior.labels.attributes, object)[lost.any(0)])
        found.append(
            f"The terms {name_list(names[lost.any(1)])} cannot be estimated for {attributes}, because {why}."
        )
    if (ratings := rated(posterior)) is not None:
        # Each term's column, less all that the others explain of it, in an sd of 1.
        asked, reading = layout.questions(ratings.labels), layout.effects.whiten.T
        reading = reading / np.linalg.norm(reading, axis=0)
        means = exposure(layout, asked, len(posterior.labels.annotators)) @ reading
        if (confounded := (means[asked.annotator].var(0) > _CONFOUNDED) & ~lost.all(1)).any():
            found.append(
                f"The groups of {name_list(names[confounded])} were mostly rated by different annotators. "
                "Only the ratings that link them tell that effect from a difference in severity, and its "
                "interval allows for this. To narrow it, have some annotators rate items of both groups."
            )
    return found
