"""Items whose inputs are so alike that they may be one subject's, when no table names the subjects."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage, to_tree
from scipy.spatial.distance import squareform

from bayesgait.core._ids import Index

_AT_ONCE = 3_000
_FEWEST_CLUSTERS = 6
_SURPRISE, _LEAST_GAP = 3.0, 1.1
"""A tight cluster is one that chance would give about once in exp(3), and that has a gap around it."""
_USUAL_GROUP, _FEWEST_GROUPS = 8, 10


def side_by_side(blocks: Mapping[str, Any]) -> np.ndarray:
    """(I, D) from a GP's blocks. Features count as standardised, so that their units play no part."""
    return np.hstack([np.asarray(block) for name, block in blocks.items() if name != "raw"])


def tight_clusters(points: np.ndarray) -> Index | None:
    """(I,) each item's cluster; or None, unless those that stand apart hold a third of the (I, D) points.

    Of points spread evenly over d dimensions, n lie within h of one, and the next is beyond g, with a chance
    of about (h / g) ** (d n).
    """
    axes = _principal(points)
    variances, cluster = axes.var(0), np.arange(len(points))
    if len(points) < 2 * _FEWEST_CLUSTERS or not variances.any():
        return None
    dimensions = variances.sum() ** 2 / np.square(variances).sum()
    for part in _parts(axes, np.arange(len(points))):
        apart = _distances(axes[part])
        waiting = [to_tree(linkage(squareform(apart, checks=False), "average"))]
        while waiting:
            if (node := waiting.pop()).is_leaf():
                continue
            if node.count <= len(points) / _FEWEST_CLUSTERS and node.count < len(part):
                members = node.pre_order()
                outside = np.delete(apart[members[:: 1 + node.count // 8]], members, 1).min(1).mean()
                gap = outside / max(node.dist, 1e-4 * np.sqrt(variances.sum()))
                if gap > _LEAST_GAP and (node.count - 1) * dimensions * np.log(gap) > _SURPRISE:
                    cluster[part[members]] = part[members[0]]
                    continue
            waiting += [node.left, node.right]
    _, cluster, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    return cluster if sizes[sizes > 1].sum() > len(points) / 3 else None


def look_alikes(points: np.ndarray) -> Index:
    """(I,) groups of about eight. They hold most of a subject's walks, even where no gap surrounds those.

    Walks differ most by what raters judge, and a subject shows in many lesser ways. So the principal axes are
    partly evened out, and only directions count: by distance, every odd walk is nearest to the typical ones.
    """
    axes = _principal(points)
    axes = axes / np.sqrt(axes.std(0) + 1e-12)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-12
    group = np.zeros(len(points), np.int64)
    for part in _parts(axes, np.arange(len(points))) if len(points) > 1 else ():
        count = max(len(part) // _USUAL_GROUP, min(len(part), _FEWEST_GROUPS))
        tree = linkage(squareform(_distances(axes[part]), checks=False), "average")
        group[part] = group.max() + 1 + cut_tree(tree, count)[:, 0]
    return np.unique(group, return_inverse=True)[1]


def cluster_cautions(blocks: Mapping[str, Any]) -> tuple[str, ...]:
    """For a fit that was told of no subjects."""
    if (cluster := tight_clusters(side_by_side(blocks))) is None:
        return ()
    return (
        f"The inputs of the {len(cluster):,} items fall into {cluster.max() + 1:,} tight clusters, as "
        "several clips of each subject do. If so, the fit takes recognising a subject for predicting a "
        "score, and is too sure of new subjects. Name the subjects with --items FILE --subject COLUMN.",
    )


def _principal(points: np.ndarray) -> np.ndarray:
    """The centred points along their principal axes, the longest first."""
    centred = points - points.mean(0, dtype=float)
    return centred @ np.linalg.svd(centred[:: 1 + len(centred) // _AT_ONCE], full_matrices=False)[2].T


def _parts(axes: np.ndarray, rows: Index) -> Iterator[Index]:
    """The rows, halved along their longest axis until all their distances fit in memory."""
    if len(rows) <= _AT_ONCE:
        yield rows
        return
    for half in np.array_split(rows[axes[rows, axes[rows].var(0).argmax()].argsort()], 2):
        yield from _parts(axes, half)


def _distances(points: np.ndarray) -> np.ndarray:
    squares = np.square(points).sum(1)
    return np.sqrt((squares[:, None] + squares - 2 * points @ points.T).clip(min=0))
