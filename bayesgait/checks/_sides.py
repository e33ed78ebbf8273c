"""Who sides with whom, and the items that they differ on, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgait.checks._likeness import Likeness
from bayesgait.checks._questions import named
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import Labels
from bayesgait.runs._posterior import Posterior
from bayesgait.scores._posterior import ScorePosterior

_MEMBER_COLUMNS = ["factor", "annotator", "camp", "loading"]
_ITEM_COLUMNS = ["factor", "item", "attribute", "camp_a", "camp_b", "difference"]
_MEMBER = 2.5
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
    modelled: bool = False
    """Whether the fit allows for the first division."""


def find_sides(
    posterior: Posterior, labels: Labels, likeness: Likeness | None, eigenvalue: float | None
) -> Camps:
    """The fit's own camps; then any division that it leaves, whose ``eigenvalue`` raised an alarm."""
    found = Camps(pd.DataFrame(columns=_MEMBER_COLUMNS), pd.DataFrame(columns=_ITEM_COLUMNS))
    if isinstance(posterior, ScorePosterior) and not posterior.at:
        found = _modelled(posterior) or found
    if likeness is None or eigenvalue is None:
        return found
    pull, names = np.abs(likeness.loadings * eigenvalue), named(labels.annotators, likeness.annotators)
    clear = pull >= min(_MEMBER, np.sort(pull)[-3])
    annotators = _members(1 + found.modelled, names, likeness.loadings * np.sqrt(len(names)), clear)
    if found.modelled:
        return Camps(pd.concat([found.annotators, annotators], ignore_index=True), found.items, modelled=True)
    if labels.kind != "classes":
        return Camps(annotators, found.items)
    one, other = (likeness.annotators[clear & (sign * likeness.loadings > 0)] for sign in (1, -1))
    other = other if len(other) else np.setdiff1d(labels.annotator, one)
    return Camps(annotators, _disputed_classes(labels, one, other))


def _members(factor: int, names: np.ndarray, loadings: np.ndarray, clear: np.ndarray) -> pd.DataFrame:
    camp = np.where(clear, np.where(loadings > 0, "A", "B"), "")
    table = pd.DataFrame({"factor": factor, "annotator": names, "camp": camp, "loading": loadings})
    return table.sort_values("loading", ascending=False, ignore_index=True)


def _modelled(posterior: ScorePosterior) -> Camps | None:
    if (found := posterior.camps) is None:
        return None
    labels, camp = posterior.labels, found.members["camp"].fillna(0).to_numpy(int)
    loadings = posterior.terms["camp"][:, :: posterior.data.sets].mean(0).double().numpy()
    loadings = (loadings - loadings.mean()) * np.sign(loadings[camp == 1].mean() - loadings.mean())
    items = found.disputed.assign(factor=1)
    scores = posterior.training_table["mean"].to_numpy().reshape(len(labels.items), -1)
    score = scores[positions(labels.items, items["item"]), positions(labels.attributes, items["attribute"])]
    one, other = (loadings[camp == side].mean() for side in (1, 2))
    items["camp_a"], items["camp_b"] = (
        score + items["difference"] * own / (one - other) for own in (one, other)
    )
    annotators = _members(1, found.members["annotator"].to_numpy(), loadings, camp > 0)
    return Camps(annotators, items[_ITEM_COLUMNS], modelled=True)


def _disputed_classes(labels: Labels, one: Index, other: Index) -> pd.DataFrame:
    votes = np.zeros((2, len(labels.items), len(labels.scale)))
    for counts, rows in zip(votes, (np.isin(labels.annotator, side) for side in (one, other)), strict=True):
        np.add.at(counts, (labels.item[rows], labels.answer[rows]), 1)
    both = np.flatnonzero((votes.sum(2) >= _FEWEST_VOTES).all(0))
    shares = votes[:, both] / votes[:, both].sum(2, keepdims=True)
    items = pd.DataFrame({"factor": 1, "item": named(labels.items, both), "attribute": labels.attributes[0]})
    items["camp_a"], items["camp_b"] = named(labels.scale, shares.argmax(2))
    items["difference"] = np.abs(shares[0] - shares[1]).sum(1) / 2
    differ = items[items["camp_a"] != items["camp_b"]]
    return differ.sort_values("difference", ascending=False, ignore_index=True)
