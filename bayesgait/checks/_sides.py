"""Who sides with whom, and the items that they differ on, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgait.checks._camps import REFERENCE, Factor
from bayesgait.checks._likeness import Likeness
from bayesgait.checks._questions import named
from bayesgait.checks._views import Views
from bayesgait.core._labels import Labels
from bayesgait.scores._result import ScoreFit

_MEMBER = 2.0
_CLASS_MEMBER = 2.5
_FEWEST_VOTES = 3


@dataclass(frozen=True, eq=False)
class Camps:
    """Both tables are empty if no camps were found.

    Attributes
    ----------
    annotators
        ``factor, annotator, camp, loading``. The camp is ``A``, ``B``, or blank for someone in between.
    items
        ``factor, item, attribute``; the item as each camp sees it, ``camp_a`` and ``camp_b``; and their
        ``difference``, the largest first. For classes these are each camp's commonest class, and the share
        of one camp's labels that would have to change to match the other's; those classes must differ,
        and rest on three labels each.
    """

    annotators: pd.DataFrame
    items: pd.DataFrame


def no_camps() -> Camps:
    return Camps(
        pd.DataFrame(columns=["factor", "annotator", "camp", "loading"]),
        pd.DataFrame(columns=["factor", "item", "attribute", "camp_a", "camp_b", "difference"]),
    )


def _members(factor: int, names: np.ndarray, loadings: np.ndarray, clear: np.ndarray) -> pd.DataFrame:
    camp = np.where(clear, np.where(loadings > 0, "A", "B"), "")
    table = pd.DataFrame({"factor": factor, "annotator": names, "camp": camp, "loading": loadings})
    return table.sort_values("loading", ascending=False, ignore_index=True)


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("difference", key=abs, ascending=False, ignore_index=True)


def score_camps(fit: ScoreFit, views: Views, factors: list[Factor]) -> Camps:
    if not factors:
        return no_camps()
    posterior, labels = fit.posterior, fit.posterior.labels
    loadings = np.hstack([factor.loadings for factor in factors]).astype(float)
    loadings *= np.sign(loadings[np.abs(loadings).argmax(0), range(len(factors))])
    effects = views.item_effects(loadings, REFERENCE)
    item, attribute = np.divmod(views.nodes, len(labels.attributes))
    ids = {"item": named(labels.items, item), "attribute": named(labels.attributes, attribute)}
    score = posterior.training_table["mean"].to_numpy()[views.nodes]
    annotators, items = [], []
    for at, (factor, own) in enumerate(zip(factors, loadings.T, strict=True)):
        clear = np.abs(own) > _MEMBER * factor.errors[:, 0]
        annotators.append(_members(at + 1, named(fit.labels.annotators, views.annotators), own, clear))
        # Where a side has no clear member, it stands for everyone who leans that way.
        sides = (side & clear if (side & clear).any() else side for side in (own > 0, own < 0))
        one, other = (score + effects[:, at] * own[side].sum() / max(1, side.sum()) for side in sides)
        seen = {"camp_a": one, "camp_b": other, "difference": one - other}
        items.append(_largest_first(pd.DataFrame({"factor": at + 1} | ids | seen)))
    return Camps(pd.concat(annotators, ignore_index=True), pd.concat(items, ignore_index=True))


def class_camps(labels: Labels, likeness: Likeness, eigenvalue: float) -> Camps:
    pull = np.abs(likeness.loadings * eigenvalue)
    clear = pull >= min(_CLASS_MEMBER, np.sort(pull)[-3])
    names = named(labels.annotators, likeness.annotators)
    annotators = _members(1, names, likeness.loadings * np.sqrt(len(names)), clear)
    one, other = (likeness.annotators[clear & (sign * likeness.loadings > 0)] for sign in (1, -1))
    other = other if len(other) else np.setdiff1d(labels.annotator, one)
    votes = np.zeros((2, len(labels.items), len(labels.scale)))
    for counts, rows in zip(votes, (np.isin(labels.annotator, side) for side in (one, other)), strict=True):
        np.add.at(counts, (labels.item[rows], labels.answer[rows]), 1)
    both = np.flatnonzero((votes.sum(2) >= _FEWEST_VOTES).all(0))
    shares = votes[:, both] / votes[:, both].sum(2, keepdims=True)
    items = pd.DataFrame({"item": named(labels.items, both)})
    items.insert(0, "factor", 1)
    items["attribute"] = labels.attributes[0]
    for name, own in zip(("camp_a", "camp_b"), shares, strict=True):
        items[name] = named(labels.scale, own.argmax(1))
    items["difference"] = np.abs(shares[0] - shares[1]).sum(1) / 2
    return Camps(annotators, _largest_first(items[items["camp_a"] != items["camp_b"]]))
