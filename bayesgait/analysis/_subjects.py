"""Which items belong together, and so may not be used to predict each other."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, encode, take
from bayesgait.core._runtime import Runtime
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._clusters import look_alikes, side_by_side, tight_clusters
from bayesgait.inputs._input_map import InputMap
from bayesgait.scores.study._study import Study
from bayesgait.scores.study._variables import cells_of, required_column
from bayesgait.tables._spelling import fold_class

ADVICE = (
    "Name the subjects with --items FILE --subject COLUMN; or if each item is another, pass --subject item."
)
_FEW_COLUMNS = 16
"""More can tell subjects apart though they form no clusters, as the poses of cows on different days do."""


def item_groups(study: Study, column: str | None, inputs: Inputs | None) -> tuple[str, Index, str]:
    """What the groups are, (I,) each item's, and what was assumed.

    They are those of the ``column``, or else the subjects, or else the items whose ``inputs`` are alike.
    """
    if (column := column or study.subject) is not None:
        return column, _by_column(study, column), ""
    alone = np.arange(len(study.labels.items))
    if inputs is None:
        return "item", alone, ""
    points = _points(inputs)
    found = [tight_clusters(points), look_alikes(points) if points.shape[1] > _FEW_COLUMNS else None]
    if not (firsts := [np.unique(own, return_index=True)[1][own] for own in found if own is not None]):
        return "item", alone, f"Each item was taken for another subject. If not, these are too good. {ADVICE}"
    links = np.tile(alone, len(firsts)), np.concatenate(firsts)
    groups = connected_components(coo_array((np.ones(len(links[0])), links), (len(alone),) * 2))[1]
    note = f"Items whose {inputs.kind} look alike were kept together, but some of a subject's may not be."
    return "cluster", groups, f"{note} {ADVICE}"


def _by_column(study: Study, name: str) -> Index:
    if study.items is None:
        raise InputError("--group names a column of --items, which is not given.")
    column = required_column(study.items, name, "The table of items")
    cells = cells_of(column, "item", study.labels.items, study.items)
    if len(lacking := np.flatnonzero(cells == "")):
        raise InputError(
            f"The table of items gives no {name!r} for the labelled items "
            f"{name_list(take(study.labels.items, lacking))}."
        )
    return encode(list(map(fold_class, cells)))[1]


def _points(inputs: Inputs) -> np.ndarray:
    """(I, D). No encoder is trained yet, so silhouettes stand as their mean picture."""
    if inputs.kind == "silhouettes":
        return np.array([inputs.picture(at).mean(0).ravel() for at in range(len(inputs.items))])
    blocks = InputMap.learn(inputs, encoder=None, settings=EncoderSettings(), runtime=Runtime())[1]
    return side_by_side(blocks)
