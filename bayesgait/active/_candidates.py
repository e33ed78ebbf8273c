"""The pairs worth weighing. Their number grows in step with the items', never with its square."""

import numpy as np

from bayesgait.active._beliefs import Floats
from bayesgait.active._pool import Parts
from bayesgait.core._ids import Index

EVERY_PAIR = 20_000
"""Up to this many pairs, all are weighed."""
PARTNERS = 8


def candidate_pairs(
    groups: list[Index], score: Floats, parts: Parts, wanted: int, random: np.random.Generator
) -> tuple[Index, Index]:
    """Distinct pairs of nodes within each of ``groups``: about ``wanted`` or more, or all that there are.

    Each node meets some that rank near it by ``score`` (U,), and some from anywhere. One node of each
    connected part also meets the largest part, so that the graph can always be joined up.
    """
    sizes = np.array([len(nodes) for nodes in groups])
    partners = max(PARTNERS, -(-wanted // int(sizes.sum())))
    few = (sizes * (sizes - 1) // 2).sum() <= EVERY_PAIR
    pairs = []
    for nodes in groups:
        size = len(nodes)
        if few or size <= 4 * partners:
            pairs.append(nodes[np.stack(np.triu_indices(size, 1))])
            continue
        nodes = random.permutation(nodes)
        ranked = nodes[np.argsort(score[nodes], kind="stable")]
        # Log-uniform gaps in rank: mostly near neighbours, with a few long links that stiffen the scale.
        gaps = np.exp(random.uniform(0, np.log(size), (partners, size))).astype(np.int64)
        others = np.abs(np.arange(size) + gaps * random.choice([-1, 1], gaps.shape))
        others = np.where(others < size, others, 2 * (size - 1) - others)
        pairs.append(np.stack([np.tile(ranked, partners), ranked[others.ravel()]]))
        names, firsts, counts = np.unique(parts.part[nodes], return_index=True, return_counts=True)
        largest = ranked[parts.part[ranked] == names[counts.argmax()]]
        near = np.searchsorted(score[largest], score[nodes[firsts]]) + random.integers(-8, 8, len(firsts))
        pairs.append(np.stack([nodes[firsts], largest[near.clip(0, len(largest) - 1)]]))
    low, high = np.sort(np.concatenate(pairs, axis=1), axis=0)
    return np.divmod(random.permutation(np.unique((low * len(score) + high)[low != high])), len(score))
