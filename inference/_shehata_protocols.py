"""The two ways in which Shehata et al. split comparisons (section 4.1). A split is two masks of rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import depth_first_order

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels

Mask = NDArray[np.bool_]


def walker_folds(
    labels: Labels, *, seed: int, folds: int = 6, most_pairs: tuple[int, int] | None = None
) -> list[tuple[Mask, Mask]]:
    """Training and test rows of each fold. No walker is on both sides: pairs that straddle are left out.

    ``most_pairs`` limits the training and test pairs; the paper has 800 and 100.
    """
    rng = np.random.default_rng(seed)
    fold = np.argsort(_along_comparisons(labels, rng)) * folds // len(labels.items)
    splits = []
    for held in range(folds):
        first, second = fold[labels.item] == held, fold[labels.second] == held
        train, test = ~first & ~second, first & second
        if not (train.any() and test.any()):
            raise InputError(f"The comparisons are too few for {folds} folds with no walker on both sides.")
        if most_pairs:
            train, test = (
                some_pairs(labels, train, most_pairs[0], rng),
                some_pairs(labels, test, most_pairs[1], rng),
            )
        splits.append((train, test))
    return splits


def pair_split(labels: Labels, *, seed: int, share: float = 0.1, least: int = 1) -> tuple[Mask, Mask]:
    """Hold out a share of the pairs with all their labels: of 1,200 pairs, 120."""
    pairs = len(np.unique(_keys(labels)))
    if pairs < 2:
        raise InputError("It takes at least two pairs to hold some out.")
    everything = np.ones(len(labels), dtype=bool)
    test = some_pairs(labels, everything, max(least, round(share * pairs)), np.random.default_rng(seed))
    return ~test, test


def some_pairs(labels: Labels, rows: Mask, count: int, rng: np.random.Generator) -> Mask:
    """Of these rows, those of at most ``count`` random pairs."""
    keys = _keys(labels)
    return rows & np.isin(keys, rng.permutation(np.unique(keys[rows]))[:count])


def _keys(labels: Labels) -> Index:
    assert labels.second is not None
    return np.minimum(labels.item, labels.second) * len(labels.items) + np.maximum(labels.item, labels.second)


def _along_comparisons(labels: Labels, rng: np.random.Generator) -> Index:
    """The walkers in a random depth-first order: a plain shuffle would put most pairs across two folds."""
    count = len(labels.items)
    name = rng.permutation(count)
    first, second = name[labels.item], name[labels.second]
    # An extra node that leads to every walker joins the graph's parts.
    sources = np.concatenate([first, second, np.full(count, count)])
    targets = np.concatenate([second, first, np.arange(count)])
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(count + 1, count + 1)).tocsr()
    return np.argsort(name)[depth_first_order(graph, count, return_predecessors=False)[1:]]
