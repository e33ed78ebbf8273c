"""A table of labels, as a run stores it."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._labels import ROWS, Labels

_PLAIN = ("kind", "skipped", "abstentions", "sided")
_IDS = ("items", "annotators", "attributes", "scale", "declared")
_OF_EACH_ATTRIBUTE = ("scales", "declared_scales")


def labels_state(labels: Labels) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Its columns as tensors, and facts that JSON can hold."""
    rows = {name: own.astype(float if name == "time" else np.int32) for name, own in labels.arrays().items()}
    facts = {name: getattr(labels, name) for name in (*_PLAIN, *_IDS, *_OF_EACH_ATTRIBUTE)}
    for at, (name, cells) in enumerate(() if labels.columns is None else labels.columns.items()):
        codes, distinct = pd.factorize(cells)
        rows[f"column{at}"] = codes.astype(np.int32)
        facts.setdefault("columns", {})[name] = distinct.tolist()
    return {name: torch.from_numpy(own) for name, own in rows.items()}, facts


def restored_labels(rows: dict[str, Tensor], facts: dict[str, Any]) -> Labels:
    fields: dict[str, Any] = facts | {name: facts[name] and tuple(facts[name]) for name in _IDS}
    for name in (name for name in _OF_EACH_ATTRIBUTE if facts.get(name) is not None):
        fields[name] = tuple(own and tuple(own) for own in facts[name])
    for name in ROWS:
        kind = float if name == "time" else np.int64
        fields[name] = rows[name].numpy().astype(kind) if name in rows else None
    if "columns" in facts:
        coded = enumerate(facts["columns"].items())
        cells = {name: pd.Series(own).reindex(rows[f"column{at}"].numpy()) for at, (name, own) in coded}
        fields["columns"] = pd.DataFrame({name: own.reset_index(drop=True) for name, own in cells.items()})
    return Labels(**fields)
