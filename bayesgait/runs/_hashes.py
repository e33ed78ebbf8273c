"""Hashes of what a fit read, as parsed: the same data saved another way has the same hash."""

import hashlib

import numpy as np
import pandas as pd
from torch import nn

from bayesgait.core._labels import Labels
from bayesgait.inputs._input_map import Inputs, input_kind
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._fit import Fit


def digest(*parts: object) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(repr([str(id_) for id_ in part] if isinstance(part, tuple) else part).encode())
    return total.hexdigest()


def input_hashes(
    labels: Labels,
    inputs: Inputs | None,
    gold: pd.DataFrame | None,
    encoder: nn.Module | None,
    start: Fit | None,
) -> dict[str, str]:
    ids = (labels.items, labels.annotators, labels.attributes, labels.scale)
    rows = (labels.item, labels.second, labels.annotator, labels.attribute, labels.answer)
    hashes = {"labels": digest(labels.kind, *ids, *rows)}
    if isinstance(inputs, Silhouettes):
        hashes["silhouettes"] = inputs._digest()
    elif inputs is not None:
        hashes[input_kind(inputs)] = digest(inputs.items, inputs.columns, inputs.values)
    if gold is not None:
        hashes["gold"] = digest(tuple(gold["item"]), tuple(gold["label"]))
    if encoder is not None:
        hashes["encoder"] = digest(*(value.cpu().double().numpy() for value in encoder.state_dict().values()))
    if start is not None:
        hashes["start"] = digest(*start.posterior.record.hashes.values())
    return hashes
