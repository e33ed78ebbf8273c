"""A table of labels, as a run stores it."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._labels import Labels

_ROWS = ("item", "second", "annotator", "attribute", "answer", "time", "ranking")
_IDS = ("items", "annotators", "attributes", "scale", "declared")
_OF_EACH_ATTRIBUTE = ("scales", "declared_scales")


def labels_state(labels: Labels) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Its columns as tensors, and facts that JSON can hold."""
    columns = {name: getattr(labels, name) for name in _ROWS}
    rows = {
        name: own.astype(float if name == "time" else np.int32)
        for name, own in columns.items()
        if own is not None
    }
    facts = {
        name: getattr(labels, name)
        for name in ("kind", "skipped", "abstentions", "sided", *_IDS, *_OF_EACH_ATTRIBUTE)
    }
    for at, (name, cells) in enumerate(() if labels.columns is None else labels.columns.items()):
        codes, distinct = pd.factorize(cells)
        rows[f"column{at}"], facts["columns"] = (
            codes.astype(np.int32),
            facts.get("columns", {}) | {name: distinct.tolist()},
        )
    return {name: torch.from_numpy(own) for name, own in rows.items()}, facts


def restored_labels(rows: dict[str, Tensor], facts: dict[str, Any]) -> Labels:
    fields: dict[str, Any] = facts | {name: facts[name] and tuple(facts[name]) for name in _IDS}
    for name in (name for name in _OF_EACH_ATTRIBUTE if facts.get(name) is not None):
        fields[name] = tuple(own and tuple(own) for own in facts[name])
    for name in _ROWS:
        fields[name] = (
            rows[name].numpy().astype(float if name == "time" else np.int64) if name in rows else None
        )
    if "columns" in facts:
        fields["columns"] = pd.DataFrame(
            {
                name: pd.Series(distinct).reindex(rows[f"column{at}"].numpy()).reset_index(drop=True)
                for at, (name, distinct) in enumerate(facts["columns"].items())
            }
        )
    return Labels(**fields)
